"""Dense Gaussian algebra, on rows that may be padded to a compiled size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from .runtime import Array

# The least noise variance, as a share of the prior variance, at which Cholesky stays reliable.
JITTER = 1e-10
# The share of its prior variance that a latent function has as white noise, so that it factorises.
LATENT_JITTER = 1e-8
# From JAX 0.12 at least, a loop without LAPACK calls becomes one kernel: faster at these sizes.
_MAX_INLINED = 12


def with_noise(covariance: Array, variance: Array, real: Array) -> Array:
    """K + diag(variance), with the identity on the padding, where `real` is 0.

    A variance under `JITTER` times the prior's is raised to that.
    """
    noise = jnp.maximum(variance, JITTER * jnp.diagonal(covariance))
    diagonal = jnp.where(real > 0, noise, 1.0)
    return covariance * real[:, None] * real + jnp.eye(len(real)) * diagonal


def with_jitter(covariance: Array, real: Array) -> Array:
    """A latent function's covariance. A dot product has no variance at the origin, so the jitter
    follows the average."""
    jitter = LATENT_JITTER * (jnp.diagonal(covariance) @ real) / real.sum()
    return with_noise(covariance, jitter, real)


def noise_log_density(squares: Array, rows: Array, sigma: Array) -> Array:
    """Of `rows` independent normal errors with this sum of squares."""
    return -0.5 * (squares / sigma**2 + rows * jnp.log(2 * jnp.pi * sigma**2))


def weight_space(gram: Array, projected: Array, sds: Array, sigma: Array) -> tuple[Array, Array]:
    """y = F w + Normal(0, sigma) noise and w = sds · white, given FᵀF and Fᵀy.

    Returns the precision of `white`, and that times its mean.
    """
    ratios = sds / sigma
    return jnp.eye(len(sds)) + gram * jnp.outer(ratios, ratios), ratios * projected / sigma


def cholesky(matrix: Array) -> Array:
    """The lower factor, or NaN. The transpose is LAPACK's layout already, which saves a copy."""
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)


def whiten(factor: Array, values: Array) -> Array:
    return solve_triangular(factor, values, lower=True)


def solve(factor: Array, values: Array) -> Array:
    """K⁻¹ values, given the Cholesky factor of K."""
    return solve_triangular(factor, whiten(factor, values), lower=True, trans=1)


def factor_and_whiten(matrix: Array, values: Array) -> tuple[Array, Array]:
    """`cholesky`, and `whiten` of a vector, for a sampler's loop."""
    size = len(values)
    if not 0 < size <= _MAX_INLINED:
        factor = cholesky(matrix)
        return factor, whiten(factor, values)

    def eliminate(rest: Array, j: Array) -> tuple[Array, Array]:
        row = rest[j] * jax.lax.rsqrt(rest[j, j])
        return rest - row[:size, None] * row, row

    upper = jax.lax.scan(eliminate, jnp.column_stack([matrix, values]), jnp.arange(size))[1]
    return jnp.tril(upper[:, :-1].T), upper[:, -1]


def back_substitute(factor: Array, white: Array) -> Array:
    """L⁻ᵀ white, for a sampler's loop."""
    if not 0 < len(white) <= _MAX_INLINED:
        return solve_triangular(factor, white, lower=True, trans=1)

    def substitute(rest: Array, j: Array) -> tuple[Array, Array]:
        value = rest[j] / factor[j, j]
        return rest - factor[j] * value, value

    return jax.lax.scan(substitute, white, jnp.arange(len(white)), reverse=True)[1]


def draw_by_precision(precision: Array, shift: Array, noise: Array) -> Array:
    """Standard normal `noise`, turned into a draw from N(precision⁻¹ shift, precision⁻¹)."""
    factor, white = factor_and_whiten(precision, shift)
    return back_substitute(factor, white + noise)


def inverse(factor: Array) -> Array:
    """K⁻¹, given the Cholesky factor of K."""
    if len(factor) <= 128:
        root = whiten(factor, jnp.eye(len(factor)))
        return root.T @ root
    # JAX lacks LAPACK's potri. Inverting by halves skips the zeros, as that does.
    half = len(factor) // 2
    top, bottom = factor[:half, :half], inverse(factor[half:, half:])
    regression = solve_triangular(top, factor[half:, :half].T, lower=True, trans=1)
    corner = -regression @ bottom
    return jnp.block([[inverse(top) - corner @ regression.T, corner], [corner.T, bottom]])


def factored_log_density(factor: Array, residual: Array, real: Array) -> Array:
    white = whiten(factor, residual * real)
    log_determinant = 2 * jnp.log(jnp.diagonal(factor)).sum()
    return -0.5 * (white @ white + log_determinant + real.sum() * jnp.log(2 * jnp.pi))


@jax.custom_jvp
def log_density(covariance: Array, residual: Array, real: Array) -> Array:
    """log N(residual; 0, K) over the real rows, for K from `with_noise`."""
    return factored_log_density(cholesky(covariance), residual, real)


@log_density.defjvp
def _log_density_jvp(primals: tuple, tangents: tuple) -> tuple:
    # ½ tr((ααᵀ - K⁻¹) ∂K) costs half of differentiating through the factorisation.
    covariance, residual, real = primals
    factor = cholesky(covariance)
    alpha = solve(factor, residual * real)
    sensitivity = 0.5 * (jnp.outer(alpha, alpha) - inverse(factor))
    change = (sensitivity * tangents[0]).sum() - alpha @ (tangents[1] * real)
    return factored_log_density(factor, residual, real), change


@jax.custom_jvp
def coloured(covariance: Array, factor: Array, white: Array) -> Array:
    """factor · white, differentiated as a function of the covariance that `factor` is of."""
    return factor @ white


@coloured.defjvp
def _coloured_jvp(primals: tuple, tangents: tuple) -> tuple:
    # The factor's own derivative would cost one more product of matrices.
    _, factor, white = primals
    lower = jnp.tri(len(factor)) - jnp.eye(len(factor)) / 2
    change = (lower * whiten(factor, whiten(factor, tangents[0]).T)) @ white + tangents[2]
    return factor @ white, factor @ change


class Conditioned(NamedTuple):
    """A zero-mean GP given noisy values. `cross` is the prior covariance, new rows by known.

    Its transpose is LAPACK's layout, which halves the time of a prediction.
    """

    factor: Array
    alpha: Array
    real: Array

    @classmethod
    def on(cls, covariance: Array, residual: Array, real: Array) -> "Conditioned":
        """`covariance` comes from `with_noise`."""
        factor = cholesky(covariance)
        return cls(factor, solve(factor, residual * real), real)

    def mean(self, cross: Array) -> Array:
        return cross @ self.alpha

    def less(self, simulated: Array) -> Array:
        """`alpha` for the known values less each column of `simulated`."""
        return self.alpha[:, None] - solve(self.factor, simulated * self.real[:, None])

    def explained(self, cross: Array) -> Array:
        """V such that the data remove VVᵀ from the prior covariance."""
        return whiten(self.factor, (cross * self.real).T).T

    def variance(self, cross: Array, prior_variance: Array) -> Array:
        return jnp.maximum(prior_variance - (self.explained(cross) ** 2).sum(axis=1), 0.0)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each row's error and predictive variance, given all the other rows."""
        precision = jnp.diagonal(inverse(self.factor))
        return self.alpha / precision, 1 / precision
