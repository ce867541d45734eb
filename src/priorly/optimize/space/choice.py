"""A parameter whose options have no order, and how alike the kernel takes them to be."""

import copy
import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from priorly.data import as_numbers, read_table
from priorly.data.cells import kind_of, level_value
from priorly.models import InputError

from .parameters import Conditions

# The root mean square distance between options, where a number's whole range is 1.
OPTION_DISTANCE = 0.5
# Descriptors never say everything, so this share of a squared distance ignores them.
UNDESCRIBED_SHARE = 0.2


def loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def is_empty(cell: object) -> bool:
    return pd.isna(cell) is True or (isinstance(cell, str) and not cell.strip())


def _meaning(text: str) -> str | float:
    """Spreadsheets change how an option is spelled: 1 becomes 1.0, and True becomes TRUE."""
    value = level_value(text.strip().capitalize())
    return loosely(text) if value is None else value


class _Spellings:
    """Finds a cell among labels: by its exact text, or else by a meaning that only one has."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._exact = {label: index for index, label in enumerate(labels)}
        self._loose: dict[str | float, int | None] = {}
        for label, index in self._exact.items():
            self._loose[_meaning(label)] = None if _meaning(label) in self._loose else index

    def find(self, cell: object) -> int | None:
        # An option such as None is written as an empty cell.
        for text in [str(cell), "None", "nan", ""] if is_empty(cell) else [str(cell)]:
            if text in self._exact:
                return self._exact[text]
        return self._loose.get(_meaning(str(cell)))


@dataclass(frozen=True, init=False)
class Choice:
    """One of a list of options, which have no order and may be any objects.

    `descriptors` is a frame or a file of numbers with a row for each option, named in its index or
    in a column. Options with like numbers are expected to behave alike. `when` is as for `Real`.
    """

    options: tuple[Any, ...]
    when: Conditions = field(repr=False, hash=False)
    descriptors: pd.DataFrame | None = field(repr=False, compare=False)
    # Options that trials used but that are no longer proposed. They lie beyond the unit interval.
    retired: tuple[Any, ...] = field(repr=False, compare=False)

    def __init__(
        self, options: Iterable[Any], *, descriptors: Any = None, when: Conditions = None
    ) -> None:
        # A set's order changes between processes, and the suggestions would change with it.
        if isinstance(options, str | Set | Mapping) or not isinstance(options, Iterable):
            raise InputError(
                f"Choice takes a list of options, such as ['a', 'b'], not {options!r}."
            )
        vars(self).update(options=tuple(options), when=when, retired=(), descriptors=None)
        if not self.options:
            raise InputError("Choice needs at least one option.")
        for label, count in Counter(self.labels).most_common(1):
            if count > 1:
                raise InputError(f"Choice lists {label!r} more than once.")
        if descriptors is not None:
            vars(self).update(descriptors=_described(self.labels, descriptors))

    @property
    def size(self) -> int:
        return len(self.options)

    @property
    def known(self) -> tuple[Any, ...]:
        return self.options + self.retired

    @property
    def labels(self) -> list[str]:
        """The known options as a file would hold them."""
        return [str(option) for option in self.known]

    def find(self, cell: object) -> int | None:
        """The place among the known options of the one that `cell` spells."""
        return self._spellings.find(cell)

    def remembering(self, cells: Iterable[Any]) -> "Choice":
        """This choice, with options that it lacks as retired ones."""
        unknown = {_meaning(str(cell)): cell for cell in cells if self.find(cell) is None}
        extended = copy.copy(self)
        vars(extended).update(retired=self.retired + tuple(unknown.values()))
        for cached in ("_spellings", "coordinates"):
            vars(extended).pop(cached, None)
        return extended

    def describe(self, value: object) -> str:
        return str(value)

    def index(self, units: np.ndarray) -> np.ndarray:
        return (np.asarray(units) * self.size - 1e-9).astype(int)

    def unit_of(self, indices: np.ndarray) -> np.ndarray:
        return (indices + 0.5) / self.size

    def from_unit(self, units: np.ndarray) -> np.ndarray:
        return np.fromiter(self.known, dtype=object)[self.index(units)]

    def levels(self) -> np.ndarray:
        return self.unit_of(np.arange(self.size))

    def snap(self, units: np.ndarray) -> np.ndarray:
        return self.unit_of(self.index(units.clip(0, 1)))

    @functools.cached_property
    def coordinates(self) -> np.ndarray:
        """A row for each known option, for the kernel to measure distances between."""
        gram = np.eye(len(self.known)) / 2
        if self.descriptors is None:
            return OPTION_DISTANCE * np.sqrt(gram)
        names = _Spellings(self.descriptors.index)
        found = [names.find(label) for label in self.labels]
        described = np.flatnonzero([row is not None for row in found])
        values = self.descriptors.to_numpy()[[row for row in found if row is not None]]
        values = values[:, np.ptp(values, axis=0) > 0]
        if values.size:
            scores = (values - values.mean(axis=0)) / values.std(axis=0)
            scores /= np.sqrt(2 * scores.var(axis=0, ddof=1).sum())
            block = np.ix_(described, described)
            gram[block] += (1 - UNDESCRIBED_SHARE) * (scores @ scores.T - gram[block])
        return OPTION_DISTANCE * np.linalg.cholesky(gram)

    @functools.cached_property
    def _spellings(self) -> _Spellings:
        return _Spellings(self.labels)


def _described(labels: list[str], source: Any) -> pd.DataFrame:
    """The table's numeric columns, indexed by the text that names its rows."""
    table = read_table(source)

    def missing_from(names: Iterable[Any]) -> list[str]:
        spellings = _Spellings(map(str, names))
        return [label for label in labels if spellings.find(label) is None]

    # Row numbers come last, since they may spell numbered options by accident.
    columns = [name for name in table if name == table.columns[0] or table[name].dtype.kind != "f"]
    keys = [*columns, None] if isinstance(table.index, pd.RangeIndex) else [None, *columns]
    missing = {key: missing_from(table.index if key is None else table[key]) for key in keys}
    key = min(missing, key=lambda key: len(missing[key]))
    if missing[key]:
        raise InputError(
            f"The descriptors have no row for {missing[key][0]!r}. Name each option in their index "
            "or in a column."
        )
    names = pd.Index([str(name) for name in (table.index if key is None else table[key])])
    if names.has_duplicates:
        raise InputError(f"The descriptors have two rows for {names[names.duplicated()][0]!r}.")
    numeric = [name for name in table if name != key and _holds_numbers(table[name])]
    if not numeric:
        raise InputError("The descriptors have no column of numbers.")
    numbers = pd.DataFrame({name: as_numbers(table[name], name) for name in numeric}, index=names)
    complete = np.isfinite(numbers).all(axis=1).to_numpy()
    for label in missing_from(names[complete]):
        row = numbers.iloc[_Spellings(names).find(label)]
        raise InputError(
            f"The descriptor {row.index[~np.isfinite(row)][0]!r} has no finite value for "
            f"{label!r}. Fill it in, or remove that column."
        )
    return numbers[complete]


def _holds_numbers(cells: pd.Series) -> bool:
    return cells.dtype.kind == "b" or kind_of(cells) == "number"
