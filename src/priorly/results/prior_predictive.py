"""Predictions from a fitted model's priors, before they meet the response."""

import jax
import numpy as np

from priorly.models import InputError, Model, Observed, Predictor, Selection, Values, row_blocks
from priorly.models.kernels.prior_functions import Waves, prior_functions
from priorly.models.prediction.selection import digest
from priorly.models.prediction.shares import Share
from priorly.models.process import kernel_of
from priorly.models.runtime import Array, compiled, padded_rows

from ..simulation import prior_draws


@compiled
def _function(waves: list[Waves], X: Array) -> Array:
    return sum(each.at(X)[:, 0] for each in waves)


class _ProcessPrior(Share):
    """A GP's function for each draw of its hyperparameters, in time that is linear in the rows."""

    def __init__(self, model: Model, draws: Values, origin: np.ndarray) -> None:
        self._model, self._origin = model, origin
        self._draws = {name: draws[name] for name in model.inferred() if name in draws}
        self._key = digest(draws["f"][0])

    @property
    def key(self) -> int:
        return self._key

    def functions(
        self, selection: Selection, X: np.ndarray, component: str | None
    ) -> tuple[np.ndarray, Values]:
        found = np.empty((selection.num_draws, len(X)))
        blocks = [(rows, jax.device_put(padded_rows(X[rows]))) for rows in row_blocks(len(X), 1024)]
        for draw in range(len(found)):
            values = self._model.completed({k: each[draw] for k, each in self._draws.items()})
            rng, kernel = np.random.default_rng([self.key, draw]), kernel_of(self._model).at(values)
            waves = sum(prior_functions(rng, kernel, self._origin, 1), list[Waves]())
            for rows, block in blocks:
                own = np.asarray(_function(waves, block))
                found[draw, rows] = values["mean"] + own[: rows.stop - rows.start]
        return found, {}


def prior_predictor(model: Model, fitted: np.ndarray, count: int, seed: int) -> Predictor:
    """`fitted` is X at the fitted rows, of which there may be none.

    A flat intercept has no draws, so it keeps the response's level where the data put it.
    """
    if any(name != "intercept" for term in model.terms for name in term.flat_variables()):
        raise InputError(
            "Flat priors have no draws, and some of this fit's coefficients have them. Give those "
            "proper priors, in place of unpenalized= or Flat()."
        )
    model, row = (
        model.without_flat_priors(),
        fitted[0] if len(fitted) else np.zeros(fitted.shape[1]),
    )
    draws = prior_draws(model, Observed(row[None], None, np.ones(1)), count, seed)
    if not model.row_variables:
        return Predictor.of(model, draws)
    share = _ProcessPrior(model, draws, row)
    return Predictor(model.likelihood, (share,), model.likelihood_values(draws, count), count)
