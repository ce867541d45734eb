"""Cells and names as text: what counts as missing, and how an error names a row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from priorly.models import InputError

# "None" is absent on purpose: it is a common level, as in "garage: None".
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "missing"]
    + ["-", "--", "–", "—", "?", "."]
)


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
