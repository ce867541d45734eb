"""What every kernel has, and sums and products of kernels."""

import functools
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import InputError
from ..hyperparameters import Hyper, log_normal
from ..runtime import Array, numerics, pytree, static


class Spread(NamedTuple):
    """What a kernel's defaults adapt to: its columns of X, and the sd and the reach of each
    lengthscale's. Distances grow as the root of the dimension, and so does the reach.

    `amplitude` is the typical one, or None where another factor of a product carries it.
    """

    X: np.ndarray
    sds: np.ndarray
    reach: np.ndarray
    amplitude: float | None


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
    # Those that have a value for each input.
    for_each_input: ClassVar[tuple[str, ...]] = ("lengthscale",)
    # Whether a constant column, which has no units for a default to follow, says nothing.
    ignores_constants: ClassVar[bool] = True

    lengthscale: Hyper = None
    amplitude: Hyper = None
    shared: bool = static(False)
    columns: Any = static()
    name: str | None = static()
    # Set on binding to data: a category's columns share a lengthscale, and parts get a prefix.
    _groups: tuple[int, ...] | None = static()
    _prefix: str = static("")

    def unit_covariance(self, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def with_defaults(self, spread: Spread) -> Self:
        """With a prior for each hyperparameter that was omitted. A subclass adds its own."""
        amplitude = 1.0 if spread.amplitude is None else log_normal(spread.amplitude, 1.0)
        return self.unless_stated(
            lengthscale=log_normal(1.5 * spread.reach, 1.5), amplitude=amplitude
        )

    def unless_stated(self, **defaults: Hyper) -> Self:
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def per_input(self, values: np.ndarray) -> np.ndarray:
        """A spread for each column, combined into one for each lengthscale."""
        if self.shared:
            return np.sqrt(np.mean(values**2))
        return np.sqrt(np.bincount(self._groups or (), values**2))

    def guesses(self, X: np.ndarray, rung: float) -> dict[str, np.ndarray]:
        """Where a search for modes might start, on a ladder from rough (0) to smooth (1)."""
        return {}

    def by_column(self, values: Array) -> Array:
        values = jnp.asarray(values)
        return values if self._groups is None or not values.ndim else values[np.array(self._groups)]

    def covariance(self, a: Array, b: Array) -> Array:
        if self.columns is not None:
            chosen = np.array(self.columns, dtype=int, ndmin=1)
            a, b = a[:, chosen], b[:, chosen]
        return self.amplitude**2 * self.unit_covariance(a, b)

    def outline(self) -> str:
        return self._family() + (f" '{self.name}'" if self.name else "")

    def _family(self) -> str:
        return type(self).__name__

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


@pytree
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


@pytree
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
