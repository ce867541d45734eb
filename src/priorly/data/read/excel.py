"""A workbook's table as text cells, the same as a CSV file of it would have."""

import datetime
import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from .header import column_names, empty_file_error, extent, find_header
from .layout import HEAD_ROWS
from .text import UNSAVED_FORMULA

if TYPE_CHECKING:
    from openpyxl.cell import ReadOnlyCell
    from openpyxl.workbook import Workbook

Cells = list[tuple["ReadOnlyCell", ...]]

# XlsxWriter marks its workbooks so, and saves 0 for every formula without working it out.
_UNCALCULATED_ID = 124519


def read_sheet(path: Path, as_written: bool = False) -> tuple[pd.DataFrame, list[str]]:
    """The cells below the header, and the names of their columns.

    The sheet is the first visible one of several columns, which passes over a cover, or else the
    longest. An error or unsaved formula becomes text that names its cell, to be refused if used.
    """
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as book:
        title, cells = _table_sheet(book)
        may_be_uncalculated = getattr(book.calculation, "calcId", None) == _UNCALCULATED_ID
    formulas = [
        (i, j) for i, row in enumerate(cells) for j, x in enumerate(row) if x.data_type == "f"
    ]
    if formulas:
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            cells = _cells(book, title)
    rows = [[_text(cell, as_written) for cell in row] for row in cells]
    all_zero = may_be_uncalculated and all(rows[i][j] == "0" for i, j in formulas)
    for i, j in formulas:
        # A formula whose saved result is empty text has another type.
        if all_zero or (cells[i][j].value is None and cells[i][j].data_type == "n"):
            rows[i][j] = f"{UNSAVED_FORMULA} (cell {cells[i][j].coordinate})"
    width = max(map(extent, rows), default=0)
    if not width:
        raise empty_file_error(path.name)
    rows = [row[:width] + [""] * (width - len(row)) for row in rows]
    rows = rows[next(at for at, row in enumerate(rows) if extent(row)) :]
    header, _ = find_header(rows[:HEAD_ROWS])
    names = column_names(rows[header], rows[header + 1 :], path.name)
    frame = pd.DataFrame(rows[header + 1 :], columns=range(width), dtype="str")
    return frame.mask(frame == "").iloc[:, : len(names)], names


def _cells(book: "Workbook", title: str) -> Cells:
    # The size that a sheet declares is often wrong, and would cut rows off.
    book[title].reset_dimensions()
    return list(book[title].iter_rows())


def _table_sheet(book: "Workbook") -> tuple[str, Cells]:
    longest: tuple[str, Cells] = ("", [])
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            cells = _cells(book, sheet.title)
            used = {at for row in cells for at, cell in enumerate(row) if cell.value is not None}
            if len(used) > 1:
                return sheet.title, cells
            if used and len(cells) > len(longest[1]):
                longest = sheet.title, cells
    return longest


def _text(cell: "ReadOnlyCell", as_written: bool) -> str:
    value = cell.value
    if value is None:
        return ""
    if as_written:
        if isinstance(value, datetime.datetime):
            return str(value).removesuffix(" 00:00:00")
        if type(value) is int and re.fullmatch("0+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
    elif cell.data_type == "e" and value != "#N/A":
        return f"{value} (cell {cell.coordinate})"
    elif _is_duration(cell):
        from openpyxl.utils.datetime import to_excel

        value = to_excel(value, cell.parent.parent.epoch)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return str(value)


def _is_duration(cell: "ReadOnlyCell") -> bool:
    """A time of day or a duration, which comes as a date near the epoch if it exceeds a day."""
    if isinstance(cell.value, datetime.datetime):
        return cell.value.year <= 1904 and not re.search("(?i)[dy]", cell.number_format)
    return isinstance(cell.value, datetime.time | datetime.timedelta)
