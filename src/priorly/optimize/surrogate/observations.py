"""One outcome of the trials, scaled and padded for the GP, with the priors that suit it."""

from typing import NamedTuple

import numpy as np

from priorly.models import Array, pad_rows

from ..history import FAILURE, History

# Hyperparameters are learned from at most this many trials. Predictions use them all.
MOST_LEARNING_ROWS = 512
# A few values this many times further from the best than all others are a penalty, not a reading.
PENALTY_RATIO = 1e4


class Hyperparameters(NamedTuple):
    """Each has a normal prior. A position is their concatenation, in this order."""

    log_lengthscale: Array
    log_amplitude: Array
    log_noise_ratio: Array
    log_offset: Array
    power: Array

    @classmethod
    def at(cls, position: Array) -> "Hyperparameters":
        return cls(position[..., :-4], *(position[..., index] for index in range(-4, 0)))

    def position(self, parameters: int) -> np.ndarray:
        return np.concatenate([np.broadcast_to(self.log_lengthscale, parameters), self[1:]])


class Prior(NamedTuple):
    """Each hyperparameter's mean and sd, and how far the GP's mean is from average to worst."""

    mean: Hyperparameters
    sd: Hyperparameters
    pessimism: float = 0.0


# A mean at the worst value keeps the search from chasing empty corners.
LONE = Prior(
    Hyperparameters(-0.7, -0.2, -5.0, 0.0, 0.5), Hyperparameters(1.0, 0.5, 3.0, 2.0, 0.75), 1.0
)
# Limits and fronts need a model of the whole region, and not only of its best part.
JOINT = Prior(
    Hyperparameters(0.3, 0.5, -5.0, 0.0, 0.5), Hyperparameters(1.0, 0.9, 3.0, 2.0, 0.75), 1.0
)
# Among options, short lengthscales and a pessimistic mean would settle on the first good one.
COARSE = Prior(
    Hyperparameters(0.5, 0.9, -3.5, 0.0, 1.0), Hyperparameters(0.5, 0.5, 1.5, 2.0, 0.4), 0.0
)
# A number that has few levels mostly has a trend across them.
FEW_LEVELS_LOG_LENGTHSCALE = 1.3
# Left free, the lengthscale would shrink to fit a sharp boundary, and forget what lies beyond it.
FAILING = Prior(
    LONE.mean._replace(log_lengthscale=-0.3, log_noise_ratio=-1.0),
    LONE.sd._replace(log_lengthscale=0.3, log_noise_ratio=0.5),
)
NOISY_MEAN, NOISY_SD = -1.5, 1.5


def _prior(history: History, outcome: str, noisy: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Each lengthscale follows its parameter's kind, and the rest the share of coarse ones."""
    goal, coarse = history.goal, history.space.coarse
    if outcome == FAILURE:
        return FAILING.mean.position(len(coarse)), FAILING.sd.position(len(coarse)), 0.0
    objective = goal.objective(outcome)
    lone = objective is not None and objective.target is None and len(goal.objectives) == 1
    fine, share = LONE if lone else JOINT, coarse.mean()
    weights = np.concatenate([coarse, np.full(4, share)])
    mean, sd = (
        (1 - weights) * first.position(len(coarse)) + weights * second.position(len(coarse))
        for first, second in [(fine.mean, COARSE.mean), (fine.sd, COARSE.sd)]
    )
    mean[:-4][coarse & history.space.numeric] = FEW_LEVELS_LOG_LENGTHSCALE
    if noisy:
        mean[-3], sd[-3] = NOISY_MEAN, NOISY_SD
    pessimism = (1 - share) * fine.pessimism + share * COARSE.pessimism
    return mean, sd, pessimism if goal.has_one_bad_side(outcome) else 0.0


def compiled_size(rows: int) -> int:
    """32, 64, 96, 128, 192, 256, ...: a run passes through all of them, so they are few."""
    step = max(32, 2 ** (rows.bit_length() - 2))
    return -(-rows // step) * step


class Observations(NamedTuple):
    """Padded rows, with the observed ones first. `targets` start at 0 and have a median near 1."""

    features: Array
    owners: Array
    targets: Array
    observed: Array
    mean_weights: Array  # the GP's mean is this average of the warped targets
    jacobian_weights: Array
    prior_mean: Array
    prior_sd: Array


class Measured(NamedTuple):
    """An outcome's observations, the trial behind each row, and the map from values to targets."""

    data: Observations
    trials: np.ndarray
    origin: float
    unit: float  # negative if high values are good

    @classmethod
    def of(cls, history: History, outcome: str, noisy: bool = False) -> "Measured":
        values, sign = history.outcome(outcome), history.goal.sign(outcome)
        observed = np.flatnonzero(~np.isnan(values))
        if len(observed) > MOST_LEARNING_ROWS:
            observed = np.random.default_rng(0).permutation(observed)
        losses = (sign * values[observed]).clip(-1e306, 1e306)
        excess = losses - losses.min()
        limit = history.goal.limit(outcome)
        bounds = sign * np.array([limit.at_least, limit.at_most] if limit else []) - losses.min()
        excess = excess.clip(max=_ceiling(excess, bounds[np.isfinite(bounds)]))
        unit = np.median(np.unique(excess)[1:])
        targets = excess / unit

        mean, sd, pessimism = _prior(history, outcome, noisy)
        mean_weights = np.full(len(targets), (1 - pessimism) / len(targets))
        mean_weights[targets.argmax()] += pessimism
        trials = np.concatenate([observed, np.flatnonzero(np.isnan(values))])
        columns = (targets, np.ones(len(targets)), mean_weights, _slope_weights(targets))
        size = compiled_size(len(history))
        data = (
            pad_rows(history.space.features(history.points[trials]), size),
            history.space.owners,
            *(pad_rows(column, size) for column in columns),
        )
        return cls(Observations._make((*data, mean, sd)), trials, sign * losses.min(), sign * unit)

    def to_targets(self, values: Array) -> np.ndarray:
        return (np.asarray(values) - self.origin) / self.unit

    def to_values(self, targets: Array) -> np.ndarray:
        return self.origin + self.unit * np.asarray(targets)

    def rows(self, by_trial: np.ndarray) -> np.ndarray:
        """Something known of each trial, in the order and size of the data."""
        return pad_rows(by_trial[self.trials], len(self.data.targets))

    def by_trial(self, rows: Array) -> np.ndarray:
        """The reverse of `rows`, along the last axis."""
        return np.asarray(rows)[..., self.trials.argsort()]


def _ceiling(excess: np.ndarray, bounds: np.ndarray) -> float:
    """Where to put penalties such as 1e300, which would leave the other values looking equal.

    They stay the worst, and beyond any of the `bounds` that they break.
    """
    distinct = np.unique(excess)[1:]
    last = distinct[-1 - max(1, len(distinct) // 4) :]
    gaps = np.flatnonzero(last[1:] / PENALTY_RATIO > last[:-1])
    if len(gaps):
        return 2 * bounds.max(initial=last[gaps[0]])
    # A warp's powers of the targets must not overflow.
    return 1e30 * min(np.median(distinct), 1e277)


def _slope_weights(targets: np.ndarray) -> np.ndarray:
    """How often the warp's slope at each target counts in the Jacobian.

    Tied values count once. The least counts at its neighbour: it lies at 0 by construction, where
    a warp could gain without limit by being steep, and so would mistake luck for signal. Two
    values look alike under every warp, and say nothing about it.
    """
    _, first = np.unique(targets, return_index=True)
    return np.bincount(np.r_[first[1], first[1:]], minlength=len(targets)) * (len(first) > 2)
