"""A user's model and table, bound to the one model and the arrays that inference works on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorly.data import (
    Encoding,
    NewRows,
    Rows,
    Summarized,
    fingerprint,
    has_blocks,
    prepare,
    summarize,
)
from priorly.data.rows import row_keys
from priorly.data.streaming import SAMPLE_ROWS
from priorly.inference import Plan, Progress, plan
from priorly.models import Columns, InputError, Likelihood, Model, Observed, Solver, Spec, Summary
from priorly.models.columns import Matrix
from priorly.models.prediction.selection import digest


def require_spec(spec: object) -> None:
    if not isinstance(spec, Spec):
        raise InputError(f"The model must be one such as Linear('laplace') or GP(), not {spec!r}.")


def require_roles(likelihood: Likelihood, **roles: object) -> None:
    for role, value in roles.items():
        if value is not None and role != likelihood.size_is:
            raise InputError(f"{role} does not apply to the {likelihood.name} likelihood.")


def observed(rows: Rows | NewRows) -> Observed:
    size = next((each for each in (rows.weights, rows.exposure) if each is not None), None)
    return Observed(
        rows.X, getattr(rows, "y", None), np.ones(len(rows.X)) if size is None else size
    )


def columns_of(encoding: Encoding) -> Columns:
    def centred(means: np.ndarray) -> tuple[Matrix, tuple[str, ...]]:
        basis = encoding.prior_basis(means)
        return basis.matrix[1:], tuple(basis.terms)

    names, terms, sources = encoding.columns, encoding.terms, encoding.sources
    return Columns(names, terms, sources, encoding.intercept, centred, encoding.blocks)


def some_rows(rows: Rows, count: int = SAMPLE_ROWS) -> Rows:
    if len(rows.y) <= count:
        return rows
    return rows.at(np.sort(np.argsort(row_keys(np.arange(len(rows.y)), 0))[:count]))


def encoded(
    spec: Spec, data: Any, y: Any, missing: str = "error", **roles: Any
) -> tuple[Encoding, Rows]:
    require_roles(spec.likelihood, **roles)
    options = {"intercept": spec.intercept, "response": spec.likelihood.response}
    return prepare(data, y, kind=spec.kind, missing=missing, **options, **roles)


@dataclass(frozen=True, eq=False)
class Problem:
    """`rows` are all the rows, or a sample if `summary` or `approximation` stands for them all.

    `spec` is the model as the user stated it, and `model` has met the data.
    """

    spec: Spec | None
    model: Model
    notes: tuple[str, ...]
    encoding: Encoding
    rows: Rows
    num_rows: int
    fingerprint: str
    summary: Summary | None = None
    approximation: Solver | None = None

    @classmethod
    def of(
        cls,
        spec: Spec,
        data: Any,
        y: Any,
        *,
        missing: str = "error",
        weights: Any = None,
        exposure: Any = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> "Problem":
        """Streams the rows if the model lets it."""
        require_spec(spec)
        roles = {"weights": weights, "exposure": exposure}
        if not spec.streams or has_blocks(y):
            if scheduler is not None:
                raise InputError(
                    "A scheduler summarises rows for a linear model with Gaussian noise, and "
                    "without groups, s(), gp() or offset()."
                )
            return cls.on_rows(spec, *encoded(spec, data, y, missing, **roles))
        require_roles(spec.likelihood, **roles)
        options: dict[str, Any] = {"missing": missing, "scheduler": scheduler, "progress": progress}
        table = summarize(data, y, intercept=spec.intercept, weights=weights, **options)
        return cls._on_summary(spec, table)

    @classmethod
    def on_rows(cls, spec: Spec, encoding: Encoding, rows: Rows) -> "Problem":
        spec.likelihood.check(rows.y, observed(rows).size)
        summary = spec.summary_of(observed(rows)._replace(X=rows.X[:, : len(encoding.columns)]))
        return cls._bound(spec, encoding, rows, len(rows.y), fingerprint(rows.y), summary)

    @classmethod
    def _on_summary(cls, spec: Spec, table: Summarized) -> "Problem":
        rows, summary = replace(table.sample, dropped=table.dropped), table.summary
        return cls._bound(spec, table.encoding, rows, summary.rows, table.fingerprint, summary)

    @classmethod
    def _bound(
        cls,
        spec: Spec,
        encoding: Encoding,
        rows: Rows,
        count: int,
        key: str,
        summary: Summary | None,
    ) -> "Problem":
        with encoding.audit.naming_dropped_rows():
            model, notes = spec.bind(columns_of(encoding), observed(rows), summary)
        return cls(spec, model, notes, encoding, rows, count, key, summary)

    @property
    def columns(self) -> Columns:
        return columns_of(self.encoding)

    def seed_for(self, seed: int) -> int:
        """One that follows the response too, though not its units. Fits to two tables would
        otherwise share their random numbers, and the difference of their draws be too narrow."""
        y = self.rows.y[:1000]
        return digest([seed], np.round((y - y.mean()) / (y.std() or 1.0), 3)) if len(y) else seed

    def plan(self) -> Plan:
        asked = "auto" if self.spec is None else self.spec.approximation
        solver = asked if self.approximation is None else self.approximation
        labels = self.model.labels(self.columns)
        return plan(self.model, observed(self.rows), labels, self.summary, solver)

    def extended(
        self, new: Any, y: Any, *, missing: str, progress: Progress, **roles: Any
    ) -> "Problem":
        """With more rows, under the same encoding. Default priors follow all the rows."""
        spec, rows = self.spec, self.rows
        require_roles(self.model.likelihood, **roles)
        streams = spec is not None and spec.streams and not self.encoding.blocks
        if spec is not None and streams and self.summary is not None:
            old = Summarized(self.encoding, self.summary, rows, rows.dropped, self.fingerprint)
            options = {"missing": missing, "weights": roles["weights"], "progress": progress}
            both = self._on_summary(
                spec, old.merge(summarize(new, y, encoding=self.encoding, **options))
            )
            # The new rows alone are no sample of them all.
            return both if len(rows.y) else replace(both, rows=both.rows.at(slice(0)))
        if spec is None or len(rows.y) < self.num_rows:
            raise InputError("This fit does not hold what updating needs. Fit all the rows afresh.")
        encoding = self.encoding.with_groups_in(new)
        more = encoding.rows(new, y, missing=missing, **roles)
        return self.on_rows(spec, encoding, rows.joined(more))
