"""Text that spells amounts, such as "3 mg", told from labels that hold digits, such as "3rd"."""

import re
from collections import Counter
from collections.abc import Mapping

_AMOUNT = re.compile(
    r"(?:(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?|[A-Z]{0,2}[$€£¥₹]) ?)?"
    r"(?:[+−-]?(?:\d{1,3}(?:[, ]\d{3})+(?:\.\d+)?|\d*[.,]?\d+(?:[eE][+-]?\d+)?))"
    r" ?(?P<unit>(?:[^\W\d_]|[°%‰/'\"$€£¥₹])(?:[^\W\d_]|[°%/^·. ²³]|(?<=[m^])[23])*)?"
)
_KNOWN_UNIT = re.compile(
    r"(?:[kdcmµμun]?(?:g|m|l|L|s|mol)|[kMGT]?(?:Hz|Wh?|Pa|B(?<=..))|[mµμun]M|[km]V|mA|°[CF]?|%|k|"
    r"(?i:(?:kg|mcg|lb|oz|ft|km|mi|ml|sec|min|hr|wk|mo|yr|kcal|ppm|ppb|second|minute|hour|day|week|"
    r"month|year|gram|mile|meter|metre)s?)|in|h|d|y)(?:\^?[23²³])?(?:/.+)?\.?"
)
_NOT_A_UNIT = re.compile(r"(?i)(?:st|nd|rd|th|or|and|to)\b.*")
_BIN = re.compile(r"(?i)[<>≤≥]|.*\d ?(?:\+|[-–] ?\d)|.*\b(?:or|to|over|under|than)\b")
_TIME = re.compile(r"(?i)\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?(?: ?[ap]m)?")


def quantities_among(counts: Mapping[str, int]) -> tuple[str, list[str]] | None:
    """What the levels are and examples, if nearly all are amounts. `counts` are their rows.

    Two amounts fit the same as numbers or as levels, and "placebo" beside three doses makes them
    arms of a trial, so neither counts. Nor do a few amounts beside a bin, such as "10 or more".
    """
    if len(counts) <= 20 and any(map(_BIN.match, counts)):
        return None
    times = [level for level in counts if _TIME.fullmatch(level)]
    for what, found in (("numbers with units", _amounts(counts)), ("times or durations", times)):
        share = sum(counts[level] for level in found) / max(1, sum(counts.values()))
        if len(found) > 2 and (share > 0.9 or len(found) > 0.8 * len(counts)):
            return what, sorted(found, key=lambda level: level[-1].isdigit())
    return None


def _amounts(counts: Mapping[str, int]) -> list[str]:
    """The levels that are a bare number, or one with a known unit or the column's only unit."""
    units = {
        level: (match["unit"] or "").strip()
        for level in counts
        if (match := _AMOUNT.fullmatch(level)) and not _NOT_A_UNIT.fullmatch(match["unit"] or "")
    }
    kinds = Counter(unit.casefold().removesuffix("s") for unit in units.values() if unit)
    return [
        level
        for level, unit in units.items()
        if not unit or len(kinds) == 1 or _KNOWN_UNIT.fullmatch(unit)
    ]
