"""A user's data as a sequence of chunks that can be folded into one result."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from priorly.models import InputError

from .tables import as_frame, comes_from, is_table, path_frames, read_cells

Report = Callable[[float], None]
Given = Mapping[str, Any]


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, from `start` of the whole table.

    `given` holds the y, weights and exposure that were passed as values beside the table.
    """

    table: pd.DataFrame | np.ndarray
    given: Given = field(default_factory=dict)
    start: int = 0
    file: str | None = None

    @property
    def names(self) -> list[str]:
        if isinstance(self.table, pd.DataFrame):
            return self.table.columns.tolist()
        return [f"x{position}" for position in range(self.table.shape[1])]

    @property
    def index(self) -> pd.Index:
        if isinstance(self.table, pd.DataFrame):
            return self.table.index
        return pd.RangeIndex(self.start, self.start + len(self.table))

    @property
    def is_numeric_array(self) -> bool:
        return isinstance(self.table, np.ndarray) and self.table.dtype == float

    @cached_property
    def frame(self) -> pd.DataFrame:
        if isinstance(self.table, pd.DataFrame):
            return self.table
        return pd.DataFrame(self.table, self.index, self.names, copy=False).infer_objects()


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


Result = TypeVar("Result", bound=Mergeable)


class Source:
    """Rows in memory, which are one chunk. Subclasses have many."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def chunks(self, columns: Collection[str] | None = None) -> Iterator[tuple[Chunk, float]]:
        """At least one chunk, each with the fraction read. It need hold only `columns`."""
        yield self.chunk, 1.0

    def fold(
        self, work: Callable[[Chunk], Result], columns: Collection[str], report: Report
    ) -> Result:
        """Apply `work` to every chunk, and merge the results in order."""
        total = None
        for chunk, fraction in self.chunks(columns):
            result = work_on(work, chunk)
            total = result if total is None else total.merge(result)
            report(fraction)
        assert total is not None
        return total


class FileSource(Source):
    """A file or folder, read afresh for each pass unless it is a single chunk."""

    def __init__(self, path: Any, given: Given) -> None:
        self.path = path
        self.given = {role: as_vector(values, role) for role, values in given.items()}
        self.is_folder = Path(path).expanduser().is_dir()
        self.whole: Chunk | None = None

    def chunks(self, columns: Collection[str] | None = None) -> Iterator[tuple[Chunk, float]]:
        if self.whole is not None:
            yield self.whole, 1.0
            return
        start, frames = 0, path_frames(self.path, columns)
        for file, frame, fraction in frames:
            stop = start + len(frame)
            if any(values.ndim and len(values) < stop for values in self.given.values()):
                self.require_lengths(stop + sum(len(rest) for _, rest, _ in frames))
            given = {role: part_of(values, start, stop) for role, values in self.given.items()}
            chunk = Chunk(frame, given, start, file.name if self.is_folder else None)
            if start == 0 and fraction == 1 and columns is None:
                self.require_lengths(stop)
                self.whole = chunk
            yield chunk, fraction
            start = stop
        self.require_lengths(start)

    def require_lengths(self, rows: int) -> None:
        for role, values in self.given.items():
            require_length(values, role, rows)


def work_on(work: Callable[[Chunk], Result], chunk: Chunk) -> Result:
    try:
        return work(chunk)
    except InputError as error:
        raise InputError(f"{chunk.file}: {error}") if chunk.file else error from None


def part_of(values: Any, start: int, stop: int) -> Any:
    if isinstance(values, pd.Series):
        return values.iloc[start:stop]
    return values[start:stop] if values.ndim else values


def whole_chunk(data: Any, given: Given) -> Chunk:
    """All of a file, frame or array in memory."""
    table = read_cells(data) if is_table(data) else as_matrix(data)
    return Chunk(table, {role: as_vector(values, role) for role, values in given.items()})


def as_matrix(data: Any) -> np.ndarray | pd.DataFrame:
    """A matrix, in float64 if it holds real numbers. Records, which have names, make a frame."""
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return as_frame(data)
    array = _as_array(data, "X")
    if array.dtype.names:
        return as_frame(array)
    if array.ndim not in (1, 2):
        raise InputError(
            f"X has shape {array.shape}. Pass a table, or an array of rows by columns."
        )
    array = array[:, None] if array.ndim == 1 else array
    return array.astype(float, copy=False) if array.dtype.kind in "biuf" else array


def as_vector(values: Any, role: str) -> np.ndarray | pd.Series:
    """One value a row, or a zero-dimensional array for one weight or exposure in every row."""
    if comes_from(values, "polars") or isinstance(values, pd.DataFrame):
        frame = as_frame(values)
        values = frame.iloc[:, 0] if frame.shape[1] == 1 else frame
    if isinstance(values, pd.Series):
        return values
    array = _as_array(values, role)
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"{role} has shape {array.shape}. Pass one value for each row.")
    return array.reshape(-1) if array.ndim or role == "y" else array


def require_length(values: Any, role: str, rows: int) -> None:
    if values.ndim and len(values) != rows:
        raise InputError(
            f"{role} has {len(values):,} values but the data has {rows:,} rows. "
            "Pass one value for each row."
        )


def _as_array(values: Any, name: str) -> np.ndarray:
    if comes_from(values, "scipy"):
        raise InputError(f"{name} is a sparse matrix. Pass a dense one: {name}.toarray().")
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Make them all alike.") from None
