"""Cells far from the rest of their column, such as -999 standing for a missing value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_NINES = [10.0**digits - 1 for digits in range(2, 10)] + [99.9, 99.99, 999.9, 999.99, 9999.9]
_EITHER_SIGN = [*_NINES, 777, 888, 997, 998, 7777, 8888, 9998, 1e20, 1e30, 9.96921e36]
_CODES = np.array(
    [*_EITHER_SIGN, *np.negative(_EITHER_SIGN), -9, -9.99, -77, -88, -98, -999.25]
    + [-32768, 32767, 65535, 2**31 - 1, -(2**31)]
)
# The usual codes for a missing value, also as a file of single precision holds them.
MISSING_CODES = frozenset([*_CODES.tolist(), *_CODES.astype(np.float32).tolist()])

# Any other value is suspect this many times the range of the rest away from them, if it is rare.
FAR, RARE = 10, 0.05
_VALUES_KEPT, _PLACES_KEPT, _PROBE_ROWS = 5, 3, 256


class Cells(NamedTuple):
    """How many cells hold one value, and where the first few are."""

    rows: int
    places: tuple[str, ...]

    def merge(self, other: "Cells") -> "Cells":
        return Cells(self.rows + other.rows, (self.places + other.places)[:_PLACES_KEPT])


@dataclass(frozen=True)
class Extremes:
    """A column's few outlying values, and the range of its other cells, which may be empty."""

    low: float
    high: float
    outlying: dict[float, Cells]

    @classmethod
    def of(cls, x: np.ndarray, low: float, high: float, place: Callable[[int], str]) -> "Extremes":
        """`low` and `high` are those of `x`. They and a probe spare most columns a full pass."""
        if (low, high) == (0, 1):  # An indicator or a proportion.
            return cls(0.0, 1.0, {})
        probe = np.sort(x[:: max(1, len(x) // _PROBE_ROWS)])
        trim = min(int(RARE * len(probe)) + 1, (len(probe) - 1) // 2)
        reach = FAR * (probe[-1 - trim] - probe[trim])
        least, most = probe[trim] - reach, probe[-1 - trim] + reach
        if least <= low and high <= most and MISSING_CODES.isdisjoint([low, high]):
            return cls(float(low), float(high), {})
        x = np.ascontiguousarray(x)
        codes = [code for code in MISSING_CODES if low <= code <= high]
        aside = (x < least) | (x > most) | np.isin(x, codes)
        rest = x[~aside]
        low, high, values = _outermost(
            rest.min(initial=np.inf), rest.max(initial=-np.inf), np.unique(x[aside])
        )
        found = {value: np.flatnonzero(x == value) for value in values}
        cells = (
            Cells(len(at), tuple(map(place, at[:_PLACES_KEPT].tolist()))) for at in found.values()
        )
        return cls(low, high, dict(zip(values, cells, strict=True)))

    def merge(self, other: "Extremes") -> "Extremes":
        low, high = min(self.low, other.low), max(self.high, other.high)
        if not (self.outlying or other.outlying):
            return Extremes(low, high, {})
        cells = dict(self.outlying)
        for value, more in other.outlying.items():
            cells[value] = cells[value].merge(more) if value in cells else more
        low, high, values = _outermost(low, high, np.array(sorted(cells)))
        return Extremes(low, high, {value: cells[value] for value in values})

    def suspects(self, rows: int) -> "Extremes":
        """The outlying values that stay far from the rest once nearer ones have joined it."""
        low, high, found = self.low, self.high, {}
        if low > high:
            return Extremes(low, high, {})
        for value in sorted(self.outlying, key=lambda x: max(self.low - x, x - self.high)):
            gap, width = max(low - value, value - high), high - low
            if value in MISSING_CODES:
                apart = gap > max(width / 2 if abs(value) > 100 else width, abs(value) / 4)
                is_suspect = apart or value < 0 <= low
            else:
                is_suspect = gap > FAR * width > 0 and self.outlying[value].rows <= RARE * rows
            if is_suspect:
                found[value] = self.outlying[value]
            else:
                low, high = min(low, value), max(high, value)
        return Extremes(low, high, {x: each for x, each in found.items() if not low <= x <= high})

    def describe(self, name: str) -> str:
        def where(cells: Cells) -> str:
            more = cells.rows - len(cells.places)
            return ", ".join(cells.places) + (f" and {more:,} more" if more else "")

        found = "; ".join(f"{x:.10g} in {where(cells)}" for x, cells in self.outlying.items())
        return f"{name!r} is {found}, but otherwise from {self.low:.6g} to {self.high:.6g}."


def _outermost(low: float, high: float, values: np.ndarray) -> tuple[float, float, list[float]]:
    """The range widened over all but the ends of the sorted `values`, and those still outside."""
    inner = values[_VALUES_KEPT:-_VALUES_KEPT]
    low, high = float(inner.min(initial=low)), float(inner.max(initial=high))
    return low, high, values[(values < low) | (values > high)].tolist()
