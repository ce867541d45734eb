"""A GP's evidence on many points, with its covariance built a tile at a time.

Each tile stays in the processor's cache, and half of them are never needed. From a thousand
points on, that leaves the factorisation as most of the cost.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from .. import gaussian
from ..kernels import Kernel
from ..runtime import Array

MIN_TILED_POINTS = 768


class Points(NamedTuple):
    """Padded to a compiled size. Their noise has a multiple of the covariance `shape`, if any."""

    X: Array
    real: Array
    shape: Array = None

    @property
    def corners(self) -> tuple[np.ndarray, int]:
        """Where each tile on or above the diagonal starts, and their side."""
        count = 8 if len(self.X) < 1024 else 16
        side = len(self.X) // count
        return np.column_stack(np.triu_indices(count)) * side, side

    def tile(self, kernel: Kernel, multiple: Array, corner: Array, side: int) -> Array:
        (a, own), (b, other) = (
            [jax.lax.dynamic_slice_in_dim(each, start, side) for each in (self.X, self.real)]
            for start in corner
        )
        tile = kernel.covariance(a, b) * own[:, None] * other
        if self.shape is None:
            return tile
        return tile + multiple * jax.lax.dynamic_slice(self.shape, corner, (side, side))

    def factor(self, kernel: Kernel, multiple: Array, diagonal: Array, residual: Array) -> Array:
        """The covariance's Cholesky factor. A last row holds the residual, which it whitens."""
        (corners, side), size = self.corners, len(self.X)

        def place(matrix: Array, corner: Array) -> tuple[Array, None]:
            own = jax.lax.dynamic_slice_in_dim(diagonal, corner[0], side) * (corner[0] == corner[1])
            tile = self.tile(kernel, multiple, corner, side) + jnp.eye(side) * own
            return jax.lax.dynamic_update_slice(matrix, tile, corner), None

        last = jnp.append(residual * self.real, 1e300)
        bordered = jnp.pad(last[:, None], [(0, 0), (size, 0)])
        return gaussian.cholesky(jax.lax.scan(place, bordered, corners)[0])

    def log_density(self, factor: Array) -> Array:
        white, log_root = factor[-1, :-1], jnp.log(jnp.diagonal(factor)[:-1]).sum()
        return -(white @ white + self.real.sum() * np.log(2 * np.pi)) / 2 - log_root


@jax.custom_jvp
def _log_density(
    points: Points, kernel: Kernel, multiple: Array, diagonal: Array, residual: Array
) -> Array:
    return points.log_density(points.factor(kernel, multiple, diagonal, residual))


@_log_density.defjvp
def _log_density_jvp(primals: tuple, tangents: tuple) -> tuple:
    points, kernel, multiple, *_ = primals
    factor, (corners, side) = points.factor(*primals[1:]), points.corners
    inverse = gaussian.inverse(factor[:-1, :-1])
    alpha = solve_triangular(factor[:-1, :-1], factor[-1, :-1], lower=True, trans=1)

    def slopes(corner: Array) -> tuple[Kernel, Array]:
        a, b = (jax.lax.dynamic_slice_in_dim(alpha, start, side) for start in corner)
        weights = jnp.outer(a, b) - jax.lax.dynamic_slice(inverse, corner, (side, side))
        weights *= jnp.where(corner[0] == corner[1], 0.5, 1.0)
        return jax.vjp(lambda *own: points.tile(*own, corner, side), kernel, multiple)[1](weights)

    gradient = (
        jax.tree.map(lambda each: each.sum(axis=0), jax.lax.map(slopes, corners)),
        (alpha**2 - jnp.diagonal(inverse)) / 2,
        -alpha * points.real,
    )
    pairs = zip(jax.tree.leaves(gradient), jax.tree.leaves(tangents[1:]), strict=True)
    change = sum(jnp.sum(slope * tangent) for slope, tangent in pairs)
    return points.log_density(factor), change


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
