"""The columns that a formula's terms become, given each category's levels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from ..formula.algebra import Term, require_width, term_name
from ..formula.expressions import Expression
from ..formula.transforms import State
from ..read.text import require_distinct
from .checked_columns import CheckedColumns
from .levels import level_codes
from .schema import Schema

# The products of these factors' columns, where a category leaves out its first level.
Piece = frozenset[Expression]
# One column of one factor: a level's indicator, or a column of a numeric factor.
Atom = tuple[Expression, int]


@dataclass(frozen=True)
class Column:
    name: str
    term: Term
    atoms: tuple[Atom, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.term for name in factor.sources))


class Design:
    """`pieces` lists, for each term, the parts of its span that no earlier term has."""

    def __init__(self, schema: Schema, levels: Mapping[str, Sequence[str]]) -> None:
        self.schema = schema
        self.factors = tuple(dict.fromkeys(x for term in schema.formula.terms for x in term))
        self.levels = {
            factor: levels[factor.sources[0]]
            for factor in self.factors
            if schema.is_category(factor)
        }
        self.pieces: dict[Term, list[Piece]] = {}
        self.columns: list[Column] = []
        spanned: set[Piece] = {frozenset()} if schema.formula.intercept else set()
        for term in schema.formula.terms:
            if schema.model == "gp":
                self._add(term, {term[0]: self.width(term[0]) == 2 and term[0] in self.levels})
                continue
            require_width(prod(self.width(factor) for factor in term) - 1)
            self.pieces[term] = [piece for piece in self._span(term) if piece not in spanned]
            spanned.update(self.pieces[term])
            for block in self._blocks(self.pieces[term]):
                self._add(term, block)
        require_distinct(column.name for column in self.columns)

    @cached_property
    def made_from(self) -> dict[str, list[int]]:
        """For each input, the positions of the columns that it is in."""
        positions: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            for name in column.sources:
                positions.setdefault(name, []).append(position)
        return positions

    def width(self, factor: Expression) -> int:
        return len(self.levels[factor]) if factor in self.levels else factor.width or 1

    def _span(self, term: Term) -> Iterator[Piece]:
        """A category spans a constant and its contrasts, unless it has just one level."""
        choices = [
            ([factor] if self.width(factor) > 1 else []) + [None]
            if factor in self.levels
            else [factor]
            for factor in term
        ]
        return (frozenset(filter(None, chosen)) for chosen in product(*choices))

    def _blocks(self, pieces: list[Piece]) -> list[dict[Expression, bool]]:
        """Pieces joined as formulaic joins them: `x` and `x:contrasts(a)` make `x:levels(a)`.

        A block maps each of its factors to whether the first level is left out.
        """
        blocks: list[dict[Expression, bool]] = []
        for piece in sorted(pieces, key=len):
            block = {factor: factor in self.levels for factor in piece}
            while joined := next(_joins(block, blocks), None):
                smaller, factor = joined
                blocks.remove(smaller)
                block[factor] = False
            blocks.append(block)
        return blocks

    def _add(self, term: Term, block: dict[Expression, bool]) -> None:
        factors = [factor for factor in term if factor in block]
        choices = [range(block[factor], self.width(factor)) for factor in factors]
        require_width(len(self.columns) + prod(map(len, choices)))
        # The first factor varies fastest, as in R and formulaic.
        for chosen in product(*reversed(choices)):
            atoms = tuple(zip(factors, reversed(chosen), strict=True))
            name = ":".join(self._name(factor, at, block[factor]) for factor, at in atoms)
            self.columns.append(Column(name or term_name(term), term, atoms))

    def _name(self, factor: Expression, position: int, is_contrast: bool) -> str:
        if factor in self.levels:
            prefix = "T." if is_contrast and self.schema.model == "linear" else ""
            return f"{factor.name}[{prefix}{self.levels[factor][position]}]"
        return factor.name if factor.width is None else f"{factor.name}[{position + 1}]"

    def fill(
        self,
        X: np.ndarray,
        values: CheckedColumns,
        states: Mapping[str, State],
        only: Collection[str] | None = None,
    ) -> None:
        """Write the encoded rows into `X`: every column, or `only` those made from these inputs."""
        rows = len(values.kept)
        if rows == 0:
            return
        columns = dict(enumerate(self.columns))
        if only is not None:
            columns = {at: columns[at] for name in only for at in self.made_from.get(name, ())}
        used = (factor for column in columns.values() for factor, _ in column.atoms)
        evaluated = {}
        for factor in self.factors if only is None else dict.fromkeys(used):
            if factor in self.levels:
                name = factor.sources[0]
                evaluated[factor] = level_codes(
                    values.labels[name], name, self.levels[factor], values.row
                )
            else:
                evaluated[factor] = factor.evaluate(values.numbers, states).reshape(rows, -1)
        for position, column in columns.items():
            parts = (
                evaluated[factor] == at if factor in self.levels else evaluated[factor][:, at]
                for factor, at in column.atoms
            )
            with np.errstate(all="ignore"):
                X[:, position] = prod(parts, start=1.0)
            values.require_finite(X[:, position], column.name)


def _joins(
    block: dict[Expression, bool], blocks: list[dict[Expression, bool]]
) -> Iterator[tuple[dict[Expression, bool], Expression]]:
    for smaller in blocks:
        if len(smaller) == len(block) - 1 and smaller.items() <= block.items():
            (factor,) = block.keys() - smaller.keys()
            if block[factor]:
                yield smaller, factor
