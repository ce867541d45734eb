"""A column's cells read as dates."""

import numpy as np
import pandas as pd

from priorly.models import InputError

from .read.text import as_text, matches, row_name

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _MONTH_NUMBER, _DAY_NUMBER = (
    r"(?:1[5-9]|2[01])\d\d",
    "(?:0?[1-9]|1[012])",
    r"\d\d?(?:st|nd|rd|th)?",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_GAP, _ANY_YEAR = r"[-/. ,']*", r"(?:\d{4}|\d\d)"
_DAYS = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_ANY_YEAR}|\d{{4}}{_GAP}{_MONTH}{_GAP}\d\d?"
    rf"|{_DAY_NUMBER}{_GAP}{_MONTH}{_GAP}{_ANY_YEAR}|{_MONTH}{_GAP}{_DAY_NUMBER}[-/ ,]+{_ANY_YEAR}"
)
_MONTHS = (
    rf"\d{{4}}-(?:0\d|1[012])|{_YEAR}(?:m{_MONTH_NUMBER}|/0\d|/1[012])|{_MONTH_NUMBER}[-/]{_YEAR}"
    rf"|{_MONTH}{_GAP}(?:{_YEAR}|\d\d?)|(?:{_YEAR}|\d\d?){_GAP}{_MONTH}"
)
_QUARTERS = rf"{_YEAR}[-/: ]?q[1-4]|q[1-4][-/ ]?{_YEAR}"
DATE_LIKE = rf"(?i){_WEEKDAY}(?:{_DAYS})(?:,?[ T]\d\d?:.*)?|{_MONTHS}|{_QUARTERS}"
# These could be numbers, and 2014-1 a term or a quarter, so only a whole column of them counts.
_DOTTED_MONTH = rf"{_MONTH_NUMBER}\.(?:19|20)\d\d|(?:19|20)\d\d\.(?:0[1-9]|1[012])"
_DOUBTFUL_MONTH = rf"{_DOTTED_MONTH}|{_YEAR}[-/]{_MONTH_NUMBER}"

# For text whose words and numbers are parted by single spaces, and whose months have 3 letters.
_DAY_FORMATS = (
    *("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [day + time for time in _TIME_FORMATS for day in _DAY_FORMATS]
_FORMATS += ["%m %Y", "%Y %m", "%Y m %m", "%b %Y", "%Y %b", "%b %y", "%y %b"]
# Years of two digits that could as well be last century's as this one's.
_UNCLEAR_YEARS = (2040, 2068)
_EPOCH = pd.Timestamp(0, unit="s")
_DAY = pd.Timedelta(days=1).as_unit("s")


def as_days(cells: pd.Series, name: str) -> np.ndarray:
    """Dates as days since 1970, NaN where missing. Times with a zone are taken in UTC.

    A month or a quarter is its first day.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    dates = pd.to_datetime(cells, utc=True) if cells.dtype.kind == "M" else _dates(cells, name)
    return ((dates.dt.tz_localize(None) - _EPOCH) / _DAY).to_numpy(float, na_value=np.nan)


def date_of(days: float) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(round(days * 86_400_000), "ms"))


def are_months(cells: pd.Series) -> bool:
    """Whether text holds only months such as 01.2014 or 2014-5, and not just by chance."""
    for part in (cells.iloc[:20], cells):
        text = as_text(part).dropna()
        if not matches(text, _DOUBTFUL_MONTH).all():
            return False
    months = text.str.replace(r"\d{4}|\D", "", regex=True)
    if text.str.contains(".", regex=False).any():
        return bool(months.nunique() > 2 or text.str.startswith("0").any())
    return not months.isin(["1", "2", "3", "4"]).all()


def _dates(cells: pd.Series, name: str) -> pd.Series:
    text = as_text(cells)
    dated = text.where(text.str.fullmatch(f"{DATE_LIKE}|{_DOUBTFUL_MONTH}"))
    dates = _read(dated.where(dated.str.match(r"\d{4}[-/.]\d\d?[-/.]|\d{4}-\d\d$")), "ISO8601")
    problems: list[tuple[pd.Series, str]] = []
    if dates.count() < dated.count():
        dates, problems = _best_reading(dated, dates)
    for wrong, problem in [(dates.isna(), "is not a date in the column's format"), *problems]:
        for position in np.flatnonzero(wrong & text.notna())[:1].tolist():
            raise InputError(
                f"{name!r} should hold dates, but {text.iloc[position]!r} in "
                f"{row_name(cells.index, position)} {problem}. Write dates as 2024-01-31, and "
                "months as 2024-01."
            )
    return dates


def _read(text: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(text, format=form, errors="coerce", utc=True)


def _best_reading(
    dated: pd.Series, iso: pd.Series
) -> tuple[pd.Series, list[tuple[pd.Series, str]]]:
    """The dates in the format that fits most cells, and masks of the cells that it may misread."""
    text = _spaced(dated)
    first = text.dropna().iloc[:1]
    readings = {"": iso} | {x: _read(text, x) for x in _FORMATS if _read(first, x).count()}
    form = max(readings, key=lambda form: readings[form].count())
    best = readings[form]
    problems = [
        (best != other, "is ambiguous: the day or the month may come first")
        for other in readings.values()
        if other.count() == best.count()
    ]
    if "%y" not in form:
        return best, problems
    if "%d" not in form:
        could_be_days = (best.dt.year.dropna() % 100).between(1, 31).all()
        problems.append((best.notna() & could_be_days, "may be a day of the month, or a year"))
    elif form.startswith(("%d %m", "%m %d")):
        # The year is usually last, but is doubted if taking it first puts the dates closer.
        other = _read(text, "%y %m %d" + form[8:])
        if other.count() == best.count() and other.max() - other.min() < best.max() - best.min():
            problems.append((best != other, "is ambiguous: the year may come first or last"))
    return best, [*problems, (best.dt.year.between(*_UNCLEAR_YEARS), "has no clear century")]


def _spaced(dated: pd.Series) -> pd.Series:
    """One spelling for the many that differ only in punctuation, weekdays and months' names."""
    text = dated.str.lower().str.replace(f"^{_WEEKDAY}", "", regex=True)
    for pattern, replacement in (
        (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
        (r"(\d)t(\d\d?:)", r"\1 \2"),
        (r"(\d)([a-z])", r"\1 \2"),
        (r"([a-z])(\d)", r"\1 \2"),
        (r"[-/. ,':]* [-/. ,']*|[-/.,']+", " "),
        (r"([a-z]{3})[a-z]+", r"\1"),
        *(
            (f"q {number + 1} ?", f"{month} ")
            for number, month in enumerate(("jan", "apr", "jul", "oct"))
        ),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return text.str.strip()
