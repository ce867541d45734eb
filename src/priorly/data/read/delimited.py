"""CSV and xlsx files as people save them, read as text below their header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from priorly.models import InputError

from .numbers import NUMBER, plain_numbers
from .text import plain_name, require_distinct

HEAD_CHARACTERS = 1 << 18
BLOCK_BYTES = 1 << 20
CHUNK_BYTES = 1 << 24
FORMULA_START = r"[=+\-@\t\r]"

# `write_csv` puts an apostrophe before text that a spreadsheet would run.
_GUARDED = f"^'({FORMULA_START})"
_GROUPING = {".": "[,'’ \xa0\u202f]", ",": "[.'’ \xa0\u202f]"}
_WRITTEN_WITH = {
    mark: rf"[+−-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, group in _GROUPING.items()
}


@dataclass(frozen=True)
class Layout:
    """How a text file is written. `names` is empty for a column that is ignored."""

    delimiter: str
    header_lines: int
    names: list[str]
    decimal_marks: dict[str, str]


def csv_frames(path: Path) -> Iterator[tuple[pd.DataFrame, float]]:
    """Blocks of a delimited file, at least one, each with the fraction of the file read."""
    layout = _layout(path)
    keys = [str(position) for position in range(len(layout.names))]
    ragged = []

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(layout.delimiter + " \t\x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    schema = pa.schema([(key, pa.large_string()) for key in keys])
    try:
        with arrow_csv.open_csv(
            path,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=layout.header_lines - 1,
                column_names=keys,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(column_types=schema),
        ) as reader:
            # The header is read as a row, since Arrow refuses a file with none.
            header_rows = 1
            for table, fraction in _gathered(reader, path.stat().st_size):
                cells, header_rows = table.slice(header_rows).to_pandas(), 0
                yield _tidy(cells, layout.names, layout.decimal_marks), fraction
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"{path.name}: line {row.number} has {row.actual_columns} cells where the header has "
            f"{row.expected_columns}: {row.text[:80]!r}. Complete or remove the line, and put "
            f"quotes around text that contains {layout.delimiter!r}."
        ) from None


def _gathered(blocks: Iterable[pa.RecordBatch], size: int) -> Iterator[tuple[pa.Table, float]]:
    """Blocks joined into chunks no wider than tall. Only the last has a fraction read of 1.

    Arrow reads many blocks ahead, so it needs small ones; each chunk has a cost for every column.
    """
    held: list[pa.RecordBatch] = []
    for done, block in enumerate(blocks):
        if len(held) * BLOCK_BYTES >= CHUNK_BYTES and sum(map(len, held)) >= block.num_columns:
            yield pa.Table.from_batches(held).combine_chunks(), min(0.99, done * BLOCK_BYTES / size)
            held = []
        held.append(block)
    yield pa.Table.from_batches(held).combine_chunks(), 1.0


def xlsx_frame(path: Path) -> pd.DataFrame:
    """A workbook's first sheet of several columns, which passes over a cover, or its longest."""
    cells = pd.DataFrame()
    with pd.ExcelFile(path, engine="openpyxl") as book:
        for name in book.sheet_names:
            sheet = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
            if sheet.shape[1] > 1:
                cells = sheet
                break
            cells = max(cells, sheet, key=len)
    cells = cells.astype("str").fillna("")
    header, names = _header(cells.iloc[:1000].to_numpy().tolist(), path)
    return _tidy(cells.iloc[header + 1 :], names, {})


