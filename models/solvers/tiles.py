"""A GP's evidence on many points, with its covariance built and factorised a tile at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import gaussian
from ..kernels import Kernel
from ..runtime import Array
from .tiled_cholesky import Inverse, Triangle, factorize

MIN_TILED_POINTS = 576
_MAX_SIDE = 128


class Points(NamedTuple):
    """Padded to a compiled size. Their noise has a multiple of the covariance `shape`, if any."""

    X: Array
    real: Array
    shape: Array = None

    @property
    def grid(self) -> tuple[int, int]:
        """The number of tiles along an edge, and their side."""
        size = len(self.X)
        side = max(each for each in range(1, _MAX_SIDE + 1) if size % each == 0)
        return size // side, side

    def part(self, by_point: Array, index: Array) -> Array:
        side = self.grid[1]
        return jax.lax.dynamic_slice_in_dim(by_point, index * side, side)

    def tile(self, kernel: Kernel, multiple: Array, i: Array, j: Array) -> Array:
        side = self.grid[1]
        (a, own), (b, other) = ((self.part(self.X, k), self.part(self.real, k)) for k in (i, j))
        tile = kernel.covariance(a, b) * own[:, None] * other
        if self.shape is None:
            return tile
        corner = (i * side, j * side)
        return tile + multiple * jax.lax.dynamic_slice(self.shape, corner, (side, side))

    def factorized(
        self, kernel: Kernel, multiple: Array, diagonal: Array, residual: Array
    ) -> tuple[Array, Triangle, Array]:
        """The log density, the covariance's Cholesky factor, and the whitened residual."""

        def noisy(i: Array, j: Array) -> Array:
            own = self.part(diagonal, i) * (i == j)
            return self.tile(kernel, multiple, i, j) + jnp.eye(len(own)) * own

        factor, white, log_root = factorize(
            noisy, jnp.asarray(residual * self.real).reshape(self.grid)
        )
        squares = jnp.vdot(white, white)
        return -(squares + self.real.sum() * np.log(2 * np.pi)) / 2 - log_root, factor, white


@jax.custom_jvp
def _log_density(
    points: Points, kernel: Kernel, multiple: Array, diagonal: Array, residual: Array
) -> Array:
    return points.factorized(kernel, multiple, diagonal, residual)[0]


@_log_density.defjvp
def _log_density_jvp(primals: tuple, tangents: tuple) -> tuple:
    points, kernel, multiple, *_ = primals
    (value, factor, white), count = points.factorized(*primals[1:]), points.grid[0]
    inverse = Inverse.of(factor, count)
    alpha = inverse.solution(white)

    def slopes(place: Array) -> tuple[tuple[Kernel, Array], Array]:
        i, j = place
        weights = jnp.outer(alpha[i], alpha[j]) - inverse.tile(i, j, count)
        weights *= jnp.where(i == j, 0.5, 1.0)
        pull_back = jax.vjp(lambda *own: points.tile(*own, i, j), kernel, multiple)[1]
        return pull_back(weights), jnp.diagonal(weights)

    rows, columns = np.tril_indices(count)
    by_tile, diagonals = jax.lax.map(slopes, np.column_stack([rows, columns]))
    gradient = (
        jax.tree.map(lambda each: each.sum(axis=0), by_tile),
        diagonals[rows == columns].ravel(),
        -alpha.ravel() * points.real,
    )
    pairs = zip(jax.tree.leaves(gradient), jax.tree.leaves(tangents[1:]), strict=True)
    return value, sum(jnp.sum(slope * tangent) for slope, tangent in pairs)


def log_density(
    points: Points, kernel: Kernel, residual: Array, variance: Array, multiple: Array = 0.0
) -> Array:
    """As `gaussian.log_density`, with noise of this `variance` and `multiple` of the points' shape.

    It has no gradient in the points.
    """
    if len(points.X) < MIN_TILED_POINTS:
        covariance = kernel.covariance(points.X, points.X)
        covariance = gaussian.with_noise(covariance, variance, points.real)
        covariance += 0.0 if points.shape is None else multiple * points.shape
        return gaussian.log_density(covariance, residual, points.real)
    noise = jnp.maximum(variance, gaussian.JITTER * kernel.variance(points.X))
    kernel, multiple = jax.tree.map(lambda each: jnp.asarray(each, float), (kernel, multiple))
    return _log_density(points, kernel, multiple, jnp.where(points.real > 0, noise, 1.0), residual)
