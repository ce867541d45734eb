"""The kinds of parameter. Each maps its values to and from the unit interval."""

import math
import numbers
from collections.abc import Iterable, Mapping, Set
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from priorly.models import InputError


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def is_whole(value: Any) -> bool:
    return is_number(value) and value == int(value)


@dataclass(frozen=True)
class Real:
    """A number from `low` to `high`, both included.

    With `log`, equal ratios count as equal distances. With `step`, only low, low + step, ... are
    proposed.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        if not (is_number(self.low) and is_number(self.high)):
            raise InputError(f"{self}: low and high must be finite numbers.")
        if self.low >= self.high:
            raise InputError(f"{self}: low must be below high.")
        if self.log not in (True, False):
            raise InputError(f"{self}: log must be true or false.")
        if self.log and self.low <= 0:
            raise InputError(f"{self}: on a log scale, low must be above 0.")
        if self.step is not None and not (is_number(self.step) and self.step > 0 and self.size > 1):
            raise InputError(f"{self}: step must be a number above 0 and at most high - low.")

    @property
    def size(self) -> float:
        """How many values can be proposed."""
        if self.step is None:
            return math.inf
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest values that can be proposed."""
        if self.step is None:
            return self.low, self.high
        return self.low, min(self.low + (self.size - 1) * self.step, self.high)

    @property
    def edges(self) -> tuple[float, float]:
        """What 0 and 1 stand for. Half a step beyond gives the end values their full share."""
        low, high = self.limits
        margin = (self.step or 0) / 2
        if self.log:
            return math.log(max(low - margin, low / 2)), math.log(high + margin)
        return low - margin, high + margin

    def to_unit(self, values: Any) -> np.ndarray:
        start, end = self.edges
        values = np.asarray(values, dtype=float)
        return ((np.log(values) if self.log else values) - start) / (end - start)

    def from_unit(self, units: np.ndarray) -> np.ndarray:
        """The nearest values that can be proposed."""
        start, end = self.edges
        # A search that ends on a bound of 0 should not read 5e-17.
        values = start + np.where(units < 1e-12, 0, units) * (end - start)
        values = np.exp(values) if self.log else values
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
class Choice:
    """One of a list of options, which have no order and may be any objects."""

    options: tuple[Any, ...]

    def __init__(self, options: Iterable[Any]) -> None:
        # A set's order changes between processes, and the suggestions would change with it.
        if isinstance(options, str | Set | Mapping) or not isinstance(options, Iterable):
            raise InputError(
                f"Choice takes a list of options, such as ['a', 'b'], not {options!r}."
            )
        object.__setattr__(self, "options", tuple(options))
        if not self.options:
            raise InputError("Choice needs at least one option.")
        labels = self.labels
        for label in labels:
            if labels.count(label) > 1:
                raise InputError(f"Choice lists {label!r} more than once.")

    @property
    def size(self) -> int:
        return len(self.options)

    @property
    def labels(self) -> list[str]:
        """The options as a file would hold them."""
        return [str(option) for option in self.options]

    def describe(self, value: Any) -> str:
        return str(value)

    def index(self, units: np.ndarray) -> np.ndarray:
        return np.clip(np.asarray(units) * self.size, 0, self.size - 1).astype(int)

    def from_unit(self, units: np.ndarray) -> np.ndarray:
        return np.fromiter(self.options, dtype=object)[self.index(units)]

    def levels(self) -> np.ndarray:
        return (np.arange(self.size) + 0.5) / self.size

    def snap(self, units: np.ndarray) -> np.ndarray:
        return self.levels()[self.index(units)]


Parameter = Real | Choice
