"""Pareto fronts of losses, and the region that a front leaves to be gained, cut into boxes."""

import functools

import numpy as np


def on_front(losses: np.ndarray) -> np.ndarray:
    """The rows that no other row matches or beats in every column. Of equal rows, the first."""
    order = np.lexsort(losses.T[::-1])
    if losses.shape[1] == 1:
        return order[:1]
    columns = losses[order].T
    beats = functools.reduce(np.logical_and, (column[:, None] <= column for column in columns))
    return order[~np.triu(beats, 1).any(axis=0)]


def open_boxes(front: np.ndarray) -> np.ndarray:
    """Disjoint boxes that fill the region which `front` does not dominate.

    The result's axes are the box, its lower and upper corner, and the objective. A coordinate is a
    rank: 0 is minus infinity, 1 to n are the front's sorted losses, and n + 1 is the reference.
    """
    ranks = front.argsort(axis=0, kind="stable").argsort(axis=0) + 1
    return _boxes_of_ranks(ranks.tobytes(), front.shape[1])


@functools.lru_cache(maxsize=64)
def _boxes_of_ranks(ranks: bytes, objectives: int) -> np.ndarray:
    """A box for each local upper bound, a corner of the region.

    Row j of a bound's matrix is the point that stops it along objective j, so the bound itself is
    the diagonal. Draws often rank the front alike, hence the cache.
    """
    points = np.frombuffer(ranks, dtype=np.intp).reshape(-1, objectives)
    own = np.eye(objectives, dtype=bool)
    bounds = (own * (len(points) + 1))[None]
    for point in points:
        cut = (point < bounds[:, own]).all(axis=1)
        parents, sides = np.nonzero(point > (bounds[cut] * ~own).max(axis=1))
        children = bounds[cut][parents]
        children[np.arange(len(sides)), sides] = point
        bounds = np.concatenate([bounds[~cut], children])
    return np.stack([np.triu(bounds, 1).max(axis=1), bounds[:, own]], axis=1)
