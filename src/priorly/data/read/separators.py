"""Decimal marks and thousands separators, rewritten as Python writes numbers.

Most cells settle their own reading: 1,5 and 1.234,5 do. For 1.234 or 1,234 the whole file is asked.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from priorly.models import InputError

# Not raw strings: Arrow's regular expressions have no escape for U+202F.
_GROUPING = {".": "[,'’ \xa0\u202f]", ",": "[.'’ \xa0\u202f]"}
_WRITTEN_WITH = {
    mark: rf"[+−-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, group in _GROUPING.items()
}
_DOUBTFUL = r"[+−-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_SEPARATED = "[0-9][,'’ \xa0\u202f][0-9]|[0-9][.][0-9]+[.]|^[+-]?,|^−"


@dataclass
class _Evidence:
    """A column's sure decimal marks, and a doubtful cell for each sign that one contains.

    `has_codes` is for cells such as 1,2,3 or 01.2024, beside which 1,2 need not be a number.
    """

    marks: set[str] = field(default_factory=set)
    doubtful: dict[str, str] = field(default_factory=dict)
    has_codes: bool = False

    def add(self, text: pd.Series) -> None:
        text = text[text.str.fullmatch("[^a-df-zA-DF-Z]*[.,][^a-df-zA-DF-Z]*")]
        point, comma = (text.str.fullmatch(_WRITTEN_WITH[mark]) for mark in ".,")
        # An item's number, such as "3.", says nothing about decimals.
        sure = (point != comma) & ~text.str.fullmatch(r"[0-9]+[.,]")
        self.marks |= {mark for mark, fits in ((".", point), (",", comma)) if (fits & sure).any()}
        self.has_codes |= text.str.match("0[0-9]").any()
        self.has_codes |= text[~point & ~comma].str.contains("[0-9]").any()
        doubtful = text[text.str.fullmatch(_DOUBTFUL)]
        for sign in ".,":
            for cell in doubtful[doubtful.str.contains(sign, regex=False)].iloc[:1]:
                self.doubtful.setdefault(sign, cell)


class Separators:
    """Rewrites one file's chunks in order. `reread` gives them all again, if need be."""

    def __init__(
        self, file: str, delimiter: str, reread: Callable[[], Iterable[pd.DataFrame]]
    ) -> None:
        self.file, self.delimiter, self.reread = file, delimiter, reread
        # Until a comma turns up in a number, points are decimal points and nothing is reread.
        self.is_wary = delimiter == ";"
        self.has_presumed = False

    def rewritten(
        self, text: dict[str, pd.Series], bare: dict[str, pd.Series]
    ) -> dict[str, pd.Series]:
        """The columns that change, of a chunk's trimmed `text` and `bare` ones, which parse."""
        odd = {key: cells for key, cells in text.items() if cells.str.contains(_SEPARATED).any()}
        if not self.is_wary and any(map(_has_commas, odd.values())):
            self.is_wary = True
            for key, found in self.evidence.items() if self.has_presumed else ():
                if "." in found.doubtful and self._mark(key, ".") != ".":
                    raise self._ambiguous(key, ".")
        self.has_presumed = not self.is_wary
        if self.is_wary:
            odd |= {key: x for key, x in (text | bare).items() if x.str.fullmatch(_DOUBTFUL).any()}
        return {key: self._plain(key, cells) for key, cells in odd.items()}

    def _plain(self, key: str, cells: pd.Series) -> pd.Series:
        doubtful, plain = cells.str.fullmatch(_DOUBTFUL), cells
        signs = [sign for sign in ".," if cells[doubtful].str.contains(sign, regex=False).any()]
        marks = {sign: self._mark(key, sign) if self.is_wary else "." for sign in signs}
        for mark, pattern in _WRITTEN_WITH.items():
            fits = cells.str.fullmatch(pattern) & ~doubtful
            for sign in (sign for sign in signs if marks[sign] == mark):
                fits |= doubtful & cells.str.contains(sign, regex=False)
            if fits.any():
                number = cells.str.replace(_GROUPING[mark], "", regex=True)
                plain = plain.mask(fits, number.str.replace(",", ".").str.replace("−", "-"))
        return plain

    @cached_property
    def evidence(self) -> dict[str, _Evidence]:
        found: dict[str, _Evidence] = defaultdict(_Evidence)
        for frame in self.reread():
            for key, cells in frame.items():
                found[key].add(cells.str.strip())
        return found

    def _mark(self, key: str, sign: str) -> str | None:
        """The decimal mark of a column's doubtful cells that contain `sign`.

        None leaves a cell such as 1,234 as text, which is refused only if it is used as a number.
        """
        own = self.evidence[key].marks
        marks = own or set().union(*(x.marks for x in self.evidence.values() if not x.has_codes))
        if not own and sign == "." and self.delimiter != ";":
            return "," if marks == {","} and self.delimiter != "," else "."
        if sign == "." and self.delimiter == "," and "." in own:
            return "."
        if len(marks) == 1:
            return min(marks)
        if sign == "," and self.delimiter != ";":
            return None
        raise self._ambiguous(key, sign)

    def _ambiguous(self, key: str, sign: str) -> InputError:
        cell = self.evidence[key].doubtful[sign]
        return InputError(
            f"{self.file}: {cell!r} in {key!r} is ambiguous: it may be {cell.replace(sign, '')} or "
            f"{cell.replace(',', '.')}, and the other numbers do not settle it. Remove thousands "
            f"separators, or show that it has decimals by writing it {cell}0."
        )


def _has_commas(cells: pd.Series) -> bool:
    with_comma = cells[cells.str.contains(",", regex=False)]
    return any(with_comma.str.fullmatch(pattern).any() for pattern in _WRITTEN_WITH.values())
