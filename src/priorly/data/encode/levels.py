"""A category's levels: counted over chunks, put in order, and refused if they are not levels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..cells import level_value
from ..formula.parser import MAX_COLUMNS
from .quantities import quantities_among

MAX_UNDECLARED_LEVELS = 200

_ACCENT = re.compile("[\u0300-\u036f]")
# Signs that can carry meaning, as in A+, <5, 1.5 and C#, are not among these.
_IDLE_MARK = re.compile(r"""[.,;:'"]+$|^['"]|(?<=[^\W\d_])[ ._-]+(?=[^\W\d_])""")
_GENOTYPE = re.compile(r"(?:([a-z])[/_]?\1)+")


@dataclass(frozen=True)
class Levels:
    """Rows for each level, in order of declaration if the column is a pandas Categorical."""

    name: str
    counts: dict[str, int]
    declared: bool

    def __post_init__(self) -> None:
        if len(self.counts) > MAX_COLUMNS and len(self.seen) > MAX_COLUMNS:
            self._refuse_quantities("")
            raise InputError(
                f"{self.name!r} has more than {MAX_COLUMNS:,} different values, so it looks like "
                f"an identifier. Leave it out, as in y ~ . - {quoted(self.name)}."
            )

    @classmethod
    def of(cls, name: str, labels: pd.Categorical, cells: pd.Series) -> "Levels":
        counts = np.bincount(labels.codes, minlength=len(labels.categories)).tolist()
        declared = isinstance(cells.dtype, pd.CategoricalDtype)
        return cls(name, dict(zip(labels.categories.tolist(), counts, strict=True)), declared)

    @property
    def seen(self) -> list[str]:
        return [level for level, count in self.counts.items() if count]

    def merge(self, other: "Levels") -> "Levels":
        counts = Counter(self.counts)
        counts.update(other.counts)
        return Levels(self.name, counts, self.declared and other.declared)

    def ordered(self) -> tuple[str, ...]:
        levels = self.seen
        if not self.declared:
            levels.sort()
            if all(level_value(level) is not None for level in levels):
                levels.sort(key=lambda level: level_value(level) or 0.0)
        return tuple(levels)

    def outcomes(self) -> tuple[str, ...]:
        """A binary response's two levels, of which the second is the event."""
        levels = self.seen
        if not self.declared:
            require_one_spelling(self.name, levels, "make the column a pandas Categorical")
            levels = ["False", "True"] if set(levels) < {"False", "True"} else levels
            levels.sort(key=str.casefold)
        elif len(self.counts) == 2:
            levels = list(self.counts)
        if len(levels) != 2:
            raise InputError(
                f"The response {self.name!r} must have two levels, but has {len(levels)}: "
                f"{listed(levels)}. Recode it, or choose another likelihood."
            )
        # Declaring 1 before 0 does not swap their meanings.
        return tuple(levels[::-1] if list(map(level_value, levels)) == [1, 0] else levels)

    def require_category(self, in_formula: bool) -> None:
        """Refuse a column of text that nobody declared a category, if it looks like none."""
        declare = how_to_declare(self.name, in_formula)
        self._refuse_quantities(f" To give each value a coefficient, {declare}.")
        count, rows = len(self.seen), sum(self.counts.values())
        if count > min(MAX_UNDECLARED_LEVELS, max(20, rows / 2)) or count == rows > 5:
            raise InputError(
                f"{self.name!r} has {count:,} different values in {rows:,} rows, so it looks like "
                f"an identifier or free text. Leave it out, as in y ~ . - {quoted(self.name)}, or "
                f"{declare} to give each value a coefficient."
            )
        require_one_spelling(self.name, self.seen, declare)

    def _refuse_quantities(self, alternative: str) -> None:
        if found := quantities_among({level: self.counts[level] for level in self.seen}):
            what, examples = found
            raise InputError(
                f"{self.name!r} holds {what}, such as {listed(examples[:2])}. Write them as plain "
                f"numbers, all in one unit.{alternative}"
            )


def spelling(level: str) -> str:
    """What is left of a level without its case, accents and idle punctuation."""
    plain = _IDLE_MARK.sub("", level).casefold()
    if _GENOTYPE.fullmatch(plain) or not plain:  # AA, Aa and aa differ on purpose.
        return level
    return _ACCENT.sub("", unicodedata.normalize("NFD", plain)) if len(plain) > 3 else plain


def require_one_spelling(name: str, levels: Iterable[str], declare: str) -> None:
    first: dict[str, str] = {}
    for level in sorted(levels):
        if (other := first.setdefault(spelling(level), level)) != level:
            raise InputError(
                f"{name!r} has both {other!r} and {level!r}, which look like one level spelled in "
                f"two ways. Spell them alike, or if they really differ, {declare}."
            )


def level_codes(
    labels: pd.Categorical, name: str, levels: Sequence[str], row: Callable[[int], str]
) -> np.ndarray:
    """Each label's position among the training levels. 2, 2.0 and "02" are the same level."""
    positions = {level: position for position, level in enumerate(levels)}
    found = [positions.get(label, -1) for label in labels.categories]
    if -1 in found:
        spelled = [level_value(level) for level in levels]
        for at, label in enumerate(labels.categories):
            number = level_value(label)
            if found[at] < 0 and number is not None and spelled.count(number) == 1:
                found[at] = spelled.index(number)
    codes = np.array(found, int)[labels.codes]
    for position in np.flatnonzero(codes < 0)[:1]:
        raise InputError(
            f"{name!r} is {labels[position]!r} in {row(position)}, a level that the fit has not "
            f"seen. Use one of {listed(levels)}, or fit again with rows of this level."
        )
    return codes


def listed(levels: Sequence[str]) -> str:
    return ", ".join(map(repr, levels[:10])) + (", ..." if len(levels) > 10 else "")


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if name.isidentifier() else f"`{name}`"


def how_to_declare(name: str, in_formula: bool) -> str:
    return f"write C({quoted(name)})" if in_formula else "make it a pandas Categorical"
