"""A column's cells read as numbers."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from priorly.models import InputError

from .text import as_text, refuse_spreadsheet_errors, row_name

NUMBER = r"(?i)[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
# Not a raw string: Arrow's regular expressions have no escape for U+202F.
NUMBER_LIKE = "[(+−$€£¥ -]*[.,]?[0-9][0-9.,'’ \xa0\u202f]*(?:[eE][+-]?[0-9]+)?[%$€£¥) -]*"


def plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """Text as correctly rounded numbers, or None unless every cell is a bare number or null."""
    text = pa.array(cells.array if cells.dtype == "str" else cells.astype("str").array)
    try:
        text[:64].cast(pa.float64())  # A cast is slow to fail, since it tries every cell.
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def parse_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Text as numbers, and a mask of the cells that are neither a number nor missing."""
    if (numbers := plain_numbers(cells)) is not None:
        return numbers, np.zeros(len(cells), bool)
    text = as_text(cells)
    valid = text.str.fullmatch(NUMBER)
    return np.asarray(plain_numbers(text.where(valid))), np.asarray(text.notna() & ~valid)


def as_numbers(cells: pd.Series, name: str) -> np.ndarray:
    """A column as float64, NaN where missing. Any other cell raises an error that names it."""
    if types.is_complex_dtype(cells.dtype):
        raise InputError(f"{name!r} holds complex numbers. Pass real and imaginary parts apart.")
    if types.is_numeric_dtype(cells.dtype):
        return cells.to_numpy(float, na_value=np.nan)
    if cells.dtype.kind == "m":
        return (cells / pd.Timedelta(days=1).as_unit("s")).to_numpy(float, na_value=np.nan)
    numbers, stray = parse_numbers(cells)
    if not stray.any():
        return numbers
    truth = as_text(cells).str.lower()
    if truth.dropna().isin(["true", "false"]).all():
        return np.where(truth.isna(), np.nan, truth == "true")
    refuse_spreadsheet_errors(cells, name)
    position = int(stray.argmax())
    cell = str(cells.iloc[position])
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
        fix = "It is ambiguous: write decimals with a point and no thousands separator."
    elif re.fullmatch(NUMBER_LIKE, cell):
        fix = "Write plain numbers such as 1234.5, with no unit or thousands separator."
    else:
        fix = "Correct the cell, or empty it if the value is missing."
    raise InputError(
        f"{name!r} should hold numbers, but {row_name(cells.index, position)} is {cell!r}. {fix}"
    )
