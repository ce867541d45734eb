"""Leave-one-out cross-validation from one fit."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

MAX_PARETO_K = 0.7


@dataclass(frozen=True, repr=False)
class Loo:
    """Each row given all the others. A large table is represented by a sample of its rows.

    Attributes:
        pointwise: each row's log density.
        pit: each row's cumulative probability, which is uniform if the model is calibrated.
        pareto_k: above 0.7, that row's estimate is unreliable. An exact result has 0, or 1 for
            an outlier that moves sigma beyond the quadrature's range.
        total_rows: the rows that were fitted, to which `elpd` and `se` refer.
        mean: each row's predicted mean.
    """

    pointwise: np.ndarray
    pit: np.ndarray
    pareto_k: np.ndarray
    total_rows: int
    method: str
    mean: np.ndarray

    @property
    def elpd(self) -> float:
        """The sum of the log densities."""
        return float(self.pointwise.mean() * self.total_rows)

    @property
    def se(self) -> float:
        return float(self.pointwise.std() * self.total_rows / np.sqrt(len(self.pointwise)))

    @property
    def unreliable_rows(self) -> int:
        return int(np.sum(self.pareto_k > MAX_PARETO_K))

    def __repr__(self) -> str:
        text = f"Leave-one-out log density {self.elpd:.1f} ± {self.se:.1f} ({self.method})"
        if len(self.pointwise) < self.total_rows:
            text += f", from a sample of {len(self.pointwise):,} of {self.total_rows:,} rows"
        if self.unreliable_rows:
            text += f". Unreliable for {self.unreliable_rows} row(s): confirm with cross_validate"
        return text + "."


def smoothed_loo(
    log_densities: np.ndarray, cumulative: np.ndarray, *others: np.ndarray
) -> np.ndarray:
    """`Loo`'s values for each row, from draws by rows, by ArviZ's Pareto smoothing."""
    log_weights, pareto_k = -log_densities.T, np.zeros(log_densities.shape[1])
    # Where the weights hardly vary there is no tail to fit.
    varied = np.ptp(log_weights, axis=1) > 1e-2 if len(log_densities) >= 25 else pareto_k > 0
    if varied.any():
        # A rejected jump repeats its draw, and tied weights break the fit of their tail.
        raw = log_weights[varied] + np.linspace(0, 1e-6, len(log_densities))
        with np.errstate(all="ignore"):
            smoothed, shapes = array_stats.psislw(-raw, r_eff=1, axis=-1)
        fitted = np.isfinite(shapes) & ~np.isnan(smoothed).any(axis=1)
        log_weights[varied] = np.where(fitted[:, None], smoothed, raw)
        pareto_k[varied] = np.where(fitted, shapes, np.inf)
    log_weights = special.log_softmax(log_weights, axis=1)
    pointwise = special.logsumexp(log_weights + log_densities.T, axis=1)
    weights = np.exp(log_weights)
    pit, *averages = ((weights * each.T).sum(axis=1) for each in (cumulative, *others))
    return np.array([pointwise, pit, pareto_k, *averages])
