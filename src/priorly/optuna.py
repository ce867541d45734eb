"""priorly's optimiser as an Optuna sampler, for storage, a dashboard and many workers."""

import contextlib
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from .models import InputError
from .optimize import Choice, Constraint, Integer, Real, SpaceExhausted
from .optimize.history import FAILED, PENDING, History
from .optimize.parameters import Parameter
from .optimize.proposal import Chain, Settings, propose
from .optimize.space import Space

try:
    from optuna import Study, distributions, samplers, search_space
    from optuna.distributions import BaseDistribution
    from optuna.study import StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("priorly.optuna needs Optuna: install priorly[optuna].") from error

__all__ = ["Sampler"]

Distributions = Mapping[str, BaseDistribution]
CLAIM = "priorly:point"
CLAIM_ATTEMPTS = 8
RIVAL_DISTANCE = 0.05


class Sampler(samplers.BaseSampler):
    """Proposes the parameters that all completed trials share. Any others are drawn at random.

    Running trials are pending, and failed or pruned ones mark a region to avoid. Arguments not
    described here are as in `priorly.suggest`.

    Args:
        search_space: Optuna's distributions by name. Without them, trials are random until one
            completes and reveals the space, so `constraints` need them.
        abandon_after: Seconds after which a running trial is taken for dead and ignored.
    """

    def __init__(
        self,
        search_space: Distributions | None = None,
        *,
        constraints: Iterable[Constraint] = (),
        noisy: bool = False,
        acquisition: str = "ei",
        hyperparameters: str = "sampled",
        seed: int | None = None,
        abandon_after: float | None = None,
    ) -> None:
        seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        self._settings = Settings(acquisition, hyperparameters, noisy, seed)
        self._constraints = list(constraints)
        self._stated = search_space
        self._abandon_after = np.inf if abandon_after is None else abandon_after
        # Threads share a sampler, so a space and its chain are replaced together.
        self._latest: tuple[Distributions, Space, Chain] | None = None
        if search_space is not None:
            self._prepared(search_space)
        elif self._constraints:
            raise InputError("With constraints, give the sampler the search_space as well.")

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        if len(study.directions) > 1:
            raise InputError("priorly optimises one objective, but this study has several.")
        shared = self._stated or search_space.intersection_search_space(study.get_trials(False))
        return {name: each for name, each in shared.items() if not each.single()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        # Seeded by trial, so that workers which share a seed do not share their draws.
        entropy = [self._settings.seed, trial.number, *param_name.encode()]
        random = samplers.RandomSampler(int(np.random.default_rng(entropy).integers(2**32)))
        return random.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        space, chain = self._prepared(search_space)
        history = self._history(study, search_space, space, trial.number)
        for attempt in range(CLAIM_ATTEMPTS):
            points, chain = propose(history, self._settings, chain=chain)
            if not len(points):
                message = "The space is exhausted, so this trial repeats a point."
                warnings.warn(message, SpaceExhausted, stacklevel=2)
                return {}
            # Workers that start together see the same trials. Each announces its point and then
            # looks again, so at least one of two rivals notices the other and chooses anew.
            record = space.records(points)[0]
            study._storage.set_trial_system_attr(trial._trial_id, CLAIM, record)
            seen, history = history, self._history(study, search_space, space, trial.number)
            arrivals = history.points[seen.is_new(history.points)]
            if not (np.abs(arrivals - points).max(axis=1) < RIVAL_DISTANCE).any():
                break
            # Rivals that both notice would choose alike again, so each waits a while of its own.
            time.sleep(np.random.default_rng().uniform(0, 0.1 * (attempt + 1)))
            history = self._history(study, search_space, space, trial.number)
        self._latest = search_space, space, chain
        return {name: search_space[name].to_external_repr(value) for name, value in record.items()}

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._latest is None or self._settings.noisy:
            return
        shared, space, _ = self._latest
        if space.grid is None or not trial.params.keys() <= shared.keys():
            return
        if not self._history(study, shared, space).is_new(space.grid).any():
            warnings.warn("The space is exhausted.", SpaceExhausted, stacklevel=2)
            # Under ask and tell there is no loop to stop.
            with contextlib.suppress(RuntimeError):
                study.stop()

    def _prepared(self, shared: Distributions) -> tuple[Space, Chain]:
        latest = self._latest
        if latest is not None and list(latest[0].items()) == list(shared.items()):
            return latest[1:]
        parameters = {name: _parameter(each) for name, each in shared.items() if not each.single()}
        return Space(parameters, self._constraints), Chain()

    def _history(
        self, study: Study, shared: Distributions, space: Space, without: int | None = None
    ) -> History:
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        rows, losses = [], []
        for trial in study.get_trials(deepcopy=False):
            row = _values(trial, shared)
            if row is None or trial.number == without or self._is_abandoned(trial):
                continue
            rows.append(row)
            if not trial.state.is_finished():
                losses.append(PENDING)
            elif trial.state == TrialState.COMPLETE and trial.value is not None:
                losses.append(sign * trial.value if np.isfinite(trial.value) else FAILED)
            else:
                losses.append(FAILED)
        if not rows:
            return History.empty(space)
        pairs = zip(space.parameters.values(), np.transpose(rows), strict=True)
        units = [
            each.levels()[values.astype(int)] if isinstance(each, Choice) else each.to_unit(values)
            for each, values in pairs
        ]
        return History(space, np.transpose(units), np.array(losses))

    def _is_abandoned(self, trial: FrozenTrial) -> bool:
        if trial.state != TrialState.RUNNING or trial.datetime_start is None:
            return False
        return (datetime.now() - trial.datetime_start).total_seconds() > self._abandon_after


def _parameter(distribution: BaseDistribution) -> Parameter:
    """Options are numbered, as in Optuna's internal representation."""
    if isinstance(distribution, distributions.CategoricalDistribution):
        return Choice(range(len(distribution.choices)))
    if not isinstance(
        distribution, distributions.FloatDistribution | distributions.IntDistribution
    ):
        raise InputError(f"search_space takes Optuna's distributions, not {distribution!r}.")
    kind: Any = Integer if isinstance(distribution, distributions.IntDistribution) else Real
    return kind(distribution.low, distribution.high, log=distribution.log, step=distribution.step)


def _values(trial: FrozenTrial, shared: Distributions) -> list[float] | None:
    """A trial's point, or None if it does not lie in this space.

    One that has not yet asked for all its parameters will get those that it claimed.
    """
    claimed = trial.system_attrs.get(CLAIM, {})
    values = []
    for name, distribution in shared.items():
        if name in trial.params and trial.distributions[name] == distribution:
            values.append(distribution.to_internal_repr(trial.params[name]))
        elif name in claimed and name not in trial.params:
            values.append(claimed[name])
        else:
            return None
        size = len(getattr(distribution, "choices", ()))
        if (
            not getattr(distribution, "low", 0)
            <= values[-1]
            <= getattr(distribution, "high", size - 1)
        ):
            return None
    return values
