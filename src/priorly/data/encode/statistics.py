"""What an encoding learns from the training rows: ranges, levels and transforms' state."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorly.models import InputError, Summary

from ..cells import Kind, level_value
from ..dates import date_of
from ..formula.parser import MAX_COLUMNS
from ..formula.transforms import Spread, State
from ..read.sources import Chunk
from ..rows import Sample, row_keys
from .checked_columns import CheckedColumns, Dropped, reduce_rows
from .schema import Schema

# Spline knots and orthogonal polynomials come from a uniform sample of this many rows.
STATE_ROWS = 100_000
MAX_UNDECLARED_LEVELS = 200


@dataclass(frozen=True)
class Input:
    """A raw input over the training rows. `typical` is its mean or its commonest level."""

    kind: Kind
    levels: tuple[str, ...] = ()
    low: Any = None
    high: Any = None
    typical: Any = None


@dataclass(frozen=True)
class _Levels:
    """Rows for each level, in order of declaration if the column is a pandas Categorical."""

    name: str
    counts: dict[str, int]
    declared: bool

    def __post_init__(self) -> None:
        if len(self.counts) > MAX_COLUMNS and self.count > MAX_COLUMNS:
            raise InputError(
                f"{self.name!r} has more than {MAX_COLUMNS:,} different values, so it looks like "
                f"an identifier. Leave it out, as in y ~ . - {_quoted(self.name)}."
            )

    @classmethod
    def of(cls, name: str, labels: pd.Categorical, cells: Any) -> "_Levels":
        counts = np.bincount(labels.codes, minlength=len(labels.categories)).tolist()
        declared = isinstance(cells.dtype, pd.CategoricalDtype)
        return cls(name, dict(zip(labels.categories.tolist(), counts, strict=True)), declared)

    @property
    def count(self) -> int:
        return sum(map(bool, self.counts.values()))

    def merge(self, other: "_Levels") -> "_Levels":
        counts = Counter(self.counts)
        counts.update(other.counts)
        return _Levels(self.name, counts, self.declared and other.declared)

    def ordered(self) -> tuple[str, ...]:
        levels = [level for level, count in self.counts.items() if count]
        if not self.declared:
            levels.sort()
            if all(level_value(level) is not None for level in levels):
                levels.sort(key=lambda level: level_value(level) or 0.0)
        return tuple(levels)


@dataclass(frozen=True)
class _Argument:
    """The values passed to one stateful transform."""

    moments: Summary
    low: float
    high: float
    sample: Sample

    @classmethod
    def of(cls, x: np.ndarray, keys: np.ndarray) -> "_Argument":
        moments = Summary.of(np.empty((len(x), 0)), x)
        return cls(moments, x.min(), x.max(), Sample.of(STATE_ROWS, keys, x))

    def merge(self, other: "_Argument") -> "_Argument":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return _Argument(
            self.moments.merge(other.moments), low, high, self.sample.merge(other.sample)
        )

    def spread(self) -> Spread:
        rows, mean, sd = self.moments.rows, self.moments.means[0], self.moments.sds[0]
        return Spread(rows, mean, sd, self.low, self.high, self.sample.arrays[0])


@dataclass(frozen=True)
class Statistics:
    """Statistics of some rows. `levels` has the response's under the key None."""

    rows: int
    dropped: Dropped
    low: np.ndarray
    high: np.ndarray
    total: np.ndarray
    levels: dict[str | None, _Levels]
    arguments: dict[str, _Argument]

    @classmethod
    def of(cls, chunk: Chunk, values: CheckedColumns, schema: Schema) -> "Statistics":
        levels: dict[str | None, _Levels] = {
            name: _Levels.of(name, labels, chunk.frame[name])
            for name, labels in values.labels.items()
        }
        if schema.response_kind == "levels":
            labels = values.roles["y"]
            levels[None] = _Levels.of(schema.formula.response.name, labels, labels.codes)
        arguments = {}
        for call in schema.formula.stateful if len(values.kept) else ():
            x = call.arguments[0].evaluate(values.numbers, {})
            values.require_finite(x, call.arguments[0].name)
            arguments[call.name] = _Argument.of(x, row_keys(chunk.start + values.kept, 0))
        total = reduce_rows(np.add, values.block, 0.0)
        return cls(
            len(values.kept), values.dropped, values.low, values.high, total, levels, arguments
        )

    def merge(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.rows + other.rows,
            self.dropped.merge(other.dropped),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.total + other.total,
            _merge_each(self.levels, other.levels),
            _merge_each(self.arguments, other.arguments),
        )

    def inputs(self, schema: Schema) -> dict[str, Input]:
        inputs = {}
        means = np.clip(self.total / self.rows, self.low, self.high)
        ranges = np.column_stack([self.low, self.high, means]).tolist()
        for name, numbers in zip(schema.numbers, ranges, strict=True):
            if schema.kinds[name] == "date":
                inputs[name] = Input("date", (), *map(date_of, numbers))
            else:
                inputs[name] = Input("number", (), *numbers)
        stated = {factor.sources[0] for factor in schema.formula.factors if factor.is_category}
        for name in schema.categories:
            found = self.levels[name]
            if not found.declared and name not in stated:
                self._refuse_identifier(name, found.count)
            levels = found.ordered()
            inputs[name] = Input(
                "category", levels, typical=max(levels, key=found.counts.__getitem__)
            )
        return {name: inputs[name] for name in schema.formula.inputs}

    def _refuse_identifier(self, name: str, count: int) -> None:
        if count > min(MAX_UNDECLARED_LEVELS, max(20, self.rows / 2)) or count == self.rows > 5:
            raise InputError(
                f"{name!r} has {count:,} different values in {self.rows:,} rows, so it looks like "
                f"an identifier or free text. Leave it out, as in y ~ . - {_quoted(name)}, or "
                f"write C({_quoted(name)}) to give each value a coefficient."
            )

    def states(self, schema: Schema) -> dict[str, State]:
        states = {}
        for call in schema.formula.stateful:
            assert call.transform is not None
            try:
                state = call.transform.learn(self.arguments[call.name].spread())
            except InputError as error:
                raise InputError(f"Cannot compute {call.name}: {error}.") from None
            states[call.name] = tuple(map(float, state))
        return states

    def response_levels(self) -> tuple[str, ...] | None:
        if None not in self.levels:
            return None
        found = self.levels[None]
        if found.count != 2:
            raise InputError(
                f"The response {found.name!r} must have two levels, but has {found.count}: "
                f"{', '.join(found.ordered()[:10])}. Recode it, or choose another likelihood."
            )
        return found.ordered()


def _merge_each(first: dict, second: dict) -> dict:
    return first | {key: first[key].merge(x) if key in first else x for key, x in second.items()}


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
