"""The numeric kinds of parameter. Each maps its values to and from the unit interval.

A trial outside a parameter's range maps to a place outside that interval.
"""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorly.models import InputError

# For each parameter that another depends on: a value, a list of values, or a range.
Conditions = Mapping[str, Any] | None


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def is_whole(value: Any) -> bool:
    return is_number(value) and value == int(value)


def require_count(name: str, value: Any, least: int) -> int:
    if not is_whole(value) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


class _Scale:
    """A line, or a logarithmic one, on which 0 and 1 stand for `edges`."""

    log: bool

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest values that can be proposed."""
        raise NotImplementedError

    @property
    def edges(self) -> tuple[float, float]:
        raise NotImplementedError

    def to_unit(self, values: ArrayLike) -> np.ndarray:
        start, end = self.edges
        values = np.asarray(values, dtype=float)
        return ((np.log(values) if self.log else values) - start) / (end - start)

    def _require_valid_scale(self) -> None:
        if self.log not in (True, False):
            raise InputError(f"{self}: log must be true or false.")
        if self.log and self.limits[0] <= 0:
            raise InputError(f"{self}: on a log scale, every value must be above 0.")


@dataclass(frozen=True)
class Real(_Scale):
    """A number from `low` to `high`, both included.

    With `log`, equal ratios count as equal distances. With `step`, only low, low + step, ... are
    proposed. With `when={"kernel": "rbf"}`, it applies only to trials with that setting.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    when: Conditions = field(default=None, repr=False, hash=False)

    def __post_init__(self) -> None:
        if not (is_number(self.low) and is_number(self.high)):
            raise InputError(f"{self}: low and high must be finite numbers.")
        if self.low >= self.high:
            raise InputError(f"{self}: low must be below high.")
        if self.step is not None and not (is_number(self.step) and self.step > 0 and self.size > 1):
            raise InputError(f"{self}: step must be a number above 0 and at most high - low.")
        self._require_valid_scale()

    @property
    def size(self) -> float:
        """How many values can be proposed."""
        if self.step is None:
            return math.inf
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1

    @property
    def limits(self) -> tuple[float, float]:
        if self.step is None:
            return self.low, self.high
        return self.low, min(self.low + (self.size - 1) * self.step, self.high)

    @property
    def edges(self) -> tuple[float, float]:
        """Half a step beyond the limits gives the end values their full share."""
        low, high = self.limits
        margin = (self.step or 0) / 2
        if self.log:
            return math.log(max(low - margin, low / 2)), math.log(high + margin)
        return low - margin, high + margin

    def from_unit(self, units: np.ndarray) -> np.ndarray:
        """The nearest values that can be proposed."""
        start, end = self.edges
        values = start + units * (end - start)
        values = np.exp(values) if self.log else values
        # A search that ends on a bound of 0 should not read 5e-17.
        values = np.where(units < 1e-12, self.low, np.where(units > 1 - 1e-12, self.high, values))
        if self.step is not None:
            values = self.low + np.round((values - self.low) / self.step) * self.step
        return self._tidy(values)

    def levels(self) -> np.ndarray:
        """Every value of a parameter with steps, in the unit interval."""
        return self.to_unit(self._tidy(self.low + np.arange(self.size) * (self.step or 0)))

    def snap(self, units: np.ndarray) -> np.ndarray:
        return units.clip(0, 1) if self.step is None else self.to_unit(self.from_unit(units))

    def describe(self, value: float) -> str:
        """With enough digits to place a value within a millionth of the range."""
        largest = max(abs(self.low), abs(self.high))
        digits = 6 + max(0, round(math.log10(largest / (self.high - self.low))))
        return f"{value:.{digits if self.step is None else 15}g}"

    def _tidy(self, values: np.ndarray) -> np.ndarray:
        values = np.clip(values, *self.limits).astype(float)
        if self.step is None:
            return values
        # Three steps of 0.1 should read 0.3.
        exponents = [Decimal(str(each)).as_tuple().exponent for each in (self.low, self.step)]
        return np.clip(np.round(values, -min(map(int, exponents))), self.low, self.high)


@dataclass(frozen=True)
class Integer(Real):
    """A whole number from `low` to `high`, both included."""

    _: KW_ONLY
    step: int = 1

    def __post_init__(self) -> None:
        if not all(map(is_whole, (self.low, self.high, self.step))):
            raise InputError(f"{self}: low, high and step must be whole numbers.")
        super().__post_init__()

    def from_unit(self, units: np.ndarray) -> np.ndarray:
        return super().from_unit(units).astype(int)


@dataclass(frozen=True, init=False)
class Levels(_Scale):
    """One of a list of numbers, spaced in any way. The model uses the distances between them.

    `log` and `when` are as for `Real`.
    """

    values: tuple[float, ...]
    log: bool
    when: Conditions = field(repr=False, hash=False)

    def __init__(
        self, values: Iterable[float], *, log: bool = False, when: Conditions = None
    ) -> None:
        listed = list(values) if isinstance(values, Iterable) else []
        if not listed or not all(map(is_number, listed)):
            raise InputError(f"Levels takes a list of finite numbers, not {values!r}.")
        object.__setattr__(self, "values", tuple(np.unique(listed).tolist()))
        object.__setattr__(self, "log", log)
        object.__setattr__(self, "when", when)
        self._require_valid_scale()

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def limits(self) -> tuple[float, float]:
        return self.values[0], self.values[-1]

    @property
    def edges(self) -> tuple[float, float]:
        """Half an average gap beyond the limits, as for even steps."""
        low, high = np.log(self.limits) if self.log else self.limits
        margin = (high - low) / (self.size - 1) / 2 if self.size > 1 else abs(low) / 2 or 1.0
        return low - margin, high + margin

    def from_unit(self, units: np.ndarray) -> np.ndarray:
        return np.array(self.values)[self._index(units)]

    def levels(self) -> np.ndarray:
        return self.to_unit(self.values)

    def snap(self, units: np.ndarray) -> np.ndarray:
        return self.levels()[self._index(units)]

    def describe(self, value: float) -> str:
        return f"{value:.15g}"

    def _index(self, units: np.ndarray) -> np.ndarray:
        levels = self.levels()
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, units)


Numeric = Real | Levels
