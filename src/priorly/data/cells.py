"""One column's cells read as numbers, dates or the labels of a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from priorly.models import InputError

Kind = Literal["number", "date", "category"]

# "None" is absent on purpose: it is a common level, as in "garage: None".
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "missing"]
    + ["-", "--", "–", "—", "?", "."]
)
NUMBER = r"(?i)[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
_NUMBER_LIKE = r"[(+−$€£¥ -]*[.,]?[0-9][0-9.,'’ \xa0\u202f]*(?:[eE][+-]?[0-9]+)?[%$€£¥) -]*"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = (
    r"(?i)(?:\d{4}-(?:0\d|1[012])|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})(?:[ T]\d\d?:.*)?"
)
_DATE_FORMATS = [
    date + time
    for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    for date in (
        *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
        *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
    )
]
_EPOCH = pd.Timestamp(0, unit="s")
_DAY = pd.Timedelta(days=1).as_unit("s")


def row_name(index: pd.Index, position: int) -> str:
    """A row as a spreadsheet's user counts it and as Python indexes it."""
    consecutive = isinstance(index, pd.RangeIndex) and index.step == 1
    number = index[position] if consecutive else position
    return f"row {number + 1} (index {index[position]})"


def plain_name(text: str) -> str:
    """A name or level without the differences that do not show: spacing and accents' encoding."""
    return " ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())


def require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"More than one column is named {name!r}. Give each its own name.")


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed text, with every spelling of a missing value made missing."""
    text = cells.astype("str").str.strip()
    return text.mask(text.str.lower().isin(MISSING))


def plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """Text as correctly rounded numbers, or None unless every cell is a bare number or null."""
    text = pa.array(cells.array if cells.dtype == "str" else cells.astype("str").array)
    try:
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
        return (cells / _DAY).to_numpy(float, na_value=np.nan)
    numbers, stray = parse_numbers(cells)
    if not stray.any():
        return numbers
    truth = as_text(cells).str.lower()
    if truth.dropna().isin(["true", "false"]).all():
        return np.where(truth.isna(), np.nan, truth == "true")
    position = int(stray.argmax())
    cell = str(cells.iloc[position])
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
        fix = "It is ambiguous: write decimals with a point and no thousands separator."
    elif re.fullmatch(_NUMBER_LIKE, cell):
        fix = "Write plain numbers such as 1234.5, with no unit or thousands separator."
    else:
        fix = "Correct the cell, or empty it if the value is missing."
    raise InputError(
        f"{name!r} should hold numbers, but {row_name(cells.index, position)} is {cell!r}. {fix}"
    )


def as_days(cells: pd.Series, name: str) -> np.ndarray:
    """Dates as days since 1970, NaN where missing. Times with a zone are taken in UTC."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    dates = pd.to_datetime(cells, utc=True) if cells.dtype.kind == "M" else _dates(cells, name)
    return ((dates.dt.tz_localize(None) - _EPOCH) / _DAY).to_numpy(float, na_value=np.nan)


def date_of(days: float) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(round(days * 86_400_000), "ms"))


def _dates(cells: pd.Series, name: str) -> pd.Series:
    text = as_text(cells)
    dated = text.where(text.str.fullmatch(_DATE_LIKE))

    def read(part: pd.Series, form: str) -> pd.Series:
        return pd.to_datetime(part, format=form, errors="coerce", utc=True)

    readings = [read(dated, "ISO8601")]
    if readings[0].count() < dated.count():
        first = dated.dropna().iloc[:1]
        readings += [read(dated, form) for form in _DATE_FORMATS if read(first, form).count()]
    best, *others = sorted(readings, key=lambda dates: -dates.count())
    problems = [(best.isna(), "is not a date in the column's format")] + [
        (best != other, "is ambiguous: the day or the month may come first")
        for other in others
        if other.count() == best.count()
    ]
    for wrong, problem in problems:
        for position in np.flatnonzero(wrong & text.notna())[:1]:
            raise InputError(
                f"{name!r} should hold dates, but {text.iloc[position]!r} in "
                f"{row_name(cells.index, position)} {problem}. Write dates as 2024-01-31."
            )
    return best


def as_labels(cells: pd.Series, known: Collection[str] = ()) -> pd.Categorical:
    """A column as text labels. Declared and `known` levels are never taken for missing values."""
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    if declared:
        codes, distinct = cells.cat.codes.to_numpy(), cells.cat.categories
    else:
        codes, distinct = pd.factorize(cells.astype("str") if cells.dtype == object else cells)
    labels = [_label(value) for value in distinct.tolist()]
    present = [x if declared or x in known or x.lower() not in MISSING else None for x in labels]
    merged, levels = pd.factorize(np.array([*present, None], dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(levels, dtype=object))


def _label(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = plain_name(str(value))
    return text.capitalize() if text.lower() in ("true", "false") else text


def level_value(label: str) -> float | None:
    """The number that a level spells, by which it sorts and matches: "02" is 2, "True" is 1."""
    return float(label) if re.fullmatch(NUMBER, label) else {"False": 0.0, "True": 1.0}.get(label)


def kind_of(cells: pd.Series) -> Kind | None:
    """What a column holds, or None if it is empty. Stray cells do not make it a category."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "b":
        return "category"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "date"
    if types.is_numeric_dtype(dtype) or dtype.kind == "m":
        return "number"
    if (numbers := plain_numbers(cells)) is not None:
        return None if np.isnan(numbers).all() else "number"
    counts = as_text(cells).value_counts()
    if counts.empty:
        return None
    patterns: dict[Kind, str] = {"date": _DATE_LIKE, "number": _NUMBER_LIKE}
    for kind, pattern in patterns.items():
        matches = np.asarray(counts.index.str.fullmatch(pattern))
        if max(matches.mean(), np.average(matches, weights=counts)) >= 0.5:
            return kind
    return "category"
