"""How rows become numbers, frozen at training so that new rows are encoded alike."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..cells import as_label, level_value
from ..dates import as_days
from ..formula.expressions import Expression
from ..formula.parser import term_name
from ..formula.transforms import State
from ..read.pairing import order_may_change, paired_chunk
from ..read.sources import Chunk
from ..rows import NewRows, Rows
from . import saved
from .audit import Audit
from .centring import PriorBasis, prior_basis
from .checked_columns import CheckedColumns, check_columns, require_policy
from .design import Design
from .format_1 import upgrade_from_format_1
from .levels import level_codes
from .matching import as_table, require_roles, with_names, with_response, with_roles
from .schema import ROLES, Schema, split_roles
from .statistics import Input, Statistics

# The roles that do not change each kind of prediction.
_UNUSED_ROLES = {"observation": (), "mean": ("weights",), "latent": ROLES}


@dataclass(frozen=True)
class Encoding:
    """A formula with the levels and transform state that it learned.

    `response_levels` are the two labels of a text response, for 0 and 1, and otherwise None.
    """

    schema: Schema
    inputs: dict[str, Input]
    states: dict[str, State]
    response_levels: tuple[str, ...] | None = None
    audit: Audit = field(default_factory=Audit)

    @classmethod
    def learned(cls, schema: Schema, statistics: Statistics, audit: Audit) -> "Encoding":
        audit.require_rows()
        with audit.naming_dropped_rows():
            statistics.require_compared_levels(schema)
            inputs, states = statistics.inputs(schema), statistics.states(schema)
            return cls(schema, inputs, states, statistics.response_levels(), audit)

    @property
    def formula(self) -> str | None:
        return self.schema.formula.text

    @property
    def response(self) -> str:
        return self.schema.formula.response.name

    @property
    def event(self) -> str | None:
        """The outcome of a binary response whose probability is modelled, and otherwise None."""
        return None if self.schema.response_kind == "number" else self._outcomes[1]

    @property
    def _outcomes(self) -> tuple[str, ...]:
        return self.response_levels or ("0", "1")

    @property
    def notes(self) -> tuple[str, ...]:
        """What every view should say about the data: columns' gaps, suspect cells, the event."""
        if self.event is None:
            return self.audit.notes()
        other, event = map(repr, self._outcomes) if self.response_levels else self._outcomes
        return *self.audit.notes(), f"The event is {self.response} = {event}, against {other}."

    @property
    def role_columns(self) -> dict[str, str]:
        """The columns from which the training rows had their "weights" or "exposure"."""
        return self.schema.row_columns

    @property
    def intercept(self) -> bool:
        return self.schema.formula.intercept

    @cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {name: self.inputs[name].levels for name in self.schema.labelled}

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

    def matrix(self, new: object) -> np.ndarray:
        """Encode every row. A table is matched by name; an array has `inputs` in order."""
        return self.new_rows(new, "latent").X

    def new_rows(self, new: object, of: str = "observation", **roles: object) -> NewRows:
        """Encode rows for predicting an "observation", its "mean" or the "latent" function.

        A role is as given, or else from the column that the fit used, which is required if it
        changes the prediction.
        """
        given, named = split_roles(None, **roles)
        chunk = self._chunk(new, given)
        schema = with_roles(self.schema, given, named, _UNUSED_ROLES[of])
        values = check_columns(chunk, schema, "predict", self.levels, response=False)
        notes = tuple(
            f"The fit was given {role} and these rows were not, so each is taken as 1."
            for role in schema.valued_roles
            if role not in values.roles and role not in _UNUSED_ROLES[of]
        )
        if order_may_change(new):
            notes += ("This lazy table's rows may come in another order if it is computed again.",)
        return NewRows(owned(self._matrix(values), chunk), chunk.index, notes, **values.roles)

    def rows(
        self, data: object, y: object = None, *, missing: str = "error", **roles: object
    ) -> Rows:
        """Encode more observed rows. Weights and exposure default to their training columns.

        For `log(y) ~ x`, a response from the table goes through the transform, whether from its
        own column or from one that `y` names. Other values of `y` must be on the model's scale.
        """
        require_policy(missing)
        return self._observed(data, y, missing, roles)

    def scored_rows(self, new: object, y: object = None, **roles: object) -> Rows:
        """As `rows`, for scoring predictions, which never drops a row."""
        return self._observed(new, y, "predict", roles)

    def _observed(self, data: object, y: object, missing: str, roles: dict[str, object]) -> Rows:
        given, named = split_roles(y, **roles)
        require_roles(self.schema, given | named)
        chunk = with_response(self._chunk(data, given), self.schema, y)
        schema = with_roles(self.schema, given, named)
        rows = self.encode(check_columns(chunk, schema, missing, self.levels))
        return replace(rows, X=owned(rows.X, chunk))

    def _chunk(self, new: object, given: dict[str, Any]) -> Chunk:
        chunk = paired_chunk(as_table(new, self.schema.formula.inputs), given)
        return with_names(chunk, self.schema)

    def prior_basis(self, means: np.ndarray) -> PriorBasis:
        """The columns on which default priors act, from the means of the model's columns."""
        return prior_basis(self.design, np.asarray(means, float), self._typical)

    def to_dict(self) -> dict[str, Any]:
        return saved.to_dict(
            (self.schema, self.inputs, self.states, self.response_levels, self.audit)
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Encoding":
        """Rebuild from `to_dict`. Every expression passes the allow-list again."""
        try:
            encoding = cls(
                *saved.from_dict(data if "version" in data else upgrade_from_format_1(data))
            )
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
        dropped = len(values.index) - len(values.kept)
        return Rows(X, y, roles.get("weights"), roles.get("exposure"), dropped)

    def _matrix(self, values: CheckedColumns) -> np.ndarray:
        return values.block if self.schema.is_plain else self.design.matrix(values, self.states)

    def _response(self, values: CheckedColumns) -> np.ndarray:
        y = values.roles.get("y")
        if isinstance(y, pd.Categorical):
            return level_codes(y, self.response, self._outcomes, values.row).astype(float)
        if y is None:
            y = self.schema.formula.response.evaluate(values.numbers, self.states)
        else:
            self._require_model_scale(y)
        values.require_finite(y, self.response)
        if self.schema.response_kind == "binary":
            fix = "A binary response must be 0 or 1, true or false, or text with two levels."
            values.require((y == 0) | (y == 1), y, self.response, fix)
        return y

    def _require_model_scale(self, y: np.ndarray) -> None:
        """Refuse values for a transformed response that lie where only untransformed ones do."""
        response = self.schema.formula.response
        source, *others = response.sources
        raw = self.audit.extremes.get(source)
        if response.is_column or others or raw is None or not len(y):
            return
        if raw.low <= (middle := np.median(y)) <= raw.high:
            span = response.evaluate({source: np.linspace(raw.low, raw.high, 101)}, self.states)
            margin = np.ptp(span) / 2
            if middle < span.min() - margin or middle > span.max() + margin:
                raise InputError(
                    f"y looks like {source!r} itself, but the response is {response.name}. "
                    f"Transform the values, or leave y out and put them in a column {source!r}."
                )

    def _typical(self, factor: Expression) -> np.ndarray:
        """A numeric factor's columns at the inputs' typical values."""
        numbers = {}
        for part in factor.walk():
            if part.level is not None:
                known = self.inputs[part.sources[0]]
                numbers[part.name] = part.compare(np.array([known.typical == as_label(part.level)]))
        for name in factor.numeric_sources:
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
