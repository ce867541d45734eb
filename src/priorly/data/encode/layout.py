"""Where each term's columns lie in X: the coefficients' first, and then those of each block."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from priorly.models import Block, InputError

from ..formula.algebra import require_width
from ..formula.block_terms import BlockTerm
from ..formula.transforms import State
from .checked_columns import CheckedColumns
from .design import Column, Design
from .groups import Grouping
from .schema import Schema


class Layout:
    """`sources` has, for every column of X, the inputs that it is made from."""

    def __init__(
        self,
        design: Design,
        levels: Mapping[str, Sequence[str]],
        groups: Mapping[str, Grouping],
        states: Mapping[str, State],
    ) -> None:
        self.design, self.groups, self.states = design, groups, states
        self.sources = [column.sources for column in design.columns]
        self.blocks: list[Block] = []
        self._designs = [(0, design)]
        self.indexes: dict[str, int] = {}
        for term in design.schema.formula.blocks:
            if term.grouping and term.name not in self.indexes:
                self.indexes[term.name] = len(self.sources)
                self.sources.append(term.group_columns)
            own, start = Design(_schema_of(term, design.schema), levels), len(self.sources)
            self.blocks += self._blocks(term, own, start)
            self._designs.append((start, own))
            self.sources += [column.sources for column in own.columns]
            require_width(len(self.sources))
        _require_distinct_effects(self.blocks)

    def _blocks(self, term: BlockTerm, own: Design, start: int) -> Iterator[Block]:
        def block(columns: Sequence[tuple[int, Column]]) -> Block:
            positions, names = tuple(at for at, _ in columns), tuple(x.name for _, x in columns)
            return Block(term.kind, term.name, positions, names, term.sources, term=term.name)

        columns = list(enumerate(own.columns, start))
        if term.grouping:
            yield block(columns)._replace(
                index=self.indexes[term.name],
                levels=self.groups[term.name].names,
                intercept=term.intercept,
                correlated=term.correlated,
            )
        elif term.kind == "process":
            names = tuple(basis.arguments[0].name for (basis,) in term.terms)
            ranges = tuple(self.states[basis.name] for (basis,) in term.terms)
            yield block(columns)._replace(names=names, ranges=ranges, is_sized=term.is_sized)
        elif term.terms[0][0].is_basis:
            linear = self._straight_part(term)
            # A curve for each level of `by`, each with its own sd.
            for atoms, curve in groupby(columns, lambda column: column[1].atoms[1:]):
                labels = [own.levels[by][at] for by, at in atoms if by in own.levels]
                name = term.name + "".join(f"[{label}]" for label in labels)
                yield block(list(curve))._replace(name=name, linear=linear)
                linear = ()
        else:
            yield block(columns)

    def _straight_part(self, smooth: BlockTerm) -> tuple[int, ...]:
        """The coefficients' columns that are made of the smooth's x and `by` alone."""
        basis, *by = smooth.terms[0]
        x = basis.arguments[0].name
        names = {x, f"I({x})", *(factor.name for factor in by)}
        design = self.design
        # The slope in a category's first level may be that of x alone, but a number's is not.
        needed = {factor.name for factor in by if not design.schema.is_category(factor)}
        columns = enumerate(design.columns if smooth.kind == "smooth" else ())
        return tuple(at for at, x in columns if needed <= {each.name for each in x.term} <= names)

    def matrix(self, values: CheckedColumns) -> np.ndarray:
        X = np.empty((len(values.kept), len(self.sources)), order="F")
        self.fill(X, values)
        for name, index in self.indexes.items():
            X[:, index] = self.groups[name].codes(values.groups) if values.groups else np.nan
        return X

    def fill(
        self, X: np.ndarray, values: CheckedColumns, only: Collection[str] | None = None
    ) -> None:
        """As `Design.fill`, for all but the groups' levels."""
        for start, design in self._designs:
            design.fill(X[:, start : start + len(design.columns)], values, self.states, only)

    def made_with(self, name: str) -> Iterator[str]:
        """The inputs of the columns that this input is in."""
        for _, design in self._designs:
            for position in design.made_from.get(name, ()):
                yield from design.columns[position].sources


def _schema_of(block: BlockTerm, whole: Schema) -> Schema:
    formula = replace(whole.formula, terms=block.terms, intercept=block.intercept, blocks=())
    return replace(whole, formula=formula)


def _require_distinct_effects(blocks: Sequence[Block]) -> None:
    effects = Counter(
        (block.name, effect)
        for block in blocks
        if block.kind == "group"
        for effect in ("the intercept",) * block.intercept + block.names
    )
    for (name, effect), count in effects.items():
        if count > 1:
            raise InputError(
                f"The formula lets {effect} vary by {name} twice. A group's term has an intercept "
                f"unless it starts with 0, as in (1 | {name}) + (0 + x | {name})."
            )
