"""One chunk's used columns as checked numbers and labels, without the incomplete rows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..cells import as_labels
from ..dates import as_days
from ..formula.parser import require_columns
from ..read.numbers import as_numbers
from ..read.sources import Chunk, require_length
from ..read.text import row_name
from .schema import Schema

# Squares of larger values, summed over rows, overflow.
LARGEST = 1e150

_MISSING_FIX = {
    "error": 'Fill it in, or leave out incomplete rows with missing="drop" (--missing drop).',
    "predict": "Fill it in or remove the row: a prediction never drops a row.",
}


@dataclass(frozen=True)
class Dropped:
    """The number of incomplete rows, and of missing cells in each column."""

    rows: int
    cells: Counter[str]

    def merge(self, other: "Dropped") -> "Dropped":
        return Dropped(self.rows + other.rows, self.cells + other.cells)

    def no_rows_error(self) -> InputError:
        if not self.rows:
            return InputError("The data has no rows. A fit needs at least one.")
        [(name, count)] = self.cells.most_common(1)
        return InputError(
            f"No rows are left: all {self.rows:,} have a missing value, {count:,} of them in "
            f"{name!r}. Fill that column in, or leave it out of the model."
        )


@dataclass(frozen=True)
class CheckedColumns:
    """`block` holds `schema.numbers` side by side, and may be the caller's own array.

    `numbers` has those columns and the response's by name. `roles` has the weights, the exposure
    and a y that needs no transform. `kept` are the positions in the chunk of the complete rows.
    """

    block: np.ndarray
    low: np.ndarray
    high: np.ndarray
    numbers: dict[str, np.ndarray]
    labels: dict[str, pd.Categorical]
    roles: dict[str, Any]
    index: pd.Index
    kept: np.ndarray
    dropped: Dropped

    def part(self, rows: slice) -> "CheckedColumns":
        numbers, labels, roles = (_take(x, rows) for x in (self.numbers, self.labels, self.roles))
        block, kept = self.block[rows], self.kept[rows]
        return replace(self, block=block, numbers=numbers, labels=labels, roles=roles, kept=kept)

    def row(self, position: int) -> str:
        return row_name(self.index, self.kept[position])

    def require(self, valid: np.ndarray, column: np.ndarray, name: str, fix: str) -> None:
        if not valid.all():
            position = int(valid.argmin())
            raise InputError(f"{name!r} is {column[position]:g} in {self.row(position)}. {fix}")

    def require_finite(self, column: np.ndarray, name: str) -> None:
        fix = (
            f"Values must be finite and within ±{LARGEST:g}: correct or rescale the data, and "
            "check that each transform is defined there (log needs positive values)."
        )
        self.require(np.abs(column) <= LARGEST, column, name, fix)


def require_policy(missing: str) -> None:
    if missing not in ("error", "drop"):
        raise InputError(f'missing must be "error" or "drop", not {missing!r}.')


def check_columns(
    chunk: Chunk,
    schema: Schema,
    missing: str,
    known: Mapping[str, Collection[str]],
    *,
    response: bool = True,
) -> CheckedColumns:
    """`missing` is "error", "drop" or "predict". `known` has the levels learned so far."""
    target, index = schema.formula.response, chunk.index
    require_columns(schema.columns(chunk.given if response else [*chunk.given, "y"]), chunk.names)
    block = _numeric_block(chunk, schema)
    labels = {name: as_labels(chunk.frame[name], known.get(name, ())) for name in schema.categories}
    titles = {"weights": "weights", "exposure": "exposure", "y": target.name, **schema.row_columns}
    from_table = response and "y" not in chunk.given
    roles = _roles(chunk, schema, titles, from_table and target.is_column)
    in_response = target.sources if from_table and not target.is_column else ()
    others = {name: _numbers(chunk, schema, name) for name in in_response}

    low, high = _ranges(block)
    suspects = [(schema.numbers[at], block[:, at]) for at in np.flatnonzero(np.isnan(low))]
    titled = [(titles[role], column) for role, column in roles.items()]
    kept, dropped = _complete(
        [*suspects, *labels.items(), *others.items(), *titled], index, missing
    )
    if dropped.rows:
        block = block[kept]
        low, high = _ranges(block)
        labels, others, roles = (_take(columns, kept) for columns in (labels, others, roles))

    numbers = others | dict(zip(schema.numbers, block.T, strict=True))
    values = CheckedColumns(block, low, high, numbers, labels, roles, index, kept, dropped)
    for position in np.flatnonzero((low < -LARGEST) | (high > LARGEST)):
        values.require_finite(block[:, position], schema.numbers[position])
    for role, column in roles.items():
        if role != "y":
            fix = f"The {role} must be positive and finite: correct it or remove the row."
            values.require((column > 0) & (column <= LARGEST), column, titles[role], fix)
    return values


def _roles(chunk: Chunk, schema: Schema, titles: dict[str, str], read_y: bool) -> dict[str, Any]:
    index = chunk.index
    cells = {role: chunk.frame[titles[role]] for role in [*schema.row_columns] + ["y"] * read_y}
    for role, given in chunk.given.items():
        require_length(given, role, len(index))
        cells[role] = given if given.ndim else np.full(len(index), given)
    return {
        role: as_labels(_series(column, index))
        if role == "y" and schema.response_kind == "levels"
        else _role_numbers(column, index, titles[role])
        for role, column in cells.items()
    }


def _complete(
    columns: list[tuple[str, Any]], index: pd.Index, missing: str
) -> tuple[np.ndarray, Dropped]:
    complete, cells = np.ones(len(index), bool), Counter[str]()
    for name, column in columns:
        absent = pd.isna(column)
        cells[name] = count = int(absent.sum())
        if count and missing != "drop":
            more = f" and {count - 1:,} more" if count > 1 else ""
            raise InputError(
                f"{name!r} is missing (empty or NaN) in {row_name(index, absent.argmax())}{more}. "
                + _MISSING_FIX[missing]
            )
        complete &= ~absent
    kept = np.flatnonzero(complete)
    return kept, Dropped(len(index) - len(kept), cells)


def _take(columns: dict[str, Any], rows: slice | np.ndarray) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


def _numeric_block(chunk: Chunk, schema: Schema) -> np.ndarray:
    names: Sequence[str] = schema.numbers
    is_array = chunk.is_numeric_array and "date" not in schema.kinds.values()
    if is_array and list(names) == chunk.names:
        return np.asarray(chunk.table)
    block = np.empty((len(chunk.table), len(names)), order="F")
    for position, name in enumerate(names):
        block[:, position] = _numbers(chunk, schema, name)
    return block


def _numbers(chunk: Chunk, schema: Schema, name: str) -> np.ndarray:
    cells = chunk.frame[name]
    if schema.kinds.get(name) == "date":
        return as_days(cells, name)
    try:
        return as_numbers(cells, name)
    except InputError as error:
        if name not in schema.kinds or cells.dtype.kind in "cM":
            raise
        way = f"write C(`{name}`)" if schema.formula.text else "make it a pandas Categorical"
        way = way.replace("`", "") if name.isidentifier() else way
        raise InputError(f"{error} To fit the column as a category, {way}.") from None


def _series(column: np.ndarray | pd.Series, index: pd.Index) -> pd.Series:
    if isinstance(column, pd.Series):
        return column if column.index is index else column.set_axis(index)
    return pd.Series(column, index)


def _role_numbers(column: np.ndarray | pd.Series, index: pd.Index, name: str) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.array(column, float)
    return np.array(as_numbers(_series(column, index), name))


def _ranges(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest value, or NaN if it holds one."""
    return reduce_rows(np.minimum, block, np.inf), reduce_rows(np.maximum, block, -np.inf)


def reduce_rows(function: np.ufunc, block: np.ndarray, initial: float) -> np.ndarray:
    # NumPy is slow along short rows, so 64 of them are first laid side by side.
    whole = len(block) // 64 * 64
    if block.flags.c_contiguous and block.size > 10_000 and whole:
        folded = function.reduce(block[:whole].reshape(whole // 64, -1))
        block = np.vstack([folded.reshape(64, -1), block[whole:]])
    return function.reduce(block, initial=initial)
