"""Finding an input that a GP ignores although the response depends on it.

Inducing points that are frozen at a long lengthscale cannot follow that input, so their posterior
never shortens it again. The residuals can still show what was lost.
"""

import numpy as np
from scipy import special

from priorly.models import GPPriors, kernels, per_input

_BINS = 12
_LEAST_SHARE = 0.01
_FALSE_ALARM_RATE = 1e-4


def _explained_share(x: np.ndarray, residuals: np.ndarray) -> float:
    """The share of the residuals' variance that bins of x explain, beyond what chance can."""
    bins = np.searchsorted(np.quantile(x, np.arange(1, _BINS) / _BINS), x)
    sums = np.bincount(bins, residuals - residuals.mean())
    chi_square = (sums**2 / np.maximum(np.bincount(bins), 1)).sum() / (residuals.var() or 1.0)
    return max(chi_square - special.chdtri(_BINS - 1, _FALSE_ALARM_RATE), 0.0) / len(x)


def with_overlooked_input(
    priors: GPPriors, values: dict[str, np.ndarray], X: np.ndarray, residuals: np.ndarray
) -> dict[str, np.ndarray] | None:
    """`values`, with a short lengthscale for the ignored input that explains most, if any does."""
    most, found = _LEAST_SHARE, None
    for leaf in priors.kernel.leaves():
        name = leaf.site("lengthscale")
        if not isinstance(leaf, kernels.Stationary) or np.size(values.get(name, ())) < 2:
            continue
        inputs = X[:, leaf.columns]
        spreads = per_input(leaf, inputs.std(axis=0))
        short = 1.5 * spreads * np.min(values[name][spreads > 0] / spreads[spreads > 0])
        shares = per_input(leaf, np.sqrt([_explained_share(x, residuals) for x in inputs.T])) ** 2
        shares *= values[name] > 2 * short
        if shares.max() > most:
            chosen = np.arange(len(shares)) == shares.argmax()
            most, found = shares.max(), values | {name: np.where(chosen, short, values[name])}
    return found