def _layout(path: Path) -> Layout:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = "".join(file.readlines(HEAD_CHARACTERS))

    def split(delimiter: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        return [(row, reader.line_num) for row in reader]

    def regularity(delimiter: str) -> int:
        width, count = _usual_width([row for row, _ in splits[delimiter]])
        return count if width > 1 else 0

    # A comma is last, because it also appears within numbers and text.
    splits = {mark: split(mark) for mark in "\t;|," if mark in head or mark == ","}
    delimiter = max(splits, key=regularity)
    if not regularity(delimiter):
        delimiter = ","
    rows = [row for row, _ in splits[delimiter]]
    header, names = _header(rows, path)
    first_line = splits[delimiter][header - 1][1] + 1 if header else 1
    marks = _decimal_marks(names, rows[header + 1 :], delimiter, path)
    return Layout(delimiter, first_line, names, marks)


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _header(rows: Sequence[Sequence[str]], path: Path) -> tuple[int, list[str]]:
    """The header's position, below any title rows, and the names in it."""
    width, _ = _usual_width(rows)
    if width == 0:
        raise InputError(f"{path.name} is empty. It needs a row of column names, then the data.")
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    fullest = max(count for count, row in zip(filled, rows, strict=True) if len(row) == width)
    position = next(
        position
        for position, row in enumerate(rows)
        if filled[position] and filled[position] + (not row[0].strip()) > fullest / 2
        if len(row) >= width or filled[position] >= max(2, width - 1)
    )
    names = [_name(cell) for cell in rows[position]]
    if all(re.fullmatch(NUMBER, name.replace(",", ".")) for name in names if name):
        raise InputError(
            f"{path.name} has no header: line {position + 1} holds numbers. "
            "Add a first row of column names, with the same delimiter as the data."
        )
    body = rows[position + 1 :]
    # An unnamed first column holds the row labels that pandas and R write.
    for column in range(1, len(names)):
        if not names[column] and any("".join(row[column : column + 1]).strip() for row in body):
            names[column] = f"column {column + 1}"
    require_distinct([name for name in names if name])
    return position, names


def _name(cell: str) -> str:
    return re.sub(_GUARDED, r"\1", plain_name(cell))


def _decimal_marks(
    names: list[str], rows: Sequence[Sequence[str]], delimiter: str, path: Path
) -> dict[str, str]:
    """Each column's decimal mark, as its own cells show it or else the rest of the file."""
    body = [row for row in rows[: max(50, 20_000 // len(names))] if len(row) == len(names)]
    patterns = {mark: re.compile(pattern) for mark, pattern in _WRITTEN_WITH.items()}
    shown: dict[str, set[str]] = {name: set() for name in names if name}
    doubtful: dict[str, str] = {}
    for row in body:
        for name, cell in zip(names, map(str.strip, row), strict=True):
            if name and ("," in cell or "." in cell):
                fits = [mark for mark, pattern in patterns.items() if pattern.fullmatch(cell)]
                if len(fits) == 1:
                    shown[name].update(fits)
                elif fits:
                    doubtful.setdefault(name, cell)
    in_file = set().union(*shown.values())
    marks = {}
    for name, in_column in shown.items():
        evidence, cell = in_column or in_file, doubtful.get(name, "")
        if not in_column and "." in cell and delimiter == ",":
            marks[name] = "."
        elif len(evidence) == 1:
            marks[name] = min(evidence)
        elif not cell and not evidence and delimiter != ";":
            continue
        elif not in_column and delimiter == ";":
            if "." in cell:
                raise InputError(
                    f"{path.name}: {cell!r} in {name!r} is ambiguous, since files with semicolons "
                    "often group thousands with points. Write decimals with a comma and no "
                    "thousands separator, or separate the cells with commas."
                )
            marks[name] = ","
    return marks


def _tidy(cells: pd.DataFrame, names: list[str], marks: dict[str, str]) -> pd.DataFrame:
    """Named columns without the empty rows, and with numbers written as Python writes them."""
    named = {name: cells.iloc[:, at] for at, name in enumerate(names) if name}
    frame = pd.DataFrame(
        {name: _plain_text(column, marks.get(name)) for name, column in named.items()}, copy=False
    )
    frame = frame.dropna(how="all") if frame.iloc[:, 0].hasnans else frame
    for label in frame.iloc[-1].dropna()[:1] if len(frame) > 2 else ():
        if re.fullmatch(r"(?i)(grand )?totals?:?", label) and frame.eq(label).sum().sum() == 1:
            raise InputError(f"The last row, {label!r}, is a total and not data. Remove it.")
    return frame


def _plain_text(cells: pd.Series, mark: str | None) -> pd.Series:
    if mark != "," and plain_numbers(cells) is not None:
        return cells
    text = cells.str.strip()
    if text.str.contains(r"[^0-9eE+-]" if mark == "," else r"[^0-9.eE+-]").any():
        text = text.str.replace(_GUARDED, r"\1", regex=True)
        if mark is not None:
            plain = text.str.replace(_GROUPING[mark], "", regex=True)
            plain = plain.str.replace(",", ".").str.replace("−", "-")
            text = text.mask(text.str.fullmatch(_WRITTEN_WITH[mark]), plain)
    empty = text == ""
    return text.mask(empty) if empty.any() else text
