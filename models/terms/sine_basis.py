"""The basis of `gp()`: products of sines that vanish on the edges of a box around the rows.

Lengths are in half-ranges of each input, so the fitted rows lie between -1 and 1.

Solin and Särkkä, "Hilbert space methods for reduced-rank Gaussian process regression".
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ..kernels import Matern
from ..runtime import Array, namespace

# The box's half-width, and that of the part of it in which predictions hold.
BOX, REACH = 1.8, 1.2
_KERNEL = Matern()


def sines(position: np.ndarray, count: int) -> np.ndarray:
    return np.sin(np.multiply.outer(position + BOX, np.arange(1, count + 1)) * np.pi / (2 * BOX))


def all_orders(counts: tuple[int, ...]) -> np.ndarray:
    """Every product of up to these numbers of sines, as functions by inputs."""
    return np.indices(counts).reshape(len(counts), -1).T + 1


def sine_variances(orders: Array, lengthscales: Array) -> Array:
    """Of each product's weight, for an amplitude of 1."""
    xp, count = namespace(orders, lengthscales), orders.shape[1]
    squared = ((orders * lengthscales * np.pi / (2 * BOX)) ** 2).sum(axis=1)
    return xp.exp(_KERNEL.log_spectral_density(squared, count)) * (lengthscales / BOX).prod()


def _legendre(position: Array) -> Array:
    """The polynomials of degree 0, 1 and 2."""
    columns = [0 * position + 1, position, 1.5 * position**2 - 0.5]
    return namespace(position).stack(columns, axis=1)


def _products(factors: list[np.ndarray], orders: np.ndarray) -> np.ndarray:
    """For each row of `orders`, the product of that column of each factor, counting from 1."""
    products = np.ones((len(factors[0]), len(orders)))
    for each, own in zip(factors, orders.T, strict=True):
        products *= each[:, own - 1]
    return products


def _contracted(factors: list[Array], grid: Array) -> Array:
    """All products of the factors' columns times a grid of weights, without forming them."""
    total = factors[0] @ grid.reshape(factors[0].shape[1], -1)
    for each in factors[1:]:
        total = (total.reshape(*each.shape, -1) * each[:, :, None]).sum(axis=1)
    return total[:, 0]


@cache
def _interpolation(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's nodes in `count` inputs, and the map from a function's values at them to the
    coefficients of its polynomial, without the constant."""
    orders = all_orders((3,) * count)
    nodes = np.polynomial.legendre.leggauss(3)[0][orders - 1]
    return nodes, np.linalg.inv(_products(list(map(_legendre, nodes.T)), orders))[1:]


class SineBasis(NamedTuple):
    """Products of polynomials up to the second degree, and then of sines of these `orders`.

    The box takes away much of the slope and bend that a long lengthscale allows, and each
    polynomial has the variance that puts its share back. `overlaps` has each polynomial's
    coefficient in each product of sines.

    Each of the `inputs` below has a column of positions, and then one for each sine.
    """

    orders: Array
    overlaps: Array

    @classmethod
    def of(cls, orders: np.ndarray) -> "SineBasis":
        nodes, to_coefficients = _interpolation(orders.shape[1])
        at_nodes = _products([sines(each, orders.max()) for each in nodes.T], orders)
        return cls(orders, to_coefficients @ at_nodes)

    def sds(self, lengthscales: Array) -> Array:
        """Of the weights, for an amplitude of 1."""
        xp, variances = namespace(lengthscales), sine_variances(self.orders, lengthscales)
        nodes, to_coefficients = _interpolation(len(lengthscales))
        distance = xp.sqrt(5 * (nodes[:, None] - nodes) ** 2 @ lengthscales**-2.0 + 1e-30)
        correlation = (1 + distance + distance**2 / 3) * xp.exp(-distance)
        held = self.overlaps**2 @ variances
        missing = (to_coefficients @ correlation * to_coefficients).sum(axis=1) - held
        # Its positive part, with the corner rounded for samplers.
        missing = (missing + xp.hypot(missing, held / 10 + 1e-12)) / 2
        return xp.sqrt(xp.concatenate([missing, variances]))

    def at(self, inputs: list[np.ndarray]) -> np.ndarray:
        degrees = all_orders((3,) * len(inputs))[1:]
        polynomials = _products([_legendre(each[:, 0]) for each in inputs], degrees)
        return np.hstack([polynomials, _products([each[:, 1:] for each in inputs], self.orders)])

    def times(self, inputs: list[Array], weights: Array) -> Array:
        """`at(inputs) @ weights`, in JAX."""
        low, high = jnp.split(weights, [len(self.overlaps)])
        grid = jnp.zeros([each.shape[1] - 1 for each in inputs])
        grid = grid.at[tuple(self.orders.T - 1)].set(high)
        polynomial = _contracted([_legendre(each[:, 0]) for each in inputs], jnp.append(0.0, low))
        return polynomial + _contracted([each[:, 1:] for each in inputs], grid)
