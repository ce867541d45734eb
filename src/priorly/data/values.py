"""One chunk's used columns as checked numbers and labels, without the incomplete rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorly.models import InputError

from .cells import as_days, as_labels, as_numbers, row_name
from .formula import require_columns
from .recipe import Recipe
from .sources import Chunk, require_length

# Squares of larger values, summed over rows, overflow.
LARGEST = 1e150

_MISSING_FIX = {
    "error": 'Fill it in, or leave out incomplete rows with missing="drop" (--missing drop).',
    "predict": "Fill it in or remove the row: a prediction never drops a row.",
}


@dataclass(frozen=True)
class Values:
    """`block` holds `recipe.numbers` side by side, and may be the caller's own array.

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

    @property
    def dropped(self) -> int:
        return len(self.index) - len(self.kept)

    def part(self, rows: slice) -> "Values":
        numbers, labels, roles = (
            {name: column[rows] for name, column in columns.items()}
            for columns in (self.numbers, self.labels, self.roles)
        )
        block, kept = self.block[rows], self.kept[rows]
        return Values(block, self.low, self.high, numbers, labels, roles, self.index, kept)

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


def read_values(
    chunk: Chunk,
    recipe: Recipe,
    missing: str,
    known: Mapping[str, Collection[str]],
    *,
    response: bool = True,
) -> Values:
    """`missing` is "error", "drop" or "predict". `known` has the levels learned so far."""
    target, index = recipe.formula.response, chunk.index
    require_columns(recipe.columns(chunk.given if response else [*chunk.given, "y"]), chunk.names)
    block = _numeric_block(chunk, recipe)
    labels = {name: as_labels(chunk.frame[name], known.get(name, ())) for name in recipe.categories}
    cells = {role: chunk.frame[name] for role, name in recipe.row_columns.items()}
    titles = {"y": target.name, **recipe.row_columns}
    others = {}
    if response and "y" not in chunk.given:
        if target.is_column:
            cells["y"] = chunk.frame[target.name]
        else:
            others = {name: _numbers(chunk, recipe, name) for name in target.sources}
    for role, given in chunk.given.items():
        require_length(given, role, len(index))
        cells[role] = given if given.ndim else np.full(len(index), given)
    roles = {
        role: as_labels(_series(column, index))
        if role == "y" and recipe.response_kind == "levels"
        else _role_numbers(column, index, titles.get(role, role))
        for role, column in cells.items()
    }

    low, high = _ranges(block)
    suspects = {recipe.numbers[column]: block[:, column] for column in np.flatnonzero(low != low)}
    titled = [(titles.get(role, role), column) for role, column in roles.items()]
    complete = np.ones(len(index), bool)
    for name, column in [*suspects.items(), *labels.items(), *others.items(), *titled]:
        absent = pd.isna(column)
        if missing != "drop" and absent.any():
            more = f" and {absent.sum() - 1:,} more" if absent.sum() > 1 else ""
            raise InputError(
                f"{name!r} is missing (empty or NaN) in {row_name(index, absent.argmax())}{more}. "
                + _MISSING_FIX[missing]
            )
        complete &= ~absent
    kept = np.flatnonzero(complete)
    if len(kept) < len(index):
        block = block[kept]
        low, high = _ranges(block)
        labels, others, roles = (
            {name: column[kept] for name, column in columns.items()}
            for columns in (labels, others, roles)
        )

    numbers = others | dict(zip(recipe.numbers, block.T, strict=True))
    values = Values(block, low, high, numbers, labels, roles, index, kept)
    for position in np.flatnonzero((low < -LARGEST) | (high > LARGEST)):
        values.require_finite(block[:, position], recipe.numbers[position])
    for role, column in roles.items():
        if role != "y":
            fix = f"The {role} must be positive and finite: correct it or remove the row."
            values.require((column > 0) & (column <= LARGEST), column, titles.get(role, role), fix)
    return values


def _numeric_block(chunk: Chunk, recipe: Recipe) -> np.ndarray:
    names: Sequence[str] = recipe.numbers
    is_array = chunk.is_numeric_array and "date" not in recipe.kinds.values()
    if is_array and list(names) == chunk.names:
        return np.asarray(chunk.table)
    block = np.empty((len(chunk.table), len(names)), order="F")
    for position, name in enumerate(names):
        block[:, position] = _numbers(chunk, recipe, name)
    return block


def _numbers(chunk: Chunk, recipe: Recipe, name: str) -> np.ndarray:
    cells = chunk.frame[name]
    if recipe.kinds.get(name) == "date":
        return as_days(cells, name)
    try:
        return as_numbers(cells, name)
    except InputError as error:
        if name not in recipe.kinds or cells.dtype.kind in "cM":
            raise
        way = f"write C(`{name}`)" if recipe.formula.text else "make it a pandas Categorical"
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
