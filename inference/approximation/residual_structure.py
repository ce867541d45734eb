"""Finding structure in residuals, by multiplying each with its nearest neighbours'.

This is Moran's test. It knows nothing of the kernel, the lengthscales or the approximation.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from .nearest_neighbours import compact_cells, spreads

_NEIGHBOURS = 8
# Sums over cells of rows show structure that is broad but faint.
_CELL_SIZES, _LEAST_CELLS = (1, 8, 64), 100
_MOST_PAIRED = 16


class Structure(NamedTuple):
    """How alike residuals are among rows that lie together in these columns."""

    z: float  # standard normal for independent residuals, whatever their variances
    share: float  # of the residuals' variance
    columns: tuple[int, ...]
    reach: float  # the usual distance to the farthest neighbour, in sds of the columns


def _neighbour_test(points: np.ndarray, residuals: np.ndarray) -> tuple[float, float, float]:
    """The z score, the mean product of neighbours, and their reach."""
    count = len(points)
    # Roughly nearest is as good for a test, and far quicker in many dimensions.
    distances, nearest = scipy.spatial.KDTree(points).query(points, _NEIGHBOURS + 1, eps=1.0)
    own = np.arange(count)[:, None]
    low, high = np.divmod(
        np.unique(np.minimum(own, nearest) * count + np.maximum(own, nearest)), count
    )
    products = (residuals[low] * residuals[high])[low != high]
    z = products.sum() / (np.linalg.norm(products) or 1.0)
    return z, products.mean(), float(np.median(distances[:, -1]))


def _views(X: np.ndarray, columns: Sequence[int]) -> list[tuple[int, ...]]:
    most_varied = sorted(columns, key=lambda j: -len(np.unique(X[:, j])))[:_MOST_PAIRED]
    pairs = itertools.combinations(sorted(most_varied), 2)
    return list(dict.fromkeys([*((j,) for j in columns), *pairs, tuple(columns)]))


def residual_structure(
    X: np.ndarray, residuals: np.ndarray, columns: Sequence[int]
) -> list[Structure]:
    """Along each of `columns`, each pair and all together, strongest first.

    The rows must be in random order.
    """
    if len(X) <= _NEIGHBOURS:
        return []
    # Jitter breaks ties at random. Otherwise repeated inputs would all share a few neighbours.
    jitter = 1e-9 * np.random.default_rng(0).normal(size=X.shape)
    points = (X - X.mean(axis=0)) / spreads(X) + jitter
    residuals = (residuals - residuals.mean()) / (residuals.std() or 1.0)

    def along(view: tuple[int, ...], size: int) -> Structure:
        own = points[:, view]
        cells = compact_cells(own, size) if size > 1 else np.arange(len(own))[:, None]
        z, share, reach = _neighbour_test(own[cells].mean(axis=1), residuals[cells].mean(axis=1))
        return Structure(z, share, view, reach)

    sizes = [size for size in _CELL_SIZES if size == 1 or len(X) >= size * _LEAST_CELLS]
    strongest = (max(along(view, size) for size in sizes) for view in _views(X, columns))
    return sorted(strongest, reverse=True)
