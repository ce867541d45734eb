"""Special functions in plain arithmetic, which XLA vectorises where it would call C's one by one.

They are most of the time that a likelihood takes, and are accurate to rounding in float64.
"""

import math

import jax
import jax.numpy as jnp

from .runtime import Array

# The series of 2 atanh(s) / s in s², to rounding for |s| ≤ 1/3; and Stirling's in 1 / x².
_ATANH = [2 / (2 * k + 1) for k in range(16)]
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total = coefficients[-1]
    for each in coefficients[-2::-1]:
        total = total * x + each
    return total


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), by log(1 + t) = 2 atanh(t / (2 + t))."""
    small = jnp.exp(-jnp.abs(x))
    ratio = small / (2 + small)
    return jnp.maximum(x, 0.0) + ratio * _polynomial(_ATANH, ratio * ratio)


softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def log_sigmoid(x: Array) -> Array:
    return -softplus(-1.0 * x)


def log_gamma(x: Array) -> Array:
    """For positive x, by Stirling's series at x + 8 where x is small."""
    is_small = x < 8
    small, large = jnp.minimum(x, 8.0), jnp.where(is_small, x + 8, x)
    skipped = jnp.where(is_small, math.prod(small + k for k in range(8)), 1.0)
    series = _polynomial(_STIRLING, 1 / (large * large)) / large
    return (large - 0.5) * jnp.log(large) - large + series - jnp.log(skipped / math.sqrt(math.tau))
