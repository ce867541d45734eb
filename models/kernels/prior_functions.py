"""Functions drawn from a GP's prior, as sums of random waves, which can be evaluated anywhere.

These are random Fourier features (Rahimi and Recht). Every few functions get fresh frequencies, so
that the covariance over functions is the kernel's, and not that of one finite set of features.
"""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import special

from ..errors import InputError
from ..runtime import Array
from .base import Elementary, Kernel, Product, Sum
from .dot_product import DotProduct
from .frequencies import frequency_lengths, tail_heavy
from .periodic import Periodic
from .stationary import Stationary

_WAVES = 512
_COSINE = np.polynomial.Chebyshev.interpolate(
    lambda squared: np.cos(2 * np.pi * np.sqrt(squared)), 9, [0, 0.25]
).convert(kind=np.polynomial.Polynomial)


def _cosine_of_turns(turns: Array) -> Array:
    """Within 1e-13. XLA vectorises a polynomial, and not its own cosine in float64."""
    squared, total = (turns - jnp.round(turns)) ** 2, 0.0
    for coefficient in _COSINE.coef[::-1]:
        total = total * squared + coefficient
    return total


class Waves(NamedTuple):
    """A few functions from a product of elementary kernels."""

    origin: Array
    frequencies: Array  # columns by waves, in turns
    phases: Array
    lines: tuple[tuple[Array, Array], ...]  # the centre and slopes of each dot product
    weights: Array  # waves by functions

    def at(self, X: Array) -> Array:
        """Rows by functions."""
        waves = _cosine_of_turns((X - self.origin) @ self.frequencies + self.phases)
        for centre, slopes in self.lines:
            waves *= (X - centre) @ slopes
        return waves @ self.weights


def _products(kernel: Kernel) -> list[tuple[Kernel, ...]]:
    """The kernel multiplied out, as the factors of each product."""
    if isinstance(kernel, Sum):
        return [product for part in kernel.parts for product in _products(part)]
    if isinstance(kernel, Product):
        return [sum(each, ()) for each in itertools.product(*map(_products, kernel.parts))]
    return [(kernel,)]


def _by_column(leaf: Elementary, values: Array) -> np.ndarray:
    values = np.asarray(values)
    return values[list(leaf._groups or ())] if values.ndim else np.full(len(leaf.columns), values)


def _harmonics(lengthscale: float, tail: np.ndarray) -> np.ndarray:
    """The periodic kernel's harmonics that are exceeded with probabilities `tail`."""
    if lengthscale < 1e-3:
        return np.round(-special.ndtri(tail / 2) / lengthscale)
    orders = np.arange(int(20 + 9 / lengthscale))[::-1]
    masses = special.ive(orders, lengthscale**-2) * (1 + (orders > 0))
    return orders[np.searchsorted(np.cumsum(masses)[:-1], tail)]


def _waves(
    rng: np.random.Generator, factors: tuple[Kernel, ...], origin: np.ndarray, count: int
) -> Waves:
    """In a product, the factors' frequencies add and their weights multiply."""
    frequencies, variances = np.zeros((len(origin), _WAVES)), np.full(_WAVES, 2 / _WAVES)
    lines = []
    for leaf in factors:
        form = getattr(type(leaf), "unit_covariance", None)
        known = (Stationary.unit_covariance, Periodic.unit_covariance, DotProduct.unit_covariance)
        if not isinstance(leaf, Elementary) or form not in known:
            raise InputError(
                f"Functions cannot be drawn from {leaf.outline()}. A kernel of your own must "
                "subclass Stationary and state only its correlation."
            )
        columns, lengthscales = list(leaf.columns), _by_column(leaf, leaf.lengthscale)
        normal = rng.standard_normal((len(columns), _WAVES))
        variances *= np.asarray(leaf.amplitude) ** 2
        if isinstance(leaf, Stationary):
            lengths = frequency_lengths(leaf, len(columns))
            tail, weights = tail_heavy(rng, _WAVES, 0.6 / len(factors) ** 0.5)
            turns = lengths.exceeded_with(tail) / (2 * np.pi * np.linalg.norm(normal, axis=0))
            frequencies[columns] += normal * turns / lengthscales[:, None]
            variances *= weights * lengths.variance
        elif isinstance(leaf, Periodic):
            each = zip(columns, lengthscales, _by_column(leaf, leaf.period), normal, strict=True)
            for column, lengthscale, period, side in each:
                tail, weights = tail_heavy(rng, _WAVES, 0.6 / len(columns) / len(factors) ** 0.5)
                frequencies[column] += np.sign(side) * _harmonics(lengthscale, tail) / period
                variances *= weights
        elif isinstance(leaf, DotProduct):
            centre, slopes = np.zeros(len(origin)), np.zeros_like(frequencies)
            centre[columns], slopes[columns] = leaf._centre, normal / lengthscales[:, None]
            lines.append((centre, slopes))
    weights = np.sqrt(variances)[:, None] * rng.standard_normal((_WAVES, count))
    return Waves(origin, frequencies, rng.random(_WAVES), tuple(lines), weights)


def prior_functions(
    rng: np.random.Generator, kernel: Kernel, origin: np.ndarray, count: int
) -> list[list[Waves]]:
    """`count` functions, as the waves that add up to each term of a kernel bound to data.

    `origin` is any row near the data, from which phases are measured to keep their digits.
    """
    return [
        [_waves(rng, factors, origin, count) for factors in _products(term)]
        for term in kernel.terms()
    ]
