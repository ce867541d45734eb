"""Predictive distributions: for each row, a mixture over posterior draws or quadrature nodes."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from ..errors import InputError

# Below this share of the noise variance, the uncertainty about eta counts as Gaussian. That moves
# an interval by less than its Monte Carlo error.
_SLIGHT = 0.05


class Prediction(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def joined(cls, parts: list["Prediction"]) -> "Prediction":
        return cls(*np.concatenate([np.empty((4, 0)), *map(np.array, parts)], axis=1))

    @classmethod
    def of_draws(cls, draws: np.ndarray, prob: float) -> "Prediction":
        """From draws by rows."""
        # As `np.quantile`, whose partition is slower than a vectorised sort.
        ordered, places = np.sort(draws.T, axis=1), interval_ends(prob) * (len(draws) - 1)
        below, above = (ordered[:, side(places).astype(int)] for side in (np.floor, np.ceil))
        lower, upper = (below + places % 1 * (above - below)).T
        return cls(draws.mean(axis=0), draws.std(axis=0), lower, upper)


def interval_ends(prob: float) -> np.ndarray:
    if not isinstance(prob, numbers.Real) or not 0 < prob < 1:
        raise InputError(f"prob must be between 0 and 1, such as 0.95, not {prob!r}.")
    return np.array([1 - prob, 1 + prob]) / 2


def check_target(of: str) -> None:
    if of not in ("observation", "mean", "latent"):
        raise InputError(f"of must be 'observation', 'mean' or 'latent', not {of!r}.")


@dataclass(frozen=True)
class Components:
    """Normal components by rows, or one Student-t component if `df` is finite."""

    means: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    df: float = np.inf

    @classmethod
    def equal(cls, means: np.ndarray, scales: np.ndarray) -> "Components":
        weights = np.full(len(means), 1 / len(means))
        return cls(means, np.broadcast_to(scales, means.shape), weights)

    def _standardized(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip((values - self.means) / np.maximum(self.scales, 1e-300), -1e100, 1e100)

    @property
    def mean(self) -> np.ndarray:
        return self.weights @ self.means

    @property
    def sd(self) -> np.ndarray:
        within = self.weights @ self.scales**2 * variance_factor(self.df)
        return np.sqrt(within + self.weights @ (self.means - self.mean) ** 2)

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """Under each normal component."""
        z = (values - self.means) / self.scales
        return -0.5 * z**2 - np.log(np.sqrt(2 * np.pi) * self.scales)

    def cumulative(self, values: np.ndarray) -> np.ndarray:
        """Under each normal component."""
        return special.ndtr(self._standardized(values))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        if np.isfinite(self.df):
            return scipy.stats.t.logpdf(values, self.df, self.means[0], self.scales[0])
        each = self.log_densities(values)
        # SciPy's logsumexp would take most of the time.
        top = np.nan_to_num(each.max(axis=0))
        with np.errstate(divide="ignore"):
            return top + np.log(self.weights @ np.exp(each - top))

    def quantile(self, prob: float) -> np.ndarray:
        """By Newton's method on the normal score, inside a bracket that each step tightens."""
        score = special.stdtrit(self.df, prob) if np.isfinite(self.df) else special.ndtri(prob)
        each = self.means + score * self.scales
        if len(each) == 1:
            return each[0]
        low, high = each.min(axis=0), each.max(axis=0)
        guess = np.clip(self.mean + score * self.sd, low, high)
        active, part, negligible = np.arange(len(guess)), self, 1e-12 * self.scales.min(axis=0)
        for _ in range(100):
            z = part._standardized(guess[active])
            reached = special.ndtri(self.weights @ special.ndtr(z))
            error = reached - score
            low[active] = np.where(error < 0, guess[active], low[active])
            high[active] = np.where(error > 0, guess[active], high[active])
            with np.errstate(all="ignore"):
                slope = self.weights @ (np.exp(-0.5 * z * z) / part.scales)
                step = guess[active] - error * np.exp(-0.5 * reached**2) / slope
            inside = (step >= low[active]) & (step <= high[active])
            guess[active] = np.where(inside, step, (low[active] + high[active]) / 2)
            # Newton's last step squares this error.
            open_rows = ~(inside & (np.abs(error) < 1e-3)) & (high - low > negligible)[active]
            active = active[open_rows]
            if not len(active):
                break
            if not open_rows.all():
                part = Components(self.means[:, active], self.scales[:, active], self.weights)
        return guess

    def prediction(self, prob: float) -> Prediction:
        return Prediction(self.mean, self.sd, *map(self.quantile, interval_ends(prob)))


class GaussianNoise(NamedTuple):
    """Over draws of sigma: its variance, a low one, and how many sds its interval reaches."""

    variance: np.ndarray
    low_variance: float
    reach: np.ndarray

    @classmethod
    def of(cls, sigma: np.ndarray, prob: float) -> "GaussianNoise":
        noise = Components.equal(np.zeros_like(sigma, dtype=float), sigma)
        reach = noise.quantile(interval_ends(prob)[1]) / noise.sd
        return cls(noise.sd**2, float(np.quantile(sigma, 0.1)) ** 2, reach)

    def around(
        self,
        mean: np.ndarray,
        variance: np.ndarray,
        weights: np.ndarray,
        exactly: Callable[[np.ndarray], Prediction],
    ) -> Prediction:
        """From the moments of eta, or `exactly` for the rows where that is too uncertain."""
        sd = np.sqrt(variance + self.variance / weights)
        found = np.array([mean, sd, mean - self.reach * sd, mean + self.reach * sd])
        if len(uncertain := np.flatnonzero(~(variance <= _SLIGHT * self.low_variance / weights))):
            found[:, uncertain] = exactly(uncertain)
        return Prediction(*found)


def variance_factor(df: float) -> float:
    """A Student-t's variance over its squared scale."""
    return 1.0 if np.isinf(df) else (df / (df - 2) if df > 2 else np.inf)
