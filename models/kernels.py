"""Covariance functions.

Each hyperparameter is a number (fixed), a NumPyro distribution (inferred) or omitted (a default
that adapts to the data). To add a kernel, subclass `Stationary` and state its `correlation`.
"""

import functools
import math
import numbers
import operator
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from .bessel import half_integer, matern_correlation, smooth_half_integer
from .errors import InputError
from .runtime import Array, numerics

__all__ = [
    "DotProduct",
    "Kernel",
    "Matern",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "SquaredExponential",
    "Stationary",
    "Sum",
]


def _static(default: Any = None) -> Any:
    """A field that shapes the compiled code, unlike a hyperparameter."""
    return field(default=default, metadata={"static": True})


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


class Kernel:
    """A covariance function. Kernels add and multiply."""

    def covariance(self, a: Array, b: Array) -> Array:
        """The matrix between the rows of `a` and of `b`, in JAX."""
        raise NotImplementedError

    def leaves(self) -> Iterator["Elementary"]:
        raise NotImplementedError

    def at(self, values: Mapping[str, Array]) -> Self:
        """This kernel with hyperparameters replaced, by their names in the posterior."""
        raise NotImplementedError

    def outline(self) -> str:
        """The kernel's form, without its hyperparameters."""
        raise NotImplementedError

    def variance(self, a: Array) -> Array:
        """The diagonal of `covariance(a, a)`."""
        return jax.vmap(lambda row: self.covariance(row[None], row[None])[0, 0])(a)

    def hyperparameters(self) -> dict[str, Any]:
        return {
            leaf.site(name): getattr(leaf, name)
            for leaf in self.leaves()
            for name in leaf.parameters
        }

    def terms(self) -> tuple["Kernel", ...]:
        return (self,)

    @numerics()
    def __call__(self, a: Array, b: Array | None = None) -> np.ndarray:
        """The covariance matrix of a kernel whose hyperparameters are all numbers."""
        for name, value in self.hyperparameters().items():
            if value is None or hasattr(value, "log_prob"):
                raise InputError(f"To evaluate a kernel, give {name} as a number.")
        a, b = (np.reshape(x, (len(x), -1)).astype(float) for x in (a, a if b is None else b))
        return np.asarray(self.covariance(a, b))

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum.of(self, other)

    def __mul__(self, other: "Kernel") -> "Product":
        return Product.of(self, other)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Elementary(Kernel):
    """amplitude² · k(a, b), on chosen `columns`, with a lengthscale each unless `shared`."""

    parameters: ClassVar[tuple[str, ...]] = ("lengthscale", "amplitude")

    lengthscale: Any = None
    amplitude: Any = None
    shared: bool = _static(False)
    columns: Any = _static()
    name: str | None = _static()
    # Set on binding to data: a category's columns share a lengthscale, and parts get a prefix.
    _groups: tuple[int, ...] | None = _static()
    _prefix: str = _static("")

    def unit_covariance(self, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def by_column(self, values: Array) -> Array:
        values = jnp.asarray(values)
        return values if self._groups is None or not values.ndim else values[np.array(self._groups)]

    def covariance(self, a: Array, b: Array) -> Array:
        if self.columns is not None:
            chosen = np.array(self.columns, dtype=int, ndmin=1)
            a, b = a[:, chosen], b[:, chosen]
        return self.amplitude**2 * self.unit_covariance(a, b)

    def outline(self) -> str:
        order = f" {self.nu:g}" if isinstance(self, Matern) else ""
        return f"{type(self).__name__}{order}" + (f" '{self.name}'" if self.name else "")

    def site(self, parameter: str) -> str:
        return self._prefix + parameter

    def leaves(self) -> Iterator["Elementary"]:
        yield self

    def at(self, values: Mapping[str, Array]) -> Self:
        named = [name for name in self.parameters if self.site(name) in values]
        return replace(self, **{name: values[self.site(name)] for name in named})

    def __repr__(self) -> str:
        stated = (
            f"{each.name}={getattr(self, each.name)!r}"
            for each in fields(self)
            if not each.name.startswith("_") and getattr(self, each.name) is not each.default
        )
        return f"{type(self).__name__}({', '.join(stated)})"


class Stationary(Elementary):
    """A function of r, the Euclidean distance after dividing each column by its lengthscale."""

    def correlation(self, squared: Array) -> Array:
        """k at r² = `squared`."""
        raise NotImplementedError

    def unit_covariance(self, a: Array, b: Array) -> Array:
        return self.correlation(squared_distances(a, b, self.by_column(self.lengthscale)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class SquaredExponential(Stationary):
    """exp(-r² / 2): infinitely smooth functions."""

    def correlation(self, squared: Array) -> Array:
        return jnp.exp(-0.5 * squared)

    def log_spectral_density(self, squared: Array, dimension: int) -> Array:
        """At unit lengthscale and the squared angular frequency `squared`."""
        return (dimension * math.log(2 * math.pi) - squared) / 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Matern(Stationary):
    """2^(1-ν) / Γ(ν) · (√(2ν) r)^ν K_ν(√(2ν) r): smoother as `nu` grows."""

    nu: float = _static(2.5)

    def __post_init__(self) -> None:
        if not isinstance(self.nu, numbers.Real) or not 0 < self.nu <= 1000:
            raise InputError(
                f"Matern's order nu must be a number above 0 and at most 1000, not {self.nu!r}. "
                "For an infinite order use SquaredExponential."
            )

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
        return peak - power * jnp.log1p(squared / (2 * self.nu))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class RationalQuadratic(Stationary):
    """(1 + r² / (2 alpha))^-alpha: a mixture of lengthscales, wider as `alpha` shrinks."""

    parameters = ("lengthscale", "amplitude", "alpha")
    alpha: Any = None

    def correlation(self, squared: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(squared / (2 * self.alpha)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Periodic(Elementary):
    """exp(-2 Σⱼ sin²(π (aⱼ - bⱼ) / periodⱼ) / lengthscaleⱼ²). The lengthscale has no units."""

    parameters = ("lengthscale", "amplitude", "period")
    period: Any = None

    def unit_covariance(self, a: Array, b: Array) -> Array:
        # A squared exponential between points on circles needs n sines rather than n².
        def on_circles(x: Array) -> Array:
            angle = 2 * jnp.pi * (x - a[0]) / self.by_column(self.period)
            return jnp.hstack([jnp.cos(angle), jnp.sin(angle)])

        lengthscale = jnp.broadcast_to(self.by_column(self.lengthscale), a.shape[1:])
        squared = squared_distances(on_circles(a), on_circles(b), jnp.tile(lengthscale, 2))
        return jnp.exp(-0.5 * squared)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class DotProduct(Elementary):
    """Σⱼ aⱼ bⱼ / lengthscaleⱼ²: a linear function whose slopes have sd amplitude / lengthscale.

    With both omitted it acts on standardised inputs. With only `amplitude` stated the lengthscale
    is 1.
    """

    _: KW_ONLY
    _centre: Any = 0.0

    def unit_covariance(self, a: Array, b: Array) -> Array:
        lengthscale = self.by_column(self.lengthscale)
        return ((a - self._centre) / lengthscale) @ ((b - self._centre) / lengthscale).T


@dataclass(frozen=True, eq=False, repr=False)
class Combination(Kernel):
    parts: tuple[Kernel, ...]

    @classmethod
    def of(cls, *kernels: Kernel) -> Self:
        if not all(isinstance(kernel, Kernel) for kernel in kernels):
            raise InputError("Kernels combine only with kernels. To scale one, set its amplitude.")
        nested = (kernel.parts if isinstance(kernel, cls) else (kernel,) for kernel in kernels)
        return cls(sum(nested, ()))

    def leaves(self) -> Iterator[Elementary]:
        for part in self.parts:
            yield from part.leaves()

    def at(self, values: Mapping[str, Array]) -> Self:
        return type(self)(tuple(part.at(values) for part in self.parts))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Sum(Combination):
    """k1 + k2: the sum of independent functions."""

    def covariance(self, a: Array, b: Array) -> Array:
        return sum(part.covariance(a, b) for part in self.parts)

    def terms(self) -> tuple[Kernel, ...]:
        return self.parts

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def outline(self) -> str:
        return " + ".join(part.outline() for part in self.parts)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Product(Combination):
    """k1 * k2, with one amplitude between them."""

    def covariance(self, a: Array, b: Array) -> Array:
        return functools.reduce(operator.mul, (part.covariance(a, b) for part in self.parts))

    def __repr__(self) -> str:
        return " * ".join(f"({p!r})" if isinstance(p, Sum) else repr(p) for p in self.parts)

    def outline(self) -> str:
        return " × ".join(
            f"({p.outline()})" if isinstance(p, Sum) else p.outline() for p in self.parts
        )
