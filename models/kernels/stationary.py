"""Kernels that depend on distance alone. To add one, subclass `Stationary`."""

import math
import numbers
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np

from ..errors import InputError
from ..hyperparameters import Hyper, log_normal
from ..runtime import Array, namespace, pytree, static
from .base import Elementary, Spread
from .bessel import half_integer, matern_correlation, smooth_half_integer
from .distances import squared_distances


class Stationary(Elementary):
    """A function of r, the Euclidean distance after dividing each column by its lengthscale."""

    def correlation(self, squared: Array) -> Array:
        """k at r² = `squared`."""
        raise NotImplementedError

    def unit_covariance(self, a: Array, b: Array) -> Array:
        return self.correlation(squared_distances(a, b, self.by_column(self.lengthscale)))

    def guesses(self, X: np.ndarray, rung: float) -> dict[str, np.ndarray]:
        """Lengthscales from the rows' spacing to their range."""
        ranges = self.per_input(np.ptp(X[:, self.columns], axis=0))
        shortest = 0.5 * len(X) ** (-1 / len(self.columns))
        return {self.site("lengthscale"): ranges * shortest ** (1 - rung)}


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class SquaredExponential(Stationary):
    """exp(-r² / 2): infinitely smooth functions."""

    def correlation(self, squared: Array) -> Array:
        return jnp.exp(-0.5 * squared)

    def log_spectral_density(self, squared: Array, dimension: int) -> Array:
        """At unit lengthscale and the squared angular frequency `squared`."""
        return (dimension * math.log(2 * math.pi) - squared) / 2


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class Matern(Stationary):
    """2^(1-ν) / Γ(ν) · (√(2ν) r)^ν K_ν(√(2ν) r): smoother as `nu` grows."""

    nu: float = static(2.5)

    def __post_init__(self) -> None:
        if not isinstance(self.nu, numbers.Real) or not 0 < self.nu <= 1000:
            raise InputError(
                f"Matern's order nu must be a number above 0 and at most 1000, not {self.nu!r}. "
                "For an infinite order use SquaredExponential."
            )

    def _family(self) -> str:
        return f"{type(self).__name__} {self.nu:g}"

    def correlation(self, squared: Array) -> Array:
        if self.nu not in (0.5, 1.5, 2.5):
            return matern_correlation(self.nu, squared)
        order = int(self.nu)
        return (smooth_half_integer if order else half_integer)(order, 2 * self.nu * squared)

    def log_spectral_density(self, squared: Array, dimension: int) -> Array:
        power = self.nu + dimension / 2
        peak = (
            dimension / 2 * math.log(2 * math.pi / self.nu)
            + math.lgamma(power)
            - math.lgamma(self.nu)
        )
        return peak - power * namespace(squared).log1p(squared / (2 * self.nu))


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class RationalQuadratic(Stationary):
    """(1 + r² / (2 alpha))^-alpha: a mixture of lengthscales, wider as `alpha` shrinks."""

    parameters = ("lengthscale", "amplitude", "alpha")
    alpha: Hyper = None

    def correlation(self, squared: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(squared / (2 * self.alpha)))

    def with_defaults(self, spread: Spread) -> Self:
        return super().with_defaults(spread).unless_stated(alpha=log_normal(2.0, 1.0))
