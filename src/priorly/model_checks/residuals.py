"""Residuals under a few posterior draws.

If the model is right, the quantile residuals under any one draw are independent and standard
normal, however flexible its terms are. So one set of tests serves every model, and averaging them
over draws errs on the safe side.

Johnson, "Bayesian model assessment using pivotal quantities". Dunn and Smyth, "Randomized quantile
residuals".
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from priorly.models import Likelihood, Observed, Predictor, Selection, Values
from priorly.models.likelihoods import StudentT

_SIMULATIONS = 400
_TAIL = 1e-15


@dataclass(frozen=True, eq=False)
class Residuals:
    """Arrays are draws by rows, apart from `y` and `fitted`, the posterior mean of its mean.

    `below` and `through` are the chances of a smaller response, and of one no larger. `normal` is
    the quantile residual. `score` has a variance of 1 too, without the noise of breaking ties, and
    falls by `slope` for each unit that eta rises.
    """

    likelihood: Likelihood
    y: np.ndarray
    fitted: np.ndarray
    eta: np.ndarray
    size: np.ndarray
    values: Values
    below: np.ndarray
    through: np.ndarray
    normal: np.ndarray
    score: np.ndarray
    slope: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, rows: Observed, total: int, is_costly: bool) -> "Residuals":
        """`total` is the number of posterior draws, each of which `is_costly` for a GP."""
        likelihood, y, rng = predictor.likelihood, rows.y, np.random.default_rng(0)
        used = int(np.clip(40_000 // len(y), 4, 32))
        count = min(used * (1 if is_costly else 12), total)
        selection, few = Selection(count, total, 0), slice(None, None, -(-count // used))
        eta = predictor.draws(selection, rows.X, rows.size, "latent")
        chosen = selection.components(predictor.count)
        values = {name: each[chosen] for name, each in predictor.values.items()}
        size = np.broadcast_to(rows.size, eta.shape)
        if predictor.log_sigma is not None:
            size = size * np.exp(-2 * predictor.log_sigma.functions(selection, rows.X, None)[0])
        fitted = np.mean(likelihood.mean(eta, size, values), axis=0)
        eta, size, values = eta[few], size[few], {k: each[few] for k, each in values.items()}

        through = cumulative(likelihood, eta, y, size, values)
        is_discrete = likelihood.response != "real"
        below = cumulative(likelihood, eta, y - 1, size, values) if is_discrete else through
        uniform = below + (through - below) * rng.random(len(y))
        normal = score = special.ndtri(np.clip(uniform, _TAIL, 1 - _TAIL))
        if likelihood.is_additive:
            slope = np.sqrt(size) / values.get("sigma", 1.0)
            if likelihood.is_gaussian:
                normal = score = (y - eta) * slope
        else:
            mean = likelihood.mean(eta, size, values)
            sd = np.sqrt(np.maximum(likelihood.variance(eta, size, values), 1e-300))
            slope = (likelihood.mean(eta + 1e-4, size, values) - mean) / (1e-4 * sd)
            if is_discrete:
                score = np.clip((likelihood.shown(y) - mean) / sd, -1e4, 1e4)
        parts = (below, through, normal, score, np.mean(slope, axis=0))
        return cls(likelihood, y, fitted, eta, size, values, *parts)

    @property
    def count(self) -> int:
        return len(self.y)

    @property
    def is_discrete(self) -> bool:
        return self.likelihood.response != "real"

    @cached_property
    def mean_score(self) -> np.ndarray:
        return self.score.mean(axis=0)

    @cached_property
    def unsettled(self) -> np.ndarray:
        """Each score's variance over the draws."""
        return self.score.var(axis=0)

    @cached_property
    def standardised(self) -> np.ndarray:
        """The scores, with a mean square of 1 under each draw."""
        return self.score / np.sqrt(np.mean(self.score**2, axis=1, keepdims=True))

    def chance_through(self, value: float) -> np.ndarray:
        """For each row, of a response no larger than `value`."""
        y = np.full(self.count, value)
        return cumulative(self.likelihood, self.eta, y, self.size, self.values).mean(axis=0)

    def less(self, pattern: np.ndarray) -> "Residuals":
        """Roughly what would be left if the model followed this pattern in the scores."""
        score = self.score - pattern
        if self.is_discrete:
            return replace(self, score=score)
        score = score * np.sqrt(np.mean(self.score**2) / np.mean(score**2))
        return replace(self, score=score, normal=score)

    def frame(self, index: pd.Index) -> pd.DataFrame:
        uniform = np.clip(special.ndtr(self.normal).mean(axis=0), _TAIL, 1 - _TAIL)
        mean = self.normal.mean(axis=0)
        residual = np.where(np.abs(mean) > 6, mean, special.ndtri(uniform))
        columns = {"observed": self.likelihood.shown(self.y), "fitted": self.fitted}
        return pd.DataFrame(columns | {"residual": residual}, index=index)


def cumulative(
    likelihood: Likelihood, eta: np.ndarray, y: np.ndarray, size: np.ndarray, values: Values
) -> np.ndarray:
    """The chance of y or less, for any y."""
    if likelihood.is_gaussian or isinstance(likelihood, StudentT):
        standard = (y - eta) * np.sqrt(size) / values["sigma"]
        return special.stdtr(values["df"], standard) if "df" in values else special.ndtr(standard)
    if likelihood.scores is not None:
        above = np.array([np.ones(eta.shape), *likelihood.exceeding(eta, values), 0 * eta])
        return 1 - np.take_along_axis(above, (y.astype(int) + 1)[None, None], axis=0)[0]
    if (found := likelihood.cumulative(eta, np.maximum(y, 0), size, values)) is not None:
        return np.where(y < 0, 0.0, found)

    def simulated(draw: int) -> np.ndarray:
        own = {name: each[draw] for name, each in values.items()}
        copies = np.tile(eta[draw], (_SIMULATIONS, 1))
        smaller = likelihood.sample(np.random.default_rng(draw), copies, size[draw], own) <= y
        return (smaller.sum(axis=0) + 0.5) / (_SIMULATIONS + 1)

    return np.array([simulated(draw) for draw in range(len(eta))])
