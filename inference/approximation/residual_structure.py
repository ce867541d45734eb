"""Finding structure in residuals, by multiplying each with its nearest neighbours'.

This is Moran's test. It knows nothing of the kernel, the lengthscales or the approximation.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from priorly.models import in_threads

from .nearest_neighbours import spreads

_NEIGHBOURS = 8
# Sums over cells of rows show structure that is broad but faint.
_CELL_SIZES, _LEAST_CELLS = (8, 64), 100
_MOST_PAIRED = 16


class Structure(NamedTuple):
    """How alike residuals are among rows that lie together in these columns."""

    z: float  # standard normal for independent residuals, whatever their variances
    share: float  # of the residuals' variance
    columns: tuple[int, ...]
    reach: float  # the usual distance to the farthest neighbour, in sds of the columns


def _neighbour_test(
    tree: "scipy.spatial.KDTree", residuals: np.ndarray
) -> tuple[float, float, float]:
    """The z score, the mean product of neighbours, and their reach."""
    count = tree.n
    # Roughly nearest is as good for a test, and far quicker in many dimensions.
    distances, nearest = tree.query(tree.data, _NEIGHBOURS + 1, eps=1.0)
    own = np.arange(count)[:, None]
    pairs = np.sort(np.minimum(own, nearest) * count + np.maximum(own, nearest), axis=None)
    low, high = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], count)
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

    sizes = [size for size in _CELL_SIZES if len(X) >= size * _LEAST_CELLS]

    def along(view: tuple[int, ...]) -> Structure:
        tree = scipy.spatial.KDTree(points[:, view], leafsize=4)
        found, ordered = [_neighbour_test(tree, residuals)], tree.indices
        for size in sizes:
            # A balanced tree halves its rows again and again, so equal runs of them are its cells.
            edges = np.linspace(0, len(X), 2 ** round(np.log2(len(X) / size)) + 1).astype(int)
            both = np.column_stack([tree.data[ordered], residuals[ordered]])
            means = np.add.reduceat(both, edges[:-1]) / np.diff(edges)[:, None]
            found.append(_neighbour_test(scipy.spatial.KDTree(means[:, :-1]), means[:, -1]))
        z, share, reach = max(found)
        return Structure(z, share, view, reach)

    return sorted(in_threads(along, _views(X, columns)), reverse=True)
