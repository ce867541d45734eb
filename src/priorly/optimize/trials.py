"""A table of trials, checked and turned into a history."""

import difflib
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from priorly.data import as_numbers
from priorly.data.cells import level_value
from priorly.data.read.tables import is_path, read_cells
from priorly.data.read.text import as_text, row_name
from priorly.models import InputError

from .history import FAILED, History
from .parameters import Choice, Integer, Real
from .space import Space


@dataclass(frozen=True)
class Goal:
    """The outcome's column, and which way is better."""

    column: str
    maximize: bool

    @classmethod
    def stated(cls, minimize: str | None, maximize: str | None) -> "Goal":
        column = maximize if minimize is None else minimize
        if not isinstance(column, str) or (minimize is not None and maximize is not None):
            raise InputError(
                "State the direction: give the outcome's column as either minimize or maximize "
                "(--minimize or --maximize), and not both."
            )
        return cls(column, maximize is not None)

    @property
    def sign(self) -> int:
        """An outcome times this is a loss, and the other way round."""
        return -1 if self.maximize else 1


def read_trials(source: Any, space: Space, goal: Goal) -> tuple[pd.DataFrame, History]:
    """The table with its parameters and outcome converted, and the same trials as a history."""
    if goal.column in space.parameters:
        raise InputError(f"{goal.column!r} is both a parameter and the outcome. Rename one.")
    used = [*space.parameters, goal.column]
    blank = source is None or (is_path(source) and is_blank_file(Path(source)))
    table = pd.DataFrame() if blank else read_cells(source)
    if table.empty:
        return pd.DataFrame(columns=used), History.empty(space)
    # Parameters such as T and t must not be taken for each other.
    spare = [column for column in table if column not in used]
    if absent := [name for name in used if name not in table]:
        table = table.rename(columns={_take_column(name, spare): name for name in absent})
    filled = np.any([_tidied(table[name]).notna() for name in used], axis=0)
    units, converted = [], {}
    for name, parameter in space.parameters.items():
        if isinstance(parameter, Choice):
            units.append(parameter.levels()[_options(table[name], filled, parameter)])
            converted[name] = parameter.from_unit(units[-1])
        else:
            converted[name] = _numbers(table[name], filled, parameter)
            units.append(parameter.to_unit(converted[name]))
    losses = _losses(table[goal.column], goal)[filled]
    converted[goal.column] = goal.sign * losses
    history = History(space, np.transpose(units), losses)
    return table[filled].assign(**converted).reset_index(drop=True), history


def is_blank_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 16 and not path.read_bytes().strip()


def _tidied(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype.kind in "biuf" else as_text(cells).str.lower()


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _take_column(name: str, columns: list[str]) -> str:
    """Remove from `columns` the one that spells `name` in another case."""
    matches = [column for column in columns if _loosely(column) == _loosely(name)]
    if len(matches) != 1:
        close = difflib.get_close_matches(name, columns, 1)
        hint = f"Is it {close[0]!r}?" if close else f"Their other columns are {columns}."
        raise InputError(f"The trials have no column {name!r}. {hint}")
    columns.remove(matches[0])
    return matches[0]


def _refuse(cells: pd.Series, row: int, fix: str) -> NoReturn:
    cell = cells.iloc[row]
    shown = "empty" if pd.isna(cell) is True or not str(cell).strip() else f"'{cell}'"
    raise InputError(f"{cells.name!r} is {shown} in {row_name(cells.index, row)}. {fix}")


def _numbers(cells: pd.Series, filled: np.ndarray, parameter: Real) -> np.ndarray:
    """Values between steps are kept, since they are what was tried."""
    values = as_numbers(cells, str(cells.name))
    low, high = parameter.low, parameter.high
    # A bound that was rounded when written down is still that bound.
    slack = 1e-5 * (np.array([low, high]) if parameter.log else np.full(2, high - low))
    whole = isinstance(parameter, Integer)
    problems = {
        "Every trial needs a value for each parameter.": np.isnan(values),
        f"That is outside {low:g} to {high:g}: correct it, widen the range or remove the row.": (
            (values < low - slack[0]) | (values > high + slack[1])
        ),
        "It must be a whole number.": whole & (values != np.round(values)),
    }
    for fix, wrong in problems.items():
        if (wrong & filled).any():
            _refuse(cells, int((wrong & filled).argmax()), fix)
    return values[filled].astype(int if whole else float)


def _options(cells: pd.Series, filled: np.ndarray, choice: Choice) -> list[int]:
    """Spreadsheets change how an option is spelled: 1 becomes 1.0, and True becomes TRUE."""

    def meaning(text: str) -> object:
        value = level_value(text.strip().capitalize())
        return _loosely(text) if value is None else value

    exact = choice.labels
    loose = [meaning(label) for label in exact]
    indices = []
    for row in np.flatnonzero(filled).tolist():
        cell = cells.iloc[row]
        # An option None is written as an empty cell.
        absent = pd.isna(cell) is True or (isinstance(cell, str) and not cell)
        text = "None" if absent and "None" in exact else str(cell)
        if text in exact:
            indices.append(exact.index(text))
        elif loose.count(meaning(text)) == 1:
            indices.append(loose.index(meaning(text)))
        else:
            _refuse(cells, row, f"It must be one of {exact}.")
    return indices


def _losses(cells: pd.Series, goal: Goal) -> np.ndarray:
    failed = _tidied(cells).isin(["failed"]).to_numpy()
    try:
        outcomes = as_numbers(cells.mask(failed), goal.column)
    except InputError as error:
        raise InputError(f"{error} For a trial that gave no result, write failed.") from None
    return np.where(failed | np.isinf(outcomes), FAILED, goal.sign * outcomes)
