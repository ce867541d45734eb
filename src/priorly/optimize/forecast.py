"""What the models expect of each outcome at any points."""

import functools
from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from priorly.models import Array, InputError, compiled, numerics, pad_rows, row_blocks

from .history import FAILURE, History
from .proposal import Posterior, Settings, affordable
from .surrogate import Measured, Scenario, imagine
from .surrogate.process import DRAWS_PER_CALL

DRAWS = 64
VALUES = 4096
POINTS_PER_CALL = 64
CHANCE = "chance_within_limits"


@compiled
def _at(
    scenarios: Scenario, features: Array, normals: Array, bounds: Array, noise: Array
) -> tuple[Array, Array]:
    """For each scenario, targets drawn at the points, and the standard scores of `bounds`."""

    def one(draw: tuple[Scenario, Array]) -> tuple[Array, Array]:
        scenario, normal = draw
        process, (mean, variance) = scenario.process, scenario.predict(features)
        sd = (variance + noise * process.noise_variance) ** 0.5
        scores = (process.transform(bounds)[:, None] - mean) / (sd + 1e-150)
        return process.untransform(mean + sd * normal[:, None]), scores

    return jax.lax.map(one, (scenarios, normals))


def summary(samples: np.ndarray, prob: float) -> pd.DataFrame:
    if not 0 < prob < 1:
        raise InputError(f"prob must be between 0 and 1, such as 0.95, not {prob!r}.")
    lower, upper = np.quantile(samples, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return pd.DataFrame({"mean": samples.mean(axis=0), "lower": lower, "upper": upper})


@dataclass(frozen=True)
class Forecast:
    """The models are fitted when first needed."""

    history: History
    settings: Settings

    @functools.cached_property
    @numerics()
    def posterior(self) -> Posterior:
        if not self.history.modelled:
            raise InputError(
                "There is no model yet. It takes five trials that are not pending, of which three "
                "have outcomes, not all equal."
            )
        draws, rng = affordable(DRAWS, len(self.history)), np.random.default_rng(self.settings.seed)
        return Posterior.given(self.history, self.settings, {}, draws, rng)

    @numerics()
    def outcome(
        self, name: str, points: np.ndarray, prob: float = 0.95, noise: bool = False
    ) -> pd.DataFrame:
        """At each point the mean, its interval, the expected loss and the chance of any limit.

        All are NaN if the outcome has no model.
        """
        columns = ["mean", "lower", "upper", "loss", "chance"]
        if name not in self.history.modelled or not len(points):
            return summary(np.full((1, len(points)), np.nan), prob).reindex(columns=columns)
        measured = Measured.of(self.history, name, self.settings.noisy)
        data, positions = measured.data, self.posterior.positions[name]
        limit, objective = self.history.goal.limit(name), self.history.goal.objective(name)
        bounds = [-np.inf, np.inf] if limit is None else [limit.at_least, limit.at_most]
        bounds = [-np.inf, 0.5] if name == FAILURE else bounds
        ends = np.sort(measured.to_targets(bounds)).clip(-1e30, 1e30)
        # Each draw gets values from all over the normal distribution, and no two get the same.
        normals = ndtri((np.arange(VALUES) + 0.5) / VALUES).reshape(-1, len(positions)).T
        blocks = row_blocks(len(positions), DRAWS_PER_CALL)
        nothing = np.zeros((len(positions), len(data.targets)))
        scenarios = [imagine(data, data.observed, positions[b], nothing[b]) for b in blocks]
        parts = []
        for rows in row_blocks(len(points), POINTS_PER_CALL):
            features = pad_rows(self.history.space.features(points[rows]), POINTS_PER_CALL)
            drawn = [
                _at(each, features, normals[block], ends, float(noise))
                for each, block in zip(scenarios, blocks, strict=True)
            ]
            targets, scores = (np.concatenate(each) for each in zip(*drawn, strict=True))
            targets = targets.reshape(VALUES, -1)
            part = summary(targets, prob).apply(measured.to_values)
            part[["lower", "upper"]] = np.sort(part[["lower", "upper"]], axis=1)
            part["loss"] = np.nan if objective is None else objective.loss(part["mean"].to_numpy())
            if objective is not None and objective.target is not None:
                part["loss"] = objective.loss(measured.to_values(targets)).mean(axis=0)
            part["chance"] = (ndtr(scores[:, 1]) - ndtr(scores[:, 0])).mean(axis=0)
            parts.append(part)
        return pd.concat(parts, ignore_index=True)[: len(points)]

    def table(self, points: np.ndarray, prob: float = 0.95, noise: bool = False) -> pd.DataFrame:
        names = self.history.goal.outcomes
        table = self.joined({name: self.outcome(name, points, prob, noise) for name in names})
        if FAILURE in self.history.modelled:
            table["chance_of_success"] = self.outcome(FAILURE, points, noise=True)["chance"]
        return table

    def joined(self, outcomes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Every outcome's mean and interval side by side, and the chance of meeting all limits."""
        table = pd.DataFrame(
            {
                f"{name}_{part}": each[part]
                for name, each in outcomes.items()
                for part in ("mean", "lower", "upper")
            }
        )
        if limits := self.history.goal.limits:
            table[CHANCE] = np.prod([outcomes[each.outcome]["chance"] for each in limits], axis=0)
        return table
