"""Squared distances between rows."""

import jax
import jax.numpy as jnp

from ..runtime import Array


def squared_distances(a: Array, b: Array, lengthscale: Array) -> Array:
    """Subtracts before squaring, so that inputs far from zero keep their differences."""
    lengthscale = jnp.broadcast_to(jnp.asarray(lengthscale, dtype=float), a.shape[1:])
    return (_summed_squares if a.shape[1] <= 4 else _many_summed_squares)(a, b, lengthscale)


def _summed_squares(a: Array, b: Array, lengthscale: Array) -> Array:
    def add(total: Array, column: tuple[Array, Array, Array]) -> tuple[Array, None]:
        return total + column[2] * (column[0][:, None] - column[1]) ** 2, None

    # Unrolled columns fuse into one pass. With more of them, XLA repeats the pass for each use.
    columns = (a.T, b.T, 1 / lengthscale**2)
    return jax.lax.scan(add, jnp.zeros((len(a), len(b))), columns, unroll=4)[0]


_many_summed_squares = jax.custom_jvp(_summed_squares)


@_many_summed_squares.defjvp
def _many_summed_squares_jvp(primals: tuple, tangents: tuple) -> tuple:
    # The slope needs fewer digits than the value, so it can be a matrix product.
    def scaled(a: Array, b: Array, lengthscale: Array) -> tuple[Array, Array]:
        origin = jax.lax.stop_gradient(a[0])
        return (a - origin) / lengthscale, (b - origin) / lengthscale

    (u, v), (du, dv) = jax.jvp(scaled, primals, tangents)
    half = (u * du).sum(axis=1)[:, None] + (v * dv).sum(axis=1) - du @ v.T - u @ dv.T
    return _summed_squares(*primals), 2 * half
