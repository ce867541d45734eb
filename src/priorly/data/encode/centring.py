"""The columns on which default priors act, free of units, origins and the order of levels.

Every column here is a polynomial in the design's atoms, kept as a mapping from monomial to
coefficient. A category's first indicator is one minus the others, so the monomials are a basis of
the model's span, and a sparse solve expresses any such polynomial in the model's own columns.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..formula.algebra import term_name
from ..formula.expressions import Expression
from .design import Atom, Design

Polynomial = dict[frozenset[Atom], float]
_ONE: frozenset[Atom] = frozenset()


@dataclass(frozen=True)
class PriorBasis:
    """The columns `[1, X] @ matrix`, and the formula's term that each belongs to."""

    matrix: np.ndarray | sparse.csc_array
    terms: tuple[str, ...]


def prior_basis(
    design: Design, means: np.ndarray, typical: Callable[[Expression], np.ndarray]
) -> PriorBasis:
    """`typical` gives a centre for a numeric factor whose mean is not among the columns'."""
    columns, intercept = design.columns, design.schema.formula.intercept
    if design.schema.is_plain or design.schema.model == "gp" or not columns:
        terms = tuple(term_name(column.term) for column in columns)
        return PriorBasis(
            sparse.eye_array(len(columns) + 1, len(columns), k=-1, format="csc"), terms
        )

    own = [_multiply(_atom(design, atom) for atom in column.atoms) for column in columns]
    model = [{_ONE: 1.0}] * intercept + own
    monomials = list(dict.fromkeys(monomial for column in model for monomial in column))
    solver = splu(_coefficients(model, monomials))
    averages = solver.solve(np.append([1.0] * intercept, means), trans="T")
    centring = _Centring(design, dict(zip(monomials, averages, strict=True)), typical)

    basis: list[Polynomial] = []
    names: list[str] = []
    for term, pieces in design.pieces.items():
        if frozenset() in pieces:
            # This term stands in for the intercept, and has an indicator for every cell.
            basis += [own[at] for at, column in enumerate(columns) if column.term == term]
        else:
            for piece in sorted(pieces, key=len):
                alone = intercept and len(piece) == 1
                choices = [centring.columns(factor, alone) for factor in term if factor in piece]
                basis += map(_multiply, product(*choices))
        names += [term_name(term)] * (len(basis) - len(names))
    matrix = solver.solve(_coefficients(basis, monomials).toarray())
    return PriorBasis(np.pad(matrix, ((1 - intercept, 0), (0, 0))), tuple(names))


class _Centring:
    def __init__(
        self, design: Design, means: Polynomial, typical: Callable[[Expression], np.ndarray]
    ) -> None:
        self.design, self.means, self.typical = design, means, typical
        self.span = {piece for pieces in design.pieces.values() for piece in pieces}
        self.span |= {frozenset()} if design.schema.formula.intercept else set()
        self.pieces_with = defaultdict(list)
        for piece in self.span:
            for factor in piece:
                self.pieces_with[factor].append(piece)
        self.powers = {_as_power(factor): factor for factor in design.factors}

    def columns(self, factor: Expression, alone: bool) -> list[Polynomial]:
        """A factor's columns, centred if that keeps the span and the intercept does not do it."""
        width = self.design.width(factor)
        if factor in self.design.levels:
            indicators = [_atom(self.design, (factor, at)) for at in range(width == 2, width)]
            return [_minus(column, self.mean(column, 1 / width)) for column in indicators]
        if shifted := self.shifted_power(factor):
            return [shifted]
        columns = [_atom(self.design, (factor, at)) for at in range(width)]
        if alone or not self.may_replace(factor, []):
            return columns
        return [_minus(column, self.centre(factor, at)) for at, column in enumerate(columns)]

    def mean(self, column: Polynomial, otherwise: float) -> float:
        if not all(monomial in self.means for monomial in column):
            return otherwise
        return sum(self.means[monomial] * weight for monomial, weight in column.items())

    def centre(self, factor: Expression, at: int) -> float:
        monomial = frozenset([(factor, at)])
        return self.means[monomial] if monomial in self.means else self.typical(factor)[at]

    def may_replace(self, factor: Expression, others: list[Expression]) -> bool:
        """Whether the model still spans each product with `factor` dropped or swapped."""
        return all(
            piece - {factor} in self.span
            and all(
                other not in piece and piece - {factor} | {other} in self.span for other in others
            )
            for piece in self.pieces_with[factor]
        )

    def shifted_power(self, factor: Expression) -> Polynomial | None:
        """`(x - mean)^k` for the factor `I(x**k)`, if the model has the lower powers."""
        base, degree = _as_power(factor)
        if degree == 1 or any((base, k) not in self.powers for k in range(1, degree)):
            return None
        lower = [self.powers[base, k] for k in range(1, degree)]
        if lower[0] in self.design.levels or not self.may_replace(factor, lower):
            return None
        shift = -self.centre(lower[0], 0)
        monomials = [_ONE] + [frozenset([(power, 0)]) for power in [*lower, factor]]
        return {x: comb(degree, k) * shift ** (degree - k) for k, x in enumerate(monomials)}


def _as_power(factor: Expression) -> tuple[Expression, int]:
    inner = factor.arguments[0] if factor.function is np.positive else factor
    if inner.function is np.power and inner.arguments[1].constant in range(2, 21):
        return inner.arguments[0], int(inner.arguments[1].constant or 0)
    if inner.function is np.multiply and inner.arguments[0] == inner.arguments[1]:
        return inner.arguments[0], 2
    return factor, 1


def _atom(design: Design, atom: Atom) -> Polynomial:
    factor, position = atom
    if factor in design.levels and position == 0:
        others = range(1, design.width(factor))
        return {_ONE: 1.0} | {frozenset([(factor, other)]): -1.0 for other in others}
    return {frozenset([atom]): 1.0}


def _minus(column: Polynomial, constant: float) -> Polynomial:
    return column | {_ONE: column.get(_ONE, 0.0) - constant}


def _multiply(factors: Iterable[Polynomial]) -> Polynomial:
    """The product of polynomials in different factors, so that no two monomials coincide."""
    result = {_ONE: 1.0}
    for factor in factors:
        result = {a | b: u * v for a, u in result.items() for b, v in factor.items()}
    return result


def _coefficients(
    columns: Sequence[Polynomial], monomials: Sequence[frozenset[Atom]]
) -> sparse.csc_array:
    rows = {monomial: row for row, monomial in enumerate(monomials)}
    weights = [weight for column in columns for weight in column.values()]
    at = [rows[monomial] for column in columns for monomial in column]
    starts = np.cumsum([0, *map(len, columns)])
    return sparse.csc_array((weights, at, starts), shape=(len(rows), len(columns)))
