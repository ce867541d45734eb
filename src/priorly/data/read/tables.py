"""Files, folders and frames read as pandas frames, whole or in chunks, and CSV written safely."""

import csv
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from priorly.models import InputError

from .delimited import FORMULA_START, csv_frames, xlsx_frame
from .numbers import NUMBER, parse_numbers
from .text import require_distinct

CHUNK_CELLS = 2_000_000
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".xlsx", *PARQUET)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def comes_from(source: Any, *packages: str) -> bool:
    """Whether an object belongs to an optional package, without importing the package."""
    return type(source).__module__.partition(".")[0] in packages


def is_dask(source: Any) -> bool:
    return comes_from(source, "dask", "dask_expr")


def is_table(source: Any) -> bool:
    """Whether `source` names its columns, as opposed to an array."""
    named = hasattr(source, "columns") or isinstance(source, Mapping | pd.Series)
    return named or is_path(source) or comes_from(source, "polars")


def read_table(source: Any) -> pd.DataFrame:
    """A CSV, TSV, Parquet or xlsx file, a folder of them, a frame or a dict of columns.

    A file's column is numeric if every cell is a number or missing. Any other column is text, in
    which numbers have a decimal point whatever the file used: `as_numbers` reads it.
    """
    if not is_path(source):
        return as_frame(source)
    frame = read_cells(source)
    return _with_numbers(frame) if _is_text(source) else frame


def read_cells(source: Any) -> pd.DataFrame:
    """As `read_table`, but a text file's cells stay text, so that a level "01" keeps its zero."""
    if not is_path(source):
        return as_frame(source)
    return pd.concat([frame for _, frame, _ in path_frames(source)], ignore_index=True)


def chunks(source: Any) -> Iterator[pd.DataFrame]:
    """The rows of `read_table(source)` in frames of bounded size, of which there is at least one.

    A file's index counts on from one frame to the next.
    """
    if not is_path(source):
        for part in source.partitions if is_dask(source) else [source]:
            yield as_frame(part)
        return
    start, is_text = 0, _is_text(source)
    for _, frame, _ in path_frames(source):
        frame.index = pd.RangeIndex(start, start + len(frame))
        start += len(frame)
        yield _with_numbers(frame) if is_text else frame


def write_csv(
    frame: pd.DataFrame, destination: str | os.PathLike | TextIO, header: bool = True
) -> None:
    """Write every digit, and an apostrophe before text that a spreadsheet would run."""

    def guarded(cell: Any) -> Any:
        runs = isinstance(cell, str) and re.match(FORMULA_START, cell)
        return f"'{cell}" if runs and not re.fullmatch(NUMBER, cell) else cell

    safe = frame.rename(columns=guarded)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufmM":
            safe.isetitem(position, pd.array([guarded(cell) for cell in column], dtype=object))
    try:
        safe.to_csv(destination, header=header, index=False, lineterminator="\n")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {destination}: {error.strerror or error}.") from None


def as_frame(source: Any) -> pd.DataFrame:
    """A table in memory as a pandas frame with distinct text names; numbered columns are x0, x1."""
    if is_dask(source):
        source = source.compute()
    if comes_from(source, "polars", "pyarrow"):
        source = (source.collect() if hasattr(source, "collect") else source).to_pandas()
    if isinstance(source, Mapping) and source and all(map(np.isscalar, source.values())):
        source = [source]
    try:
        frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read this {type(source).__name__} as a table: {error}. "
            "Pass a file's path, a dataframe or a dict of columns of one length."
        ) from None
    given = frame.columns.tolist()
    names = [f"x{name}" if isinstance(name, int) else str(name) for name in given]
    if names != given:
        frame = frame.set_axis(names, axis=1)
    require_distinct(names)
    return frame


def files_of(source: Any) -> list[Path]:
    """The file itself, or the tables within a folder in order of name."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {str(path)!r}. Check the path.")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES and file.is_file()
        if not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"The folder {str(path)!r} holds no CSV, TSV, Parquet or xlsx file.")
    # Padding the digits puts part.2 before part.10.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def path_frames(
    source: Any, columns: Collection[str] | None = None
) -> Iterator[tuple[Path, pd.DataFrame, float]]:
    """Each chunk of a file or folder, with its file and the fraction of all bytes read."""
    files = files_of(source)
    sizes = [max(1, file.stat().st_size) for file in files]
    done, total, names = 0, sum(sizes), None
    for file, size in zip(files, sizes, strict=True):
        for frame, fraction in file_frames(file, Path(source).expanduser(), columns):
            names = set(frame.columns) if names is None else names
            if different := names ^ set(frame.columns):
                raise InputError(
                    f"Only one of {files[0].name} and {file.name} has the column "
                    f"{min(different)!r}. The files of a folder must have the same columns."
                )
            yield file, frame, (done + fraction * size) / total
        done += size


def file_frames(
    file: Path, root: Path, columns: Collection[str] | None = None, group: int | None = None
) -> Iterator[tuple[pd.DataFrame, float]]:
    """Chunks of one file or Parquet row group, each indexed by its rows' places in the file."""
    suffix, start = file.suffix.lower(), 0
    # Partitioned data sets keep some columns in folder names, such as year=2024.
    folders = [part.split("=", 1) for part in file.relative_to(root).parent.parts if "=" in part]
    with reading(file):
        if suffix in PARQUET:
            frames = _parquet_frames(file, columns, group)
            start = sum(row_group_sizes(file)[:group]) if group else 0
        elif suffix in (".xlsx", ".xlsm"):
            frames = iter([(xlsx_frame(file), 1.0)])
        else:
            frames = csv_frames(file)
        for frame, fraction in frames:
            frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            for name, value in folders:
                frame[name] = frame.get(name, value)
            frame = as_frame(frame)
            yield frame if columns is None else frame.filter(items=columns), fraction


def row_group_sizes(file: Path) -> list[int]:
    with reading(file):
        metadata = parquet.read_metadata(file)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


@contextmanager
def reading(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(
            f'{file.name} is not UTF-8 text. Save it as "CSV UTF-8", xlsx or Parquet.'
        ) from None
    except (OSError, ValueError, KeyError, BadZipFile, csv.Error, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {file.name}: {error}. It must be UTF-8 CSV or TSV, Parquet or xlsx."
        ) from None


def _parquet_frames(
    path: Path, columns: Collection[str] | None, group: int | None
) -> Iterator[tuple[pd.DataFrame, float]]:
    # Without these options Arrow holds a whole row group, or the whole file, in memory.
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        empty = file.schema_arrow.empty_table().to_pandas()
        names = [name for name in map(str, empty.columns) if columns is None or name in columns]
        done, total = 0, file.metadata.num_rows
        for batch in file.iter_batches(
            max(CHUNK_CELLS // max(1, len(names)), 2 * len(names)),
            row_groups=None if group is None else [group],
            columns=None if columns is None or len(names) < len(columns) else names,
        ):
            done += batch.num_rows
            yield batch.to_pandas(split_blocks=True), done / total
        if done == 0:
            yield empty, 1.0


def _is_text(source: Any) -> bool:
    return any(file.suffix.lower() not in PARQUET for file in files_of(source))


def _with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: _typed(cells) for name, cells in frame.items()}, index=frame.index)


def _typed(cells: pd.Series) -> pd.Series | np.ndarray:
    if cells.dtype != "str":
        return cells
    numbers, stray = parse_numbers(cells)
    if stray.any():
        return cells
    if len(cells) and cells.str.fullmatch(r"-?[0-9]{1,18}").all():
        return cells.astype("int64[pyarrow]").to_numpy("int64")
    return numbers
