"""Random and space-filling points of a space."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from .parameters import Levels
from .space import Space


def uniform(space: Space, count: int, rng: np.random.Generator) -> np.ndarray:
    """Under constraints these ignore steps, since rounding would break sums."""
    return _from_uniforms(space, rng.random((count, len(space))), rng)


def _from_uniforms(space: Space, uniforms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    for column, each in enumerate(space.parameters.values()):
        if isinstance(each, Levels):
            uniforms[:, column] = each.levels()[(uniforms[:, column] * each.size).astype(int)]
    points = space.snap(uniforms)
    if (polytope := space.polytope) is not None:
        points[:, polytope.columns] = rng.choice(polytope.spread, len(points))
        if polytope.left_out(points).any():
            points = polytope.project(points, space.numeric)
    return points


def near(space: Space, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A point around each of `centres`, at many scales. Some change an option or a step as well."""
    scales = 10 ** rng.uniform(-2.5, -0.5, (len(centres), 1))
    points = centres + scales * rng.normal(size=centres.shape) * space.numeric
    elsewhere = uniform(space, len(centres), rng)
    redrawn = (rng.random(points.shape) < 0.5 / len(space)) | ~space.active(centres)
    points = space.snap(np.where(redrawn, elsewhere, points))
    if (polytope := space.polytope) is not None:
        columns = polytope.columns
        points[:, columns] = (centres + 3 * scales * (elsewhere - centres))[:, columns]
        points = polytope.project(polytope.swapped(points, rng), space.numeric)
    return points


def filling(space: Space, tried: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """The part of a space-filling sequence that follows the trials, then any listed grid."""
    rng = np.random.default_rng(seed)
    if space.candidates is None:
        uniforms = qmc.Sobol(len(space), rng=rng).random_base2((len(tried) + 256).bit_length())
        for point in _from_uniforms(space, uniforms, rng)[len(tried) :]:
            yield from space.nearest(point[None])
    if space.grid is None:
        return
    shuffled = rng.permutation(space.grid)
    if space.candidates is not None and len(tried):
        # The farthest of a few spreads the trials without keeping to the outliers.
        few = shuffled.take(8 * len(tried) + np.arange(8), axis=0, mode="wrap")
        yield few[cdist(space.features(few), space.features(tried)).min(axis=1).argmax()]
    yield from shuffled
