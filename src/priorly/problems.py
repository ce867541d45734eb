"""A user's model and data, turned into the arrays and priors that inference works on."""

from typing import Any, NamedTuple

import numpy as np

from priorly.data import Encoding, NewRows, Rows, Summarized, prepare, summarize
from priorly.inference import Starts
from priorly.models import (
    GP,
    Design,
    GPPriors,
    InputError,
    Inputs,
    Linear,
    LinearPriors,
    Observed,
    Process,
    Summary,
    core_count,
    gp_priors,
    likelihoods,
    memory_limit,
    term_labels,
)

# The n × n matrices alive at once while one chain takes a gradient.
_MATRICES_PER_CHAIN = 12


def require_model(model: object) -> None:
    if not isinstance(model, Linear | GP):
        raise InputError(f"The model must be one such as Linear('laplace') or GP(), not {model!r}.")


def design_of(encoding: Encoding, summary: Summary) -> Design:
    basis = encoding.prior_basis(summary.means[:-1])
    return Design(
        encoding.columns, encoding.terms, encoding.intercept, basis.matrix[1:], tuple(basis.terms)
    )


def refuse_exposure(exposure: Any) -> None:
    if exposure is not None:
        raise InputError("exposure applies to counts: use GP(likelihood='poisson').")


def linear_problem(
    model: Linear, data: Any, y: Any, exposure: Any = None, **options: Any
) -> tuple[Summarized, LinearPriors]:
    refuse_exposure(exposure)
    table = summarize(data, y, intercept=model.intercept, **options)
    if not (table.encoding.columns or table.encoding.intercept):
        raise InputError("The model has no intercept and no inputs, so there is nothing to fit.")
    design = design_of(table.encoding, table.summary)
    with table.encoding.audit.naming_dropped_rows():
        return table, LinearPriors.of(model, design, table.summary)


def sizes(rows: Rows | NewRows) -> np.ndarray:
    """Each row's weight or exposure."""
    return next(
        (each for each in (rows.weights, rows.exposure) if each is not None), np.ones(len(rows.X))
    )


def refuse_other_role(allowed: str | None, model: str, **given: Any) -> None:
    for role, value in given.items():
        if value is not None and role != allowed:
            raise InputError(f"{role} does not apply to {model}.")


def inputs_of(encoding: Encoding, X: np.ndarray) -> Inputs:
    return Inputs(X, encoding.columns, encoding.terms, encoding.sources)


class GPProblem(NamedTuple):
    encoding: Encoding
    rows: Rows
    priors: GPPriors

    @classmethod
    def of(
        cls,
        model: GP,
        data: Any,
        y: Any,
        missing: str = "error",
        weights: Any = None,
        exposure: Any = None,
    ) -> "GPProblem":
        likelihood, roles = model.likelihood, {"weights": weights, "exposure": exposure}
        refuse_other_role(likelihood.size_is, f"the {likelihood.name} likelihood", **roles)
        binary = isinstance(likelihood, likelihoods.Bernoulli)
        encoding, rows = prepare(data, y, kind="gp", missing=missing, binary=binary, **roles)
        if not encoding.intercept and model.mean is None:
            raise InputError("A GP has no intercept to remove. For a zero mean, use GP(mean=0).")
        likelihood.check(rows.y)
        with encoding.audit.naming_dropped_rows():
            return cls.on(model, encoding, rows)

    @classmethod
    def on(cls, model: GP, encoding: Encoding, rows: Rows) -> "GPProblem":
        return cls(
            encoding, rows, gp_priors(model, inputs_of(encoding, rows.X), rows.y, sizes(rows))
        )

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        return term_labels(self.priors, self.encoding.terms)

    def starts(self) -> Starts:
        on_latent_scale = self.priors.likelihood.sites(self.rows.y, sizes(self.rows)).value
        return Starts(self.priors, self.rows.X, on_latent_scale)

    def exact_process(self, matrices: int = _MATRICES_PER_CHAIN) -> Process:
        count = len(self.rows.y)
        needed, memory = (
            8 * count**2 * matrices * min(core_count(), 4),
            memory_limit(),
        )
        if needed > memory:
            raise InputError(
                f"An exact GP on {count:,} rows needs about {needed / 1e9:,.0f} GB, and this "
                f"process may use {memory / 1e9:.1f}. "
                "With Gaussian noise, fit it with approximation='auto'. "
                "Otherwise use a sample of the rows, or add counts up into bins."
            )
        return Process(self.priors, Observed.of(self.rows.X, self.rows.y, sizes(self.rows)))
