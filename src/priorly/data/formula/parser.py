"""A formula's text as a response and terms. formulaic parses it; nothing is evaluated."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, cached_property
from typing import TYPE_CHECKING

from priorly.models import InputError

from .expressions import QUOTED, Expression, parse_expression

if TYPE_CHECKING:
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.types import ASTNode, Token

MAX_COLUMNS = 5000
MAX_NESTING = 50

Term = tuple[Expression, ...]
# An ordered set in which a:b and b:a are one term. The intercept is the empty term.
_Terms = dict[frozenset[Expression], Term]


@dataclass(frozen=True)
class Formula:
    """`text` is None for a fit to X and y, whose terms are the columns of X.

    `order` has the inputs as the text first names them, if that differs from the terms' order.
    """

    text: str | None
    response: Expression
    terms: tuple[Term, ...]
    intercept: bool
    order: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        used = dict.fromkeys(name for factor in self.factors for name in factor.sources)
        return tuple(dict.fromkeys([*filter(used.__contains__, self.order), *used]))

    @cached_property
    def _parts(self) -> tuple[Expression, ...]:
        calls = [factor for factor in (self.response, *self.factors) if not factor.is_column]
        return tuple(dict.fromkeys(part for call in calls for part in call.walk()))

    @cached_property
    def comparisons(self) -> tuple[Expression, ...]:
        """The comparisons with a level, such as `g == "b"`."""
        return tuple(part for part in self._parts if part.level is not None)

    @cached_property
    def stateful(self) -> tuple[Expression, ...]:
        """The calls that learn from the training rows."""
        return tuple(part for part in self._parts if part.transform)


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


def parse_formula(
    text: str, columns: Sequence[str], reserved: Collection[str], intercept: bool
) -> Formula:
    """`.` stands for the `columns` that are neither in the response nor `reserved`."""
    left, right = _sides(text)
    response = _response(left)
    require_columns(response.sources, columns)
    unused = [name for name in columns if name not in reserved and name not in response.sources]
    start = "1 " if right[0] in "+-" else "1 + "
    terms = _Algebra(columns, unused).expand(_syntax_tree(start + right))
    has_intercept = terms.pop(frozenset(), None) is not None
    ordered = tuple(sorted(terms.values(), key=len))
    order = order_of_naming(text, unused)
    formula = Formula(text, response, ordered, intercept and has_intercept, order)
    if set(response.sources) <= set(formula.inputs):
        raise InputError(
            f"The response {response.sources[0]!r} is also on the right of ~. Remove it there."
        )
    return formula


def order_of_naming(text: str, dot: Sequence[str]) -> tuple[str, ...]:
    """The columns on the right of a valid formula, as it first names them. `.` names `dot`."""
    from formulaic.parser.algos import tokenize

    names: list[str] = []
    for token in tokenize(_sides(text)[1]):
        if _literal(token) == ".":
            names += dot
        elif _kind(token) in ("name", "python"):
            names += _factor(token).sources
    return tuple(dict.fromkeys(names))


def _require_balanced(unquoted: str) -> None:
    closers: list[str] = []
    for at, bracket in ((match.start(), match[0]) for match in re.finditer(r"[][(){}]", unquoted)):
        if bracket in "([{":
            closers.append(")]}"["([{".index(bracket)])
        elif not closers or closers.pop() != bracket:
            raise InputError(
                f"Cannot read the formula: the bracket {bracket!r} at character {at + 1} matches "
                "no opening one."
            )
        if len(closers) > MAX_NESTING:
            raise InputError(
                f"Cannot read the formula: its brackets are nested more than {MAX_NESTING} deep."
            )
    if closers:
        raise InputError(f"Cannot read the formula: a closing bracket {closers[-1]!r} is missing.")


def _sides(text: str) -> tuple[str, str]:
    unquoted = re.sub(QUOTED, lambda match: "_" * len(match[0]), text)
    _require_balanced(unquoted)
    if "|" in unquoted:
        raise InputError(
            "Group effects such as (1|g) are not supported. "
            "Add the group as a category, as in y ~ x + C(g), which the prior shrinks."
        )
    at = unquoted.find("~")
    left, right = text[:at].strip(), text[at + 1 :].strip()
    if unquoted.count("~") != 1 or not left or not right:
        raise InputError(
            f"{text!r} is not a formula. Write the response, one ~ and the inputs, "
            'as in "y ~ a + b", or "y ~ ." for all other columns.'
        )
    return left, right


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


def _response(text: str) -> Expression:
    tree = _syntax_tree(text)
    response = None if hasattr(tree, "operator") else _factor(tree)
    if response is None or response.width is not None or response.is_category:
        raise InputError(
            f"The response {text!r} must be one column or a function of columns, such as "
            "log(y) or I(a - b). Put a name with spaces or signs in `backticks`."
        )
    return response


@dataclass(frozen=True)
class _Algebra:
    """Wilkinson's operators. formulaic's own take quadratic time, with no limit on size."""

    columns: Sequence[str]
    unused: Sequence[str]

    @cached_property
    def present(self) -> set[str]:
        return set(self.columns)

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
