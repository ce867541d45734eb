"""A column's cells read as dates."""

import numpy as np
import pandas as pd

from priorly.models import InputError

from .read.text import as_text, row_name

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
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
    dated = text.where(text.str.fullmatch(DATE_LIKE))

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
