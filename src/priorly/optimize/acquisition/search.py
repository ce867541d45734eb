"""Maximising an acquisition function: many candidates, then gradient ascent from the best."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from ..space import sampling
from ..space.space import LARGEST_LISTED_GRID
from . import ascent
from .worth import STARTS, Acquisition

UNIFORM_CANDIDATES = 256
NEARBY_CANDIDATES = 128
# A limit makes a cliff, and a front many ridges, which take longer to climb.
EVALUATIONS, EVALUATIONS_OF_SEVERAL = 12, 60


def _ranked(acquisition: Acquisition, points: np.ndarray) -> np.ndarray:
    return points[np.argsort(-acquisition(points), kind="stable")] if len(points) else points


def shortlist(acquisition: Acquisition, listed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The best of a long list, and some others for a batch to spread to."""
    best, rest = np.split(_ranked(acquisition, listed), [LARGEST_LISTED_GRID * 3 // 4])
    return np.vstack([best, rng.permutation(rest)[: LARGEST_LISTED_GRID // 4]])


def ranked_points(
    acquisition: Acquisition,
    listed: np.ndarray | None,
    tried: np.ndarray,
    lengthscale: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Points that can be proposed, the most promising first. They are the `listed`, if any."""
    space = acquisition.space
    if listed is not None:
        yield from _ranked(acquisition, listed)
        return
    uniform = _ranked(acquisition, sampling.uniform(space, UNIFORM_CANDIDATES, rng))
    centres = rng.choice(acquisition.leaders, NEARBY_CANDIDATES)
    nearby = _ranked(acquisition, sampling.near(space, centres, rng))
    candidates = np.stack([nearby, uniform[: len(nearby)]], axis=1).reshape(-1, len(space))
    starts = candidates[:STARTS]
    # A peak is about as wide as its distance from the trials, which late in a run is tiny.
    gaps = cdist(starts / lengthscale, tried / lengthscale).min(axis=1, keepdims=True)
    widths = np.minimum(lengthscale, 2.0) * gaps.clip(0.01, 1.0)
    peaks = space.nearest(_ascend(acquisition, starts, widths * space.numeric))
    if (space.numeric & ~space.continuous).any() and space.continuous.any():
        peaks = space.nearest(_ascend(acquisition, peaks, widths[: len(peaks)] * space.continuous))
    snapped = space.snap(candidates)
    others = snapped[space.allows(snapped)][: 8 * STARTS]
    finalists = np.vstack([peaks, space.nearest(np.vstack([starts, others]))])
    yield from _ranked(acquisition, finalists)
    for candidate in candidates:
        yield from space.nearest(candidate[None])


def _ascend(acquisition: Acquisition, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Climb from all starts at once, in units of `widths`. A width of 0 holds a coordinate."""
    space = acquisition.space
    free = (widths > 0) & (space.bounds[0] < space.bounds[1]) & space.active(starts)
    if space.polytope is not None:
        free &= ~space.polytope.left_out(starts)
    if not free.any():
        return starts
    climb = acquisition.with_gradient, starts, widths * free, space.bounds
    several = len(acquisition.beliefs.outcomes) > 1
    if space.polytope is None:
        return ascent.within_box(*climb, EVALUATIONS_OF_SEVERAL if several else EVALUATIONS)
    return ascent.within_polytope(*climb, space.polytope, 2 * EVALUATIONS)
