"""ArviZ's Pareto smoothing of importance weights, for many rows at once.

Vehtari, Simpson, Gelman, Yao and Gabry, "Pareto smoothed importance sampling". The tail is fitted
as in Zhang and Stephens, "A new and efficient estimation method for the generalized Pareto
distribution".
"""

import numpy as np

# With fewer, the first quartile of the tail is its minimum, and the fit is not defined.
FEWEST_DRAWS = 30
# The shape is shrunk towards this value, as if by this many draws.
_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10


def _fitted_pareto(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale for each row of sorted excesses, as columns."""
    count = excesses.shape[1]
    size = 30 + int(count**0.5)
    quartile = excesses[:, [int(count / 4 + 0.5) - 1]]
    grid = (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile) + 1 / excesses[:, -1:]
    shapes = np.column_stack([np.log(1 - b[:, None] * excesses).mean(axis=1) for b in grid.T])
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    mean = np.average(grid, axis=1, weights=weights, keepdims=True)
    shape = np.log1p(-mean * excesses).mean(axis=1, keepdims=True)
    return (count * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (count + _PRIOR_DRAWS), -shape / mean


def smoothed_tails(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: where its largest weights are, their smoothed logs, and the Pareto shape.

    A row's largest log weight must be 0. A tail that cannot be fitted stays, with infinite shape.
    """
    draws = log_weights.shape[1]
    count = int(3 * draws**0.5) if draws > 225 else draws // 5
    index = np.argpartition(log_weights, -count - 1, axis=1)[:, -count - 1 :]
    order = np.take_along_axis(log_weights, index, axis=1).argsort(axis=1)
    index = np.take_along_axis(index, order, axis=1)
    raw = np.take_along_axis(log_weights, index, axis=1)
    with np.errstate(all="ignore"):
        cutoff = np.exp(raw[:, :1])
        shape, scale = _fitted_pareto(np.exp(raw[:, 1:]) - cutoff)
        log_survival = np.log1p(-(np.arange(count) + 0.5) / count)
        smoothed = np.minimum(np.log(cutoff + scale * np.expm1(-shape * log_survival) / shape), 0)
    fitted = np.isfinite(shape) & (scale > 0) & ~np.isnan(smoothed).any(axis=1, keepdims=True)
    shape[~fitted] = np.inf
    return index[:, 1:], np.where(fitted, smoothed, raw[:, 1:]), shape[:, 0]
