"""Wilkinson's operators, which turn text into terms. formulaic parses; nothing is evaluated."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from typing import TYPE_CHECKING

from priorly.models import InputError

from .expressions import STANDS_ALONE, Expression, parse_expression

if TYPE_CHECKING:
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.types import ASTNode, Token

MAX_COLUMNS = 5000

Term = tuple[Expression, ...]
# An ordered set in which a:b and b:a are one term. The intercept is the empty term.
_Terms = dict[frozenset[Expression], Term]


def term_name(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def require_columns(names: Iterable[str], available: Collection[str]) -> None:
    present = set(available)
    for name in names:
        if name not in present:
            raise InputError(f"The data has no column {name!r}. {column_hint(name, available)}")


def column_hint(name: str, available: Collection[str]) -> str:
    folded = {column.casefold(): column for column in available}
    close = [folded[match] for match in get_close_matches(name.casefold(), folded, 1)]
    close += [column for column in available if name in re.split(r"\W+", column)]
    if close:
        quoting = "" if close[0].isidentifier() else f" In a formula, write `{close[0]}`."
        return f"Did you mean {close[0]!r}?{quoting}"
    listed = ", ".join(map(repr, list(available)[:20])) + (", ..." if len(available) > 20 else "")
    return f"Its columns are: {listed or 'none'}."


def require_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"The model needs at least {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Use fewer inputs, levels or interactions."
        )


def lone_factor(text: str) -> Expression | None:
    """The column or call that `text` is, or None if it has an operator."""
    tree = _syntax_tree(text)
    return None if hasattr(tree, "operator") else _factor(tree)


def named_columns(text: str, dot: Sequence[str]) -> tuple[str, ...]:
    """The columns in a valid sum of terms, as it first names them. `.` names `dot`."""
    from formulaic.parser.algos import tokenize

    names: list[str] = []
    for token in tokenize(text):
        if _literal(token) == ".":
            names += dot
        elif _kind(token) in ("name", "python"):
            names += _factor(token).sources
    return tuple(dict.fromkeys(names))


@cache
def _operators() -> "DefaultOperatorResolver":
    from formulaic.parser import DefaultOperatorResolver

    return DefaultOperatorResolver()


def _syntax_tree(text: str) -> "ASTNode | Token":
    # Imported here because fits to arrays and loaded fits never need formulaic.
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos import tokenize, tokens_to_ast

    try:
        tree = tokens_to_ast(tokenize(text), _operators())
    except FormulaicError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot read the formula: {reason}. Join terms with +, and put names "
            "with spaces or signs in backticks, as in `body mass`."
        ) from None
    if tree is None:
        raise InputError("Cannot read the formula: its brackets are empty.")
    return tree


def _kind(token: "Token") -> str | None:
    return token.kind and token.kind.value


def _factor(token: "Token") -> Expression:
    if _kind(token) == "python":
        return parse_expression(token.token)
    if _kind(token) == "name":
        return Expression.column(token.token)
    raise InputError(
        f"Cannot use {token.token} as a term. Put arithmetic inside I(), as in I(2 * x), "
        "and names in `backticks`."
    )


@dataclass(frozen=True)
class Algebra:
    """`.` stands for `unused`. formulaic's own operators take quadratic time, with no limit."""

    columns: Sequence[str]
    unused: Sequence[str]

    @cached_property
    def present(self) -> set[str]:
        return set(self.columns)

    def terms(self, text: str) -> tuple[tuple[Term, ...], bool]:
        """The terms of a sum, lowest order first, and whether it keeps its implied intercept."""
        text = text.strip()
        terms = self.expand(_syntax_tree(("1 " if text[0] in "+-" else "1 + ") + text))
        has_intercept = terms.pop(frozenset(), None) is not None
        return tuple(sorted(terms.values(), key=len)), has_intercept

    def expand(self, node: "ASTNode | Token") -> _Terms:
        # A long sum is a deep tree, so its left edge is followed without recursion.
        steps = []
        while hasattr(node, "operator") and len(node.args) == 2:
            steps.append((node.operator.symbol, node.args[1]))
            node = node.args[0]
        if hasattr(node, "operator"):
            raise InputError(f"The formula has a misplaced {node.operator.symbol!r}. Remove it.")
        terms = self.leaf(node)
        for symbol, operand in reversed(steps):
            terms = self.combine(terms, symbol, operand)
        return terms

    def leaf(self, token: "Token") -> _Terms:
        if _literal(token) == "1":
            return _as_set([()])
        if _literal(token) == ".":
            return _as_set((Expression.column(name),) for name in self.unused)
        factor = _factor(token)
        if factor.is_basis:
            raise InputError(f"{factor.name} {STANDS_ALONE}.")
        if not self.present.issuperset(factor.sources):
            require_columns(factor.sources, self.columns)
        return _as_set([(factor,)])

    def combine(self, left: _Terms, symbol: str, operand: "ASTNode | Token") -> _Terms:
        if symbol in ("**", "^"):
            return _power(left, _literal(operand))
        if _literal(operand) == "0" and symbol in "+-":
            symbol, right = "-" if symbol == "+" else "+", _as_set([()])
        else:
            right = self.expand(operand)
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol == "+":
            return _extend(left, right)
        if len(left) == 1 and left.keys() == right.keys():
            raise _square_error(left)
        if symbol == ":":
            return _product(left, right)
        if symbol == "*":
            return _extend(_extend(dict(left), right), _product(left, right))
        if symbol == "in":
            left, right = right, left
        parents = _as_set([tuple(factor for term in left.values() for factor in term)])
        return _extend(left, _product(parents, right))


def _literal(node: "ASTNode | Token") -> str | None:
    return None if hasattr(node, "operator") or _kind(node) != "value" else node.token


def _as_set(terms: Iterable[Term]) -> _Terms:
    distinct: _Terms = {}
    for term in terms:
        distinct.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        require_width(len(distinct) - 1)
    return distinct


def _extend(terms: _Terms, more: _Terms) -> _Terms:
    terms.update({key: term for key, term in more.items() if key not in terms})
    require_width(len(terms) - 1)
    return terms


def _product(left: _Terms, right: _Terms) -> _Terms:
    return _as_set(first + second for first in left.values() for second in right.values())


def _power(base: _Terms, exponent: str | None) -> _Terms:
    if len(base) == 1:
        raise _square_error(base)
    if exponent is None or not exponent.isdecimal() or int(exponent) < 1:
        raise InputError("A power of terms must be a positive whole number, as in (a + b + c)**2.")
    terms = base
    for _ in range(min(int(exponent), len(base)) - 1):
        terms = _product(terms, base)
    return terms


def _square_error(terms: _Terms) -> InputError:
    name = term_name(next(iter(terms.values())))
    return InputError(
        f"In a formula a power of {name} would mean just {name}. "
        f"For its square write I({name}**2), or poly({name}, 2) for both."
    )
