"""The one core: from the trials so far to the next points."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.models import InputError, numerics, pad_rows

from . import hyperparameters
from .acquisition import ACQUISITIONS, Acquisition, Beliefs
from .history import History
from .parameters import is_whole
from .search import ranked_points
from .surrogate import Hyperparameters, Observations, as_observed, imagine, observed_first

ESTIMATES = ("sampled", "map", "ml")
# Each draw imagines one outcome of the pending trials, so with any of those it takes more.
FEW_DRAWS, MANY_DRAWS = 8, 32


class Chain(NamedTuple):
    """Where the samplers stopped. Handing it back skips their warm-up."""

    losses: tuple[float, ...] | None = None
    failures: tuple[float, ...] | None = None


def require_count(name: str, value: object, least: int) -> int:
    if not is_whole(value) or value < least:  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Settings:
    acquisition: str = "ei"
    hyperparameters: str = "sampled"
    noisy: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, allowed in [("acquisition", ACQUISITIONS), ("hyperparameters", ESTIMATES)]:
            if getattr(self, name) not in allowed:
                raise InputError(
                    f"{name} must be one of {list(allowed)}, not {getattr(self, name)!r}."
                )
        object.__setattr__(self, "seed", require_count("seed", self.seed, 0))

    def positions(
        self,
        data: Observations,
        start: tuple[float, ...] | None,
        count: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """`count` rows of hyperparameters. An estimate is repeated, for imagined outcomes."""
        if start is not None and len(start) != len(data.prior_mean):
            raise InputError("That chain comes from a space with another number of parameters.")
        position = None if start is None else np.array(start)
        if self.hyperparameters == "sampled":
            return hyperparameters.sampled(data, position, count, rng)
        estimate = hyperparameters.estimated(data, position, self.hyperparameters == "ml")
        return np.tile(estimate, (count, 1))


@dataclass(frozen=True)
class Posterior:
    """Draws of the hyperparameters. They stay valid when pending trials are added."""

    settings: Settings
    losses: np.ndarray
    failures: np.ndarray | None

    @classmethod
    def given(
        cls,
        history: History,
        settings: Settings,
        chain: Chain,
        count: int,
        rng: np.random.Generator,
    ) -> "Posterior":
        data = Observations.of_losses(history, settings.noisy)
        losses = settings.positions(data, chain.losses, count, rng)
        if not history.failed.any():
            return cls(settings, losses, None)
        data = Observations.of_failures(history)
        return cls(settings, losses, settings.positions(data, chain.failures, count, rng))

    @property
    def chain(self) -> Chain:
        draws = (self.losses, self.failures)
        return Chain(*(None if each is None else tuple(each[-1].tolist()) for each in draws))

    def acquisition(self, history: History, rng: np.random.Generator) -> Acquisition:
        """A failed trial takes the outcome that was expected of it, which ends its appeal as an
        unknown without bending the fit. The model of failure then keeps the search away."""
        data = Observations.of_losses(history, self.settings.noisy)
        size = len(data.targets)
        pending, eligible = (
            pad_rows(observed_first(rows, history.finished), size)
            for rows in (history.pending, history.eligible)
        )
        # Opposite pairs halve the error of so few imagined outcomes.
        normals = rng.normal(size=(len(self.losses) // 2, size)) * pending
        known = pad_rows(np.ones(len(history)), size)
        losses = imagine(data, known, self.losses, np.vstack([normals, -normals]))
        incumbents = np.asarray(losses.fitted).min(axis=1, where=eligible > 0, initial=0.0)
        failures = None
        if self.failures is not None:
            failures = as_observed(Observations.of_failures(history), self.failures)
        beliefs = Beliefs(losses, incumbents, failures)
        return Acquisition(self.settings.acquisition, beliefs, history.space)


@numerics()
def propose(
    history: History, settings: Settings, count: int = 1, chain: Chain | None = None
) -> tuple[np.ndarray, Chain]:
    """The next `count` points, or fewer if the space is exhausted, and the chain to hand back.

    Each point joins the pending trials before the next is chosen.
    """
    chain = chain or Chain()
    first = len(history)
    rng = np.random.default_rng([settings.seed, first])
    posterior = None
    if history.supports_model:
        few = count == 1 and not history.pending.any()
        posterior = Posterior.given(history, settings, chain, FEW_DRAWS if few else MANY_DRAWS, rng)
        chain = posterior.chain
    for _ in range(count):
        if posterior is None:
            point = _filling_point(history, settings)
        else:
            point = _promising_point(history, posterior, rng)
        if point is None:
            break
        history = history.plus(point)
    return history.points[first:], chain


def _first_new(
    points: Iterable[np.ndarray], history: History, among: np.ndarray | slice = slice(None)
) -> np.ndarray | None:
    return next((point for point in points if history.is_new(point[None], among)[0]), None)


def _filling_point(history: History, settings: Settings) -> np.ndarray | None:
    point = _first_new(history.space.filling(len(history), settings.seed), history)
    if point is None and settings.noisy:
        return _first_new(
            history.space.filling(len(history), settings.seed), history, history.failed
        )
    return point


def _promising_point(
    history: History, posterior: Posterior, rng: np.random.Generator
) -> np.ndarray | None:
    acquisition = posterior.acquisition(history, rng)
    fitted = np.asarray(acquisition.beliefs.losses.fitted)[:, : history.finished.sum()].mean(axis=0)
    fitted[~history.eligible[history.finished]] = np.inf
    best = history.points[history.finished][fitted.argmin()]
    lengthscale = np.exp(Hyperparameters.at(posterior.losses).log_lengthscale.mean(axis=0))
    points = ranked_points(acquisition, history.points, best, lengthscale, rng)
    return _first_new(points, history, history.failed if posterior.settings.noisy else slice(None))
