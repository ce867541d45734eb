"""What trying a point is worth, averaged over scenarios."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, logsumexp, ndtr
from jax.scipy.stats import norm

from priorly.models import Array, compiled, gaussian, pad_rows, row_blocks, to_numpy

from .space import Space
from .surrogate import Scenario

ACQUISITIONS = {
    "ei": "expected improvement",
    "pi": "probability of improvement",
    "cb": "confidence bound",
}
BOUND_IN_SDS = 2.0
# Once the safe region is well known it promises next to nothing, so weighting by the chance of
# success would still lead back into failure. Below even odds the weight falls by this power too.
CAUTION = 50
POINTS_PER_CALL = 128


def log_expected_improvement(gain: Array, sd: Array) -> Array:
    """log E[max(X, 0)] for X ~ N(gain, sd²), which is log(sd · (φ(z) + z Φ(z))) at z = gain / sd.

    Far below zero that underflows, and its asymptotic series takes over.
    """
    z = gain / sd
    near, far = jnp.maximum(z, -20.0), jnp.minimum(z, -20.0)
    direct = jnp.log(norm.pdf(near) + near * ndtr(near))
    series = jnp.polyval(jnp.array([945.0, -105.0, 15.0, -3.0, 1.0, 0.0]), far**-2)
    return jnp.log(sd) + jnp.where(z > -20, direct, norm.logpdf(far) + jnp.log(series))


class Beliefs(NamedTuple):
    """Stacked scenarios for the loss, each with its incumbent, and for failure if any occurred."""

    losses: Scenario
    incumbents: Array
    failures: Scenario | None


def _log_mean(logs: Array) -> Array:
    return logsumexp(logs, axis=0) - jnp.log(len(logs))


def _log_success_weight(failures: Scenario, features: Array) -> Array:
    """From the chance that a new label would be nearer to success than to failure."""

    def one(scenario: Scenario) -> Array:
        mean, variance = scenario.predict(features)
        process = scenario.process
        halfway = process.transform(jnp.array([0.0, 1.0])).mean()
        return log_ndtr((halfway - mean) / jnp.sqrt(variance + process.noise_variance))

    log_chance = _log_mean(jax.lax.map(one, failures))
    return log_chance + CAUTION * jnp.minimum(log_chance - jnp.log(0.5), 0.0)


def _worth(kind: str, beliefs: Beliefs, features: Array) -> Array:
    """The log of the mean improvement, or of its mean probability; or the mean confidence bound.

    The bound is the optimistic gain over the worst loss, which is 0 on the transformed scale. So
    under all three a failure is worth nothing, and a doubt of success is a factor.
    """
    mean, variance = jax.lax.map(lambda scenario: scenario.predict(features), beliefs.losses)
    floor = gaussian.JITTER * beliefs.losses.process.kernel.amplitude[:, None] ** 2
    gain, sd = beliefs.incumbents[:, None] - mean, jnp.sqrt(variance + floor)
    log_success = (
        0.0 if beliefs.failures is None else _log_success_weight(beliefs.failures, features)
    )
    if kind == "cb":
        return (BOUND_IN_SDS * sd - mean).mean(axis=0) * jnp.exp(log_success)
    logs = log_expected_improvement(gain, sd) if kind == "ei" else log_ndtr(gain / sd)
    return _log_mean(logs) + log_success


_values = compiled(_worth, static=(0,))


@functools.partial(compiled, static=(0,))
def _values_and_slopes(kind: str, beliefs: Beliefs, features: Array) -> tuple[Array, Array]:
    values, pull_back = jax.vjp(functools.partial(_worth, kind, beliefs), features)
    return values, pull_back(jnp.ones_like(values))[0]


@dataclass(frozen=True)
class Acquisition:
    """A function of points in the unit cube, to be maximised."""

    kind: str
    beliefs: Beliefs
    space: Space

    def __call__(self, points: np.ndarray) -> np.ndarray:
        features = self.space.features(points)
        values = [
            _values(self.kind, self.beliefs, pad_rows(features[block], POINTS_PER_CALL))
            for block in row_blocks(len(points), POINTS_PER_CALL)
        ]
        return np.concatenate(values)[: len(points)]

    def with_gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = self.space.features(points)
        values, slopes = to_numpy(_values_and_slopes(self.kind, self.beliefs, features))
        gradient = np.zeros_like(points)
        gradient[:, self.space.numeric] = slopes[:, : self.space.numeric.sum()]
        return values, gradient
