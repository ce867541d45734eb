"""The GP behind every proposal: a Matérn 5/2 on warped losses, in the unit cube."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Normal

from priorly.models import Array, compiled, gaussian, kernels, pad_rows, row_blocks

from .history import History
from .warp import Warp

# Compiled code takes this many draws at a time, so that any multiple reuses it.
DRAWS_PER_CALL = 8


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
        return np.r_[np.broadcast_to(self.log_lengthscale, parameters), self[1:]]


PRIOR_MEAN = Hyperparameters(-0.7, -0.2, -5.0, 0.0, 0.5)
PRIOR_SD = Hyperparameters(1.0, 0.5, 3.0, 2.0, 0.75)
NOISY_MEAN = PRIOR_MEAN._replace(log_noise_ratio=-1.5)
NOISY_SD = PRIOR_SD._replace(log_noise_ratio=1.5)
# Left free, the lengthscale would shrink to fit a sharp boundary, and forget what lies beyond it.
FAILURE_MEAN = PRIOR_MEAN._replace(log_lengthscale=-0.3, log_noise_ratio=-1.0)
FAILURE_SD = PRIOR_SD._replace(log_lengthscale=0.3, log_noise_ratio=0.5)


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

    @classmethod
    def of_losses(cls, history: History, noisy: bool = False) -> "Observations":
        """The mean is the worst loss, which keeps the search from chasing empty corners."""
        least, spread = loss_scale(history)
        targets = (history.losses[history.finished] - least) / spread
        worst = np.arange(len(targets)) == targets.argmax()
        priors = (NOISY_MEAN, NOISY_SD) if noisy else (PRIOR_MEAN, PRIOR_SD)
        return cls._of(history, history.finished, targets, worst, _slope_weights(targets), priors)

    @classmethod
    def of_failures(cls, history: History) -> "Observations":
        """1 for a failure and 0 for a success. Two values look alike under every warp."""
        targets = history.failed[~history.pending]
        average = np.full(len(targets), 1 / len(targets))
        priors = FAILURE_MEAN, FAILURE_SD
        return cls._of(history, ~history.pending, targets, average, 0 * average, priors)

    @classmethod
    def _of(
        cls,
        history: History,
        observed: np.ndarray,
        targets: np.ndarray,
        mean_weights: np.ndarray,
        jacobian_weights: np.ndarray,
        priors: tuple[Hyperparameters, Hyperparameters],
    ) -> "Observations":
        space, size = history.space, compiled_size(len(history))
        points = observed_first(history.points, observed)
        columns = (targets, np.ones(len(targets)), mean_weights, jacobian_weights)
        return cls(
            pad_rows(space.features(points), size),
            space.owners,
            *(pad_rows(column, size) for column in columns),
            *(prior.position(len(space)) for prior in priors),
        )


def _slope_weights(targets: np.ndarray) -> np.ndarray:
    """How often the warp's slope at each target counts in the Jacobian.

    Tied values count once. The least counts at its neighbour: it lies at 0 by construction, where
    a warp could gain without limit by being steep, and so would mistake luck for signal.
    """
    _, first = np.unique(targets, return_index=True)
    return np.bincount(np.r_[first[1], first[1:]], minlength=len(targets))


def observed_first(rows: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[observed], rows[~observed]])


def loss_scale(history: History) -> tuple[float, float]:
    """The least loss, and a typical excess over it that outliers cannot inflate."""
    losses = history.losses[history.finished]
    excess = losses - losses.min()
    return losses.min(), np.median(excess[excess > 0])


class Process(NamedTuple):
    """The GP at one value of the hyperparameters. It models (warp(target) - centre) / spread."""

    kernel: kernels.Matern
    noise_variance: Array
    warp: Warp
    centre: Array
    spread: Array

    @classmethod
    def at(cls, values: Hyperparameters, data: Observations) -> "Process":
        warp = Warp(jnp.exp(values.log_offset), values.power, data.targets.max())
        warped = warp(data.targets)
        shares = data.observed / data.observed.sum()
        spread = jnp.sqrt(shares @ (warped - shares @ warped) ** 2)
        lengthscale = jnp.exp(values.log_lengthscale)[data.owners]
        kernel = kernels.Matern(lengthscale=lengthscale, amplitude=jnp.exp(values.log_amplitude))
        noise_variance = jnp.exp(2 * (values.log_amplitude + values.log_noise_ratio))
        return cls(kernel, noise_variance, warp, data.mean_weights @ warped, spread)

    def transform(self, targets: Array) -> Array:
        return (self.warp(targets) - self.centre) / self.spread

    def untransform(self, values: Array) -> Array:
        return self.warp.inverse(values * self.spread + self.centre)


def model(data: Observations) -> None:
    """The NumPyro model of the surrogate, with the function integrated out."""
    means, sds = Hyperparameters.at(data.prior_mean), Hyperparameters.at(data.prior_sd)
    sites = zip(Hyperparameters._fields, means, sds, strict=True)
    values = (numpyro.sample(name, Normal(mean, sd)) for name, mean, sd in sites)
    process = Process.at(Hyperparameters(*values), data)
    signal = process.kernel.covariance(data.features, data.features)
    covariance = gaussian.with_noise(signal, process.noise_variance, data.observed)
    residual = process.transform(data.targets)
    numpyro.factor("targets", gaussian.log_density(covariance, residual, data.observed))
    log_slopes = process.warp.log_slope(data.targets) - jnp.log(process.spread)
    numpyro.factor("warp", data.jacobian_weights @ log_slopes)


class Scenario(NamedTuple):
    """One draw of the hyperparameters, and one imagined outcome of each unobserved trial."""

    process: Process
    features: Array
    posterior: gaussian.Conditioned
    fitted: Array  # the posterior mean at each row

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The function's mean and variance, on the transformed scale."""
        kernel = self.process.kernel
        cross = kernel.covariance(self.features, features)
        variance = self.posterior.variance(cross, kernel.amplitude**2)
        return self.posterior.mean(cross), variance


def imagine(data: Observations, known: Array, positions: Array, normals: Array) -> Scenario:
    """A scenario for each row of `positions` and of `normals`, stacked.

    Rows that are `known` but not observed get outcomes from the joint predictive distribution.
    They follow the observed rows, so that is a matter of filling in their whitened residuals.
    """
    blocks = [
        _imagine(data, known, positions[block], normals[block])
        for block in row_blocks(len(positions), DRAWS_PER_CALL)
    ]
    if len(blocks) == 1:
        return blocks[0]
    return jax.device_put(jax.tree.map(lambda *leaves: np.concatenate(leaves), *blocks))


def as_observed(data: Observations, positions: np.ndarray) -> Scenario:
    """Scenarios in which nothing is imagined."""
    return imagine(data, data.observed, positions, np.zeros((len(positions), len(data.targets))))


@compiled
def _imagine(data: Observations, known: Array, positions: Array, normals: Array) -> Scenario:
    def scenario(draw: tuple[Array, Array]) -> Scenario:
        position, normal = draw
        process = Process.at(Hyperparameters.at(position), data)
        signal = process.kernel.covariance(data.features, data.features)
        factor = gaussian.cholesky(gaussian.with_noise(signal, process.noise_variance, known))
        white = gaussian.whiten(factor, process.transform(data.targets) * data.observed)
        residual = factor @ jnp.where(data.observed > 0, white, normal * known)
        posterior = gaussian.Conditioned(factor, gaussian.solve(factor, residual), known)
        return Scenario(process, data.features, posterior, posterior.mean(signal))

    return jax.lax.map(scenario, (positions, normals))
