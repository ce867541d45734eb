"""The Matérn correlation of any order, through a differentiable Bessel function.

JAX has no K_ν. The order is fixed while a model is compiled, so SciPy's values are tabulated once
as a piecewise polynomial in log x, which JAX evaluates to about 1e-12.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from ..runtime import Array

_LOW, _HIGH, _WIDTH, _DEGREE = -100.0, 9.0, 0.125, 7


def _log_scaled(order: float, x: np.ndarray) -> np.ndarray:
    """log(eˣ x^ν K_ν(x)), by upward recurrence: K_ν alone overflows at high orders."""
    if order < 0:
        return _log_scaled(-order, x) + 2 * order * np.log(x)
    base = order % 1
    below, current = (np.log(special.kve(nu, x) * x**nu) for nu in (base, base + 1))
    for nu in base + 1 + np.arange(int(order)):
        below, current = current, np.logaddexp(np.log(2 * nu) + current, 2 * np.log(x) + below)
    return below


@functools.lru_cache(maxsize=32)
def _table(order: float) -> np.ndarray:
    nodes = np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
    centres = np.arange(_LOW, _HIGH, _WIDTH) + _WIDTH / 2
    values = _log_scaled(order, np.exp(centres + nodes[:, None] * _WIDTH / 2))
    return np.linalg.solve(np.vander(nodes), values)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _power_bessel(order: float, log_factor: float, squared: Array) -> Array:
    """exp(log_factor) x^ν K_ν(x) at x² = `squared`."""
    x = jnp.sqrt(squared)
    place = (jnp.clip(jnp.log(x), _LOW, _HIGH - 1e-9) - _LOW) / _WIDTH
    piece = jnp.floor(place)
    local, index = 2 * (place - piece) - 1, piece.astype(jnp.int32)
    log_scaled = jnp.zeros_like(x)
    for coefficients in _table(order):
        log_scaled = log_scaled * local + jnp.asarray(coefficients)[index]
    value = jnp.exp(log_scaled + log_factor - x)
    # Orders up to zero diverge at x = 0. They arise only as slopes, where x² has no slope itself.
    return value if order > 0 else jnp.where(squared > 0, value, 0.0)


@_power_bessel.defjvp
def _power_bessel_jvp(order: float, log_factor: float, primals: tuple, tangents: tuple) -> tuple:
    slope = -0.5 * _power_bessel(order - 1, log_factor, *primals)
    return _power_bessel(order, log_factor, *primals), slope * tangents[0]


def matern_correlation(nu: float, squared_distance: Array) -> Array:
    """2^(1-ν) / Γ(ν) · x^ν K_ν(x), with x = √(2ν) r and r² = `squared_distance`."""
    log_factor = float((1 - nu) * np.log(2) - special.gammaln(nu))
    value = _power_bessel(float(nu), log_factor, 2 * nu * squared_distance)
    # Rough kernels leave 1 so steeply that the table's first entry is not quite 1.
    return value if nu > 1 else jnp.where(squared_distance > 0, value, 1.0)


def half_integer(order: int, squared: Array) -> Array:
    """The Matérn correlation of order `order` + ½, up to 5/2, at x² = `squared`."""
    # The floor keeps the square root's gradient finite at distance zero.
    x = jnp.sqrt(jnp.maximum(squared, 1e-100))
    return (1.0, 1 + x, 1 + x + x * x / 3)[order] * jnp.exp(-x)


smooth_half_integer = jax.custom_jvp(half_integer, nondiff_argnums=(0,))


@smooth_half_integer.defjvp
def _smooth_half_integer_jvp(order: int, primals: tuple, tangents: tuple) -> tuple:
    # The slope in x² is a multiple of the order below. Through the floor it would be 0 at x = 0.
    slope = -half_integer(order - 1, *primals) / (4 * order - 2)
    return smooth_half_integer(order, *primals), slope * tangents[0]
