"""What a model reads from a table: its formula, and what kind of value each column holds."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..cells import Kind, kind_of
from ..formula.expressions import Expression
from ..formula.parser import Formula, parse_formula, require_columns, require_width, term_name
from ..read.sources import Chunk, Source

ModelKind = Literal["linear", "gp"]
# What a row may have beside its inputs and its response.
ROLES = ("weights", "exposure")


@dataclass(frozen=True)
class Schema:
    """`row_columns` maps "weights" and "exposure" to the columns that hold them, if any do.

    `valued_roles` are those that the training rows had as values, from no column of the table.
    """

    formula: Formula
    model: ModelKind
    kinds: dict[str, Kind]
    row_columns: dict[str, str]
    response_kind: Literal["number", "binary", "levels"] = "number"
    valued_roles: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_width(len(self.formula.terms))
        for term in self.formula.terms:
            if self.model == "gp" and len(term) > 1:
                raise InputError(
                    f"A GP takes no interaction such as {term_name(term)}: its kernel already "
                    "lets inputs interact. Join them with +."
                )

    def is_category(self, factor: Expression) -> bool:
        return factor.is_category or (factor.is_column and self.kinds[factor.name] == "category")

    @cached_property
    def categories(self) -> tuple[str, ...]:
        factors = filter(self.is_category, self.formula.factors)
        return tuple(dict.fromkeys(factor.sources[0] for factor in factors))

    @cached_property
    def labelled(self) -> tuple[str, ...]:
        """The inputs that are read as labels: categories, and those compared with a level."""
        compared = [each.sources[0] for each in self.formula.comparisons]
        inputs = filter(self.formula.inputs.__contains__, compared)
        return tuple(dict.fromkeys([*self.categories, *inputs]))

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """The inputs that are read as numbers or dates."""
        factors = (factor for factor in self.formula.factors if not self.is_category(factor))
        return tuple(dict.fromkeys(name for factor in factors for name in factor.numeric_sources))

    @cached_property
    def is_plain(self) -> bool:
        """Whether the model's columns are just the numeric inputs."""
        terms = self.formula.terms
        return not self.categories and all(len(term) == 1 and term[0].is_column for term in terms)

    @property
    def needs_statistics(self) -> bool:
        """Whether encoding a row needs levels or state that only the whole table can give."""
        return bool(self.labelled or self.formula.stateful)

    def title(self, role: str) -> str:
        """What to call "y", "weights" or "exposure" in a message."""
        return self.formula.response.name if role == "y" else self.row_columns.get(role, role)

    def columns(self, given: Collection[str]) -> list[str]:
        """The columns to read when the roles in `given` come as values beside the table."""
        response = () if "y" in given else self.formula.response.sources
        named = [name for role, name in self.row_columns.items() if role not in given]
        return list(dict.fromkeys([*self.formula.inputs, *response, *named]))


def split_roles(formula_or_y: object, **roles: object) -> tuple[dict[str, Any], dict[str, str]]:
    """Of y, weights and exposure: those given as values, and those given as a column's name."""
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    given = {
        role: value
        for role, value in {"y": formula_or_y, **roles}.items()
        if value is not None and not isinstance(value, str)
    }
    return given, named


def choose_schema(
    source: Source,
    formula_or_y: object,
    model: ModelKind,
    intercept: bool,
    named: dict[str, str],
    binary: bool = False,
) -> Schema:
    chunks = (chunk for chunk, _ in source.chunks())
    first = next(chunks)
    names = first.names
    require_columns(named.values(), names)
    if isinstance(formula_or_y, str):
        formula = parse_formula(formula_or_y, names, named.values(), intercept)
    else:
        formula = _formula_of_arrays(first, named.values(), intercept)

    kinds: dict[str, Kind] = dict.fromkeys(formula.inputs, "number")
    undecided = list(kinds)
    for chunk in chain([first], chunks):
        if chunk.is_numeric_array:
            break
        dtypes = dict(zip(chunk.names, chunk.frame.dtypes, strict=True))
        require_columns(undecided, dtypes)
        found = {name: kind_of(chunk.frame[name]) for name in undecided if dtypes[name].kind != "f"}
        kinds.update({name: kind for name, kind in found.items() if kind})
        undecided = [name for name, kind in found.items() if not kind]
        if not undecided:
            break

    roles = {role: values for role, values in first.given.items() if role != "y"}
    named = named | {role: x.name for role, x in roles.items() if _is_column_of(first, x)}
    schema = Schema(formula, model, kinds, named, "number", tuple(sorted(roles.keys() - named)))
    if not binary:
        return schema
    has_levels = formula.response.is_column and _is_text(response_cells(first, formula))
    return replace(schema, response_kind="levels" if has_levels else "binary")


def _is_column_of(chunk: Chunk, values: np.ndarray | pd.Series) -> bool:
    """Whether `table["w"]` was passed, which means what "w" does."""
    if not isinstance(values, pd.Series) or values.name not in chunk.names:
        return False
    return bool(values.array.equals(chunk.frame[values.name].array))


def _formula_of_arrays(chunk: Chunk, reserved: Collection[str], intercept: bool) -> Formula:
    if "y" not in chunk.given:
        raise InputError('The response is missing. Pass a formula such as "y ~ .", or y itself.')
    require_width(len(chunk.names))
    y = chunk.given["y"]
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) and y.name else "y"
    if isinstance(y, pd.Series) and name in chunk.names and y.equals(chunk.frame[name]):
        raise InputError(f"The response {name!r} is also a column of X. Drop it from X.")
    terms = tuple((Expression.column(name),) for name in chunk.names if name not in reserved)
    return Formula(None, Expression.column(name), terms, intercept)


def response_cells(chunk: Chunk, formula: Formula) -> pd.Series:
    if "y" in chunk.given:
        return pd.Series(chunk.given["y"])
    return chunk.frame[formula.response.name]


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind != "b" and kind_of(cells) == "category"
