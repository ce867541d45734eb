"""How rows become numbers, frozen at training so that new rows are encoded alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..cells import level_value
from ..dates import as_days
from ..formula.expressions import Expression
from ..formula.parser import require_columns, term_name
from ..formula.transforms import State
from ..read.sources import Chunk, whole_chunk
from ..rows import Rows
from . import saved
from .centring import PriorBasis, prior_basis
from .checked_columns import CheckedColumns, check_columns, require_policy
from .design import Design, level_codes
from .schema import Schema, split_roles
from .statistics import Input, Statistics


@dataclass(frozen=True)
class Encoding:
    """A formula with the levels and transform state that it learned.

    `response_levels` are the two labels of a text response, for 0 and 1, and otherwise None.
    """

    schema: Schema
    inputs: dict[str, Input]
    states: dict[str, State]
    response_levels: tuple[str, ...] | None = None

    @classmethod
    def learned(cls, schema: Schema, statistics: Statistics) -> "Encoding":
        if statistics.rows == 0:
            raise statistics.dropped.no_rows_error()
        return cls(
            schema,
            statistics.inputs(schema),
            statistics.states(schema),
            statistics.response_levels(),
        )

    @property
    def formula(self) -> str | None:
        return self.schema.formula.text

    @property
    def response(self) -> str:
        return self.schema.formula.response.name

    @property
    def intercept(self) -> bool:
        return self.schema.formula.intercept

    @cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {name: self.inputs[name].levels for name in self.schema.categories}

    @cached_property
    def design(self) -> Design:
        return Design(self.schema, self.levels)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if self.schema.is_plain:
            return self.schema.numbers
        return tuple(column.name for column in self.design.columns)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """For each column, the name of its term."""
        return tuple(term_name(column.term) for column in self.design.columns)

    @cached_property
    def sources(self) -> tuple[tuple[str, ...], ...]:
        """For each column, the inputs that it is made from."""
        return tuple(
            tuple(dict.fromkeys(name for factor in column.term for name in factor.sources))
            for column in self.design.columns
        )

    def matrix(self, new: Any) -> np.ndarray:
        """Encode every row. A table is matched by name; an array has `inputs` in order."""
        schema = replace(self.schema, row_columns={}) if self.schema.row_columns else self.schema
        chunk = self.named(whole_chunk(new, {}))
        values = check_columns(chunk, schema, "predict", self.levels, response=False)
        return owned(self._matrix(values), chunk)

    def response_values(self, new: Any, y: Any = None) -> np.ndarray:
        """The response on the model's scale, which for `log(y) ~ x` is that of log(y).

        Values from the table go through the transform, whether from the response's own column or
        from one that `y` names. Values passed as `y` are taken to be on the model's scale already.
        """
        chunk = self.with_response(whole_chunk(new, split_roles(y)[0]), y)
        return self._response(check_columns(chunk, self._only({}), "predict", {}))

    def row_values(self, new: Any, given: Any, role: str) -> np.ndarray | None:
        """The "weights" or "exposure" of each row: as given, or else from the training column."""
        values, named = split_roles(None, **{role: given})
        if given is None and role not in self.schema.row_columns:
            return None
        chunk = whole_chunk(new, values)
        if given is None:
            named = {role: self.schema.row_columns[role]}
            if named[role] not in chunk.names:
                return None
        return check_columns(chunk, self._only(named), "predict", {}, response=False).roles[role]

    def rows(
        self,
        data: Any,
        y: Any = None,
        *,
        missing: str = "error",
        weights: Any = None,
        exposure: Any = None,
    ) -> Rows:
        """Encode more training rows. Weights and exposure default to their training columns."""
        require_policy(missing)
        given, named = split_roles(y, weights=weights, exposure=exposure)
        chunk = self.with_response(self.named(whole_chunk(data, given)), y)
        schema = self.schema_with(given, named)
        rows = self.encode(check_columns(chunk, schema, missing, self.levels))
        return replace(rows, X=owned(rows.X, chunk))

    def prior_basis(self, means: np.ndarray) -> PriorBasis:
        """The columns on which default priors act, from the means of the model's columns."""
        return prior_basis(self.design, np.asarray(means, float), self._typical)

    def to_dict(self) -> dict[str, Any]:
        return saved.to_dict(self.schema, self.inputs, self.states, self.response_levels)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Encoding":
        """Rebuild from `to_dict`. Every expression passes the allow-list again."""
        try:
            encoding = cls(*saved.from_dict(data))
            for column in encoding.design.columns:
                for factor in column.term:
                    if not encoding.schema.is_category(factor):
                        encoding._typical(factor)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            reason = error if isinstance(error, InputError) else repr(error)
            raise InputError(
                f"The saved formula is damaged; fit the model again. {reason}"
            ) from None
        return encoding

    def encode(self, values: CheckedColumns) -> Rows:
        """Checked rows, whose `X` may be the caller's own array."""
        X, y, roles = self._matrix(values), self._response(values), values.roles
        return Rows(X, y, roles.get("weights"), roles.get("exposure"), values.dropped.rows)

    def schema_with(self, given: dict[str, Any], named: dict[str, str]) -> Schema:
        """The schema for more training rows, with their own weights and exposure if stated."""
        kept = {role: name for role, name in self.schema.row_columns.items() if role not in given}
        return replace(self.schema, row_columns=kept | named)

    def named(self, chunk: Chunk) -> Chunk:
        """An array's chunk with its columns named after the inputs."""
        names = list(self.inputs)
        if isinstance(chunk.table, pd.DataFrame) or chunk.names == names or not names:
            return chunk
        if len(chunk.names) != len(names):
            raise InputError(
                f"The array has {len(chunk.names)} column(s) but the fit has {len(names)} "
                f"input(s): {', '.join(names[:20])}. Pass an array of shape (rows, {len(names)}), "
                "or a table with those names."
            )
        return replace(chunk, table=chunk.frame.set_axis(names, axis=1))

    def with_response(self, chunk: Chunk, y: Any) -> Chunk:
        """The chunk with the column that `y` names standing in for the response's."""
        if not isinstance(y, str):
            in_table = self.response in chunk.names and self.response not in self.inputs
            if "y" not in chunk.given and self.formula is None and not in_table:
                raise InputError("The response is missing. Pass y beside the new rows.")
            return chunk
        require_columns([y], chunk.names)
        source, *others = self.schema.formula.response.sources
        if others:
            raise InputError(
                f"The response {self.response} uses several columns, so y cannot name one. Omit y."
            )
        if self.schema.formula.response.is_column:
            return replace(chunk, given={**chunk.given, "y": chunk.frame[y]})
        return replace(chunk, table=chunk.frame.assign(**{source: chunk.frame[y]}))

    def _only(self, row_columns: dict[str, str]) -> Schema:
        """The schema without its inputs."""
        formula = replace(self.schema.formula, terms=())
        return replace(self.schema, formula=formula, row_columns=row_columns)

    def _matrix(self, values: CheckedColumns) -> np.ndarray:
        return values.block if self.schema.is_plain else self.design.matrix(values, self.states)

    def _response(self, values: CheckedColumns) -> np.ndarray:
        y = values.roles.get("y")
        if isinstance(y, pd.Categorical):
            return level_codes(values, y, self.response, self.response_levels or ()).astype(float)
        if y is None:
            y = self.schema.formula.response.evaluate(values.numbers, self.states)
        values.require_finite(y, self.response)
        if self.schema.response_kind == "binary":
            fix = "A binary response must be 0 or 1, true or false, or text with two levels."
            values.require((y == 0) | (y == 1), y, self.response, fix)
        return y

    def _typical(self, factor: Expression) -> np.ndarray:
        """A numeric factor's columns at the inputs' typical values."""
        numbers = {}
        for name in factor.sources:
            known = self.inputs[name]
            if known.kind == "date":
                numbers[name] = as_days(pd.Series([known.typical]), name)
            elif known.kind == "category":
                numbers[name] = np.array([level_value(known.typical) or 0.0])
            else:
                numbers[name] = np.array([known.typical])
        return np.nan_to_num(factor.evaluate(numbers, self.states).ravel(), posinf=0, neginf=0)


def owned(X: np.ndarray, chunk: Chunk) -> np.ndarray:
    """`X`, copied if it is the caller's array, which the caller may go on to change."""
    return X.copy() if isinstance(chunk.table, np.ndarray) and X is chunk.table else X
