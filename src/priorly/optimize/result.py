"""What the trials say: the best point, and how sure that is."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtri

from priorly.models import Array, InputError, compiled, numerics, pad_rows, row_blocks

from .history import History
from .proposal import Chain, Posterior, Settings
from .surrogate import Hyperparameters, Observations, Scenario, as_observed, loss_scale
from .trials import Goal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 64
# Each draw gets one value from every 64th of the normal distribution, and no two get the same.
_NORMALS = ndtri((np.arange(DRAWS * 64) + 0.5) / (DRAWS * 64)).reshape(64, DRAWS).T
_POINTS_PER_CALL = 64


@compiled
def _targets_at(scenarios: Scenario, features: Array, normals: Array) -> Array:
    def one(draw: tuple[Scenario, Array]) -> Array:
        scenario, normal = draw
        mean, variance = scenario.predict(features)
        return scenario.process.untransform(mean + variance**0.5 * normal[:, None])

    return jax.lax.map(one, (scenarios, normals))


def _summary(samples: np.ndarray, prob: float) -> pd.DataFrame:
    if not 0 < prob < 1:
        raise InputError(f"prob must be between 0 and 1, such as 0.95, not {prob!r}.")
    lower, upper = np.quantile(samples, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return pd.DataFrame({"mean": samples.mean(axis=0), "lower": lower, "upper": upper})


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The trials, and the one with the best posterior mean, which need not be the luckiest.

    `stopped` is "budget", "exhausted" or "interrupted" after a run, and None from `recommend`.
    The model is fitted when first needed. Before the trials can support one, the best is the best
    observed, and its interval is NaN.
    """

    trials: pd.DataFrame
    history: History
    goal: Goal
    settings: Settings
    stopped: str | None = None

    @property
    def best(self) -> dict[str, Any]:
        names = self.history.space.parameters
        return {name: self.trials[name].tolist()[self.best_row] for name in names}

    @property
    def value(self) -> float:
        """The posterior mean of the objective at `best`."""
        return float(self.estimates()["mean"].iloc[self.best_row])

    def interval(self, prob: float = 0.95) -> tuple[float, float]:
        """For the objective at `best`, without the noise of a new observation."""
        row = self.estimates(prob).iloc[self.best_row]
        return float(row["lower"]), float(row["upper"])

    @property
    def pending(self) -> int:
        return int(self.history.pending.sum())

    @property
    def failed(self) -> int:
        return int(self.history.failed.sum())

    @property
    def has_best(self) -> bool:
        return bool((self.history.finished & self.history.eligible).any())

    @property
    def best_row(self) -> int:
        """The position of `best` in `trials`."""
        if not self.has_best:
            within = "" if self.history.space.polytope is None else " within the constraints"
            raise InputError(
                f"No trial{within} has an outcome yet ({self.pending} pending, "
                f"{self.failed} failed), so there is nothing to recommend."
            )
        losses = self.goal.sign * self.estimates()["mean"].to_numpy()
        return int(np.where(self.history.finished & self.history.eligible, losses, np.inf).argmin())

    def estimates(self, prob: float = 0.95) -> pd.DataFrame:
        """The objective's posterior mean and interval at each row of `trials`."""
        if self.history.supports_model:
            return _summary(self._at_trials, prob)
        outcomes = np.where(self.history.finished, self.goal.sign * self.history.losses, np.nan)
        return _summary(outcomes[None], prob).assign(lower=np.nan, upper=np.nan)

    def relevance(self, prob: float = 0.95) -> pd.DataFrame:
        """Each parameter's range in lengthscales: how often the objective can turn along it."""
        turns = np.exp(-Hyperparameters.at(self._posterior.losses).log_lengthscale)
        return _summary(turns, prob).set_axis(list(self.history.space.parameters))

    def plot_progress(self) -> "Figure":
        """Each trial's outcome, the best so far, and the recommendation."""
        from . import plots

        return plots.progress(self)

    def plot_surrogate(self, *names: str) -> "Figure":
        """The model and the acquisition along each named parameter, with the others at `best`.

        With no names, it shows the four most relevant.
        """
        from . import plots

        return plots.surrogate(self, names)

    def plot_relevance(self) -> "Figure":
        from . import plots

        return plots.relevance(self)

    @numerics()
    def section(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        """The numbers behind `plot_surrogate`. A section ignores the constraints."""
        space = self.history.space
        if name not in space.parameters:
            raise InputError(f"{name!r} is not a parameter. They are {list(space.parameters)}.")
        parameter = space.parameters[name]
        units = np.unique(parameter.snap(np.linspace(0, 1, 4 * _POINTS_PER_CALL)))
        points = np.tile(self.history.points[self.best_row], (len(units), 1))
        points[:, list(space.parameters).index(name)] = units
        worth = self._posterior.acquisition(self.history, self._rng())(points)
        table = _summary(self._outcomes(points), prob)
        table["acquisition"] = worth if self.settings.acquisition == "cb" else np.exp(worth)
        return table.set_axis(pd.Index(parameter.from_unit(units), name=name, tupleize_cols=False))

    def __repr__(self) -> str:
        finished = int(self.history.finished.sum())
        lines = [f"Trials: {finished} finished, {self.pending} pending, {self.failed} failed."]
        if self.stopped == "exhausted":
            lines.append("The space is exhausted: every point has been tried.")
        if self.stopped == "interrupted":
            lines.append("The run was interrupted. To continue it, pass these trials back.")
        if self.has_best:
            point = self.history.space.describe(self.best)
            direction = "highest" if self.goal.maximize else "lowest"
            lines.append(f"Best so far ({direction} {self.goal.column}): {_pairs(point)}")
            observed = f"observed {self.trials[self.goal.column].iloc[self.best_row]:.6g}"
            if self.history.supports_model:
                lower, upper = self.interval()
                interval = f"95% interval {lower:.6g} to {upper:.6g}"
                lines.append(f"  estimated {self.value:.6g} ({interval}), {observed}")
            else:
                lines.append(f"  {observed}; too few distinct outcomes for an interval")
        return "\n".join(lines)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.settings.seed)

    @functools.cached_property
    @numerics()
    def _posterior(self) -> Posterior:
        if not self.history.supports_model:
            raise InputError(
                "There is no model yet. It takes five trials that are not pending, of which three "
                "have outcomes, not all equal."
            )
        return Posterior.given(self.history, self.settings, Chain(), DRAWS, self._rng())

    @functools.cached_property
    def _at_trials(self) -> np.ndarray:
        return self._outcomes(self.history.points)

    @numerics()
    def _outcomes(self, points: np.ndarray) -> np.ndarray:
        """Posterior samples of the objective, a column for each point."""
        data = Observations.of_losses(self.history, self.settings.noisy)
        scenarios = as_observed(data, self._posterior.losses)
        features = self.history.space.features(points)
        blocks = [
            _targets_at(scenarios, pad_rows(features[block], _POINTS_PER_CALL), _NORMALS)
            for block in row_blocks(len(points), _POINTS_PER_CALL)
        ]
        targets = np.concatenate(blocks, axis=-1).reshape(_NORMALS.size, -1)[:, : len(points)]
        least, spread = loss_scale(self.history)
        return self.goal.sign * (least + spread * targets)


def _pairs(point: dict[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in point.items())
