"""A cheap stand-in for a costly log density. It only steers proposals, so it adds no bias."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, special

from priorly.models import Array, map_rows, pad_rows

from .mixture import DEGREES_OF_FREEDOM, Mixture

# How far the emulator may move a proposal's log density, in case it is wrong.
_LEAST, _MOST = -2.0, 3.0


def training_size(dimension: int) -> int:
    return 512 if dimension <= 7 else 1024


def _kernel(a: Array, b: Array) -> Array:
    squared = (a * a).sum(axis=-1)[..., None] + (b * b).sum(axis=-1) - 2 * a @ b.T
    return 1 / (1 + squared / (16 * b.shape[1]))


def _bell(white: Array) -> Array:
    log1p = white.__array_namespace__().log1p
    power = (DEGREES_OF_FREEDOM + white.shape[-1]) / 2
    return -power * log1p((white * white).sum(axis=-1) / DEGREES_OF_FREEDOM)


class Emulator(NamedTuple):
    """A bell shape plus kernel regression, in coordinates that whiten the posterior."""

    centre: Array
    whitening: Array
    points: Array
    coefficients: Array
    reach: Array  # the squared radius of the training points
    level: Array = 0.0  # what it typically exceeds the mixture's log density by
    trust: Array = 0.0

    @classmethod
    def idle(cls, dimension: int) -> "Emulator":
        """One that changes nothing, with the shapes of one that is trained."""
        size, zero = training_size(dimension), np.float64(0)
        points = np.zeros((size, dimension))
        return cls(points[0], np.eye(dimension), points, np.zeros(size), zero, zero, zero)

    @classmethod
    def trained(
        cls, probes: np.ndarray, heights: np.ndarray, draws: np.ndarray, mixture: Mixture
    ) -> "Emulator":
        """On the log densities `heights` at `probes`. It is idle unless it beats `mixture`."""
        dimension = draws.shape[1]
        size, idle = training_size(dimension), cls.idle(dimension)
        high = np.flatnonzero(heights > np.nanmax(heights) - dimension - 12)
        if len(high) < 20 * dimension:
            return idle
        excess = heights[high] - mixture.log_densities(probes[high])
        # Half are where the mixture falls shortest, which is where chains stick.
        ranked = np.argsort(-excess)
        kept = np.append(ranked[: size // 2], np.sort(ranked[size // 2 :])[::-1][: size // 2])
        probes, heights, excess = probes[high[kept]], heights[high[kept]], excess[kept]
        centre, covariance = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
        whitening = np.linalg.inv(
            np.linalg.cholesky(covariance + 1e-12 * np.diag(covariance.diagonal() + 1e-290))
        )
        white = (probes - centre) @ whitening.T
        residual = heights - _bell(white)
        factor = linalg.cholesky(_kernel(white, white) + 1e-6 * np.eye(len(white)), lower=True)
        coefficients = linalg.cho_solve((factor, True), residual - residual.mean())
        held_out_errors = coefficients / (linalg.lapack.dtrtri(factor, lower=1)[0] ** 2).sum(axis=0)
        typical = heights > heights.max() - dimension - 2
        if not held_out_errors[typical].std() < 0.8 * excess[typical].std():
            return idle
        points, coefficients = pad_rows(white, size), pad_rows(coefficients, size)
        reach, one = (white**2).sum(axis=1).max(), np.float64(1)
        return cls(centre, whitening, points, coefficients, reach, np.float64(0), one)

    def log_density(self, position: Array) -> Array:
        """Up to a constant, and minus infinity beyond the training points."""
        white = self.whitening @ (position - self.centre)
        value = _bell(white) + _kernel(white, self.points) @ self.coefficients
        return jnp.where(white @ white <= self.reach, value, -jnp.inf)

    def log_weights(self, positions: Array, log_proposals: Array) -> Array:
        """Bounded importance weights for draws from a mixture, given its log density at them."""
        excess = jax.vmap(self.log_density)(positions) - log_proposals - self.level
        return self.trust * jnp.clip(excess, _LEAST, _MOST)

    def _excess(
        self, mixture: Mixture, rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        positions = mixture.sample(rng, count)
        return positions, map_rows(Emulator.log_density, self, positions) - mixture.log_densities(
            positions
        )

    def levelled(self, mixture: Mixture, rng: np.random.Generator) -> "Emulator":
        return self._replace(
            level=np.quantile(np.maximum(self._excess(mixture, rng, 1000)[1], -1e300), 0.6)
        )

    def resample(self, mixture: Mixture, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Rough draws from the emulated density, and how many independent ones they are worth."""
        positions, excess = self._excess(mixture, rng, 8000)
        weights = np.minimum(special.softmax(excess), 0.005)
        weights /= weights.sum()
        chosen = np.searchsorted(np.cumsum(weights), (np.arange(2000) + 0.5) / 2000)
        return positions[chosen], 1 / (weights @ weights)
