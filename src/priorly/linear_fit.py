"""A fitted linear model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from priorly.data import Summarized, summarize
from priorly.inference import (
    Settings,
    as_sampler,
    exact_quantiles,
    sample_linear,
    smoothed_loo,
)
from priorly.models import (
    Compressed,
    DescribedOnly,
    InputError,
    LinearPosterior,
    LinearPredictor,
    LinearPriors,
    Summary,
    in_threads,
    is_inferred,
    least_squares,
    log_hyperprior,
    numerics,
    penalized_solution,
    penalty,
    row_blocks,
    with_ones,
)
from priorly.reports import linear_comparison

from .problems import design_of, sizes
from .progress import progress_bar
from .result import Fit, warn_if_failed


@dataclass(eq=False, repr=False)
class LinearFit(Fit):
    in_force: LinearPriors
    compressed_rows: Summary

    @classmethod
    def of(cls, table: Summarized, priors: LinearPriors, settings: Settings) -> "LinearFit":
        problem = Compressed.of(priors, table.summary)
        sampled = sample_linear(problem, settings)
        rows = replace(table.sample, dropped=table.dropped)
        fit = cls(
            table.encoding,
            rows,
            table.summary.rows,
            table.fingerprint,
            sampled,
            settings.seed,
            priors,
            table.summary,
        )
        fit.problem = problem
        return fit

    @cached_property
    @numerics()
    def problem(self) -> Compressed:
        return Compressed.of(self.in_force, self.compressed_rows)

    @cached_property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor({"sigma": self.in_force.scales.sigma} | self.pooled())

    @cached_property
    def _exact(self) -> LinearPosterior | None:
        has_densities = not any(isinstance(each, DescribedOnly) for each in self.in_force.scales)
        return LinearPosterior(self.problem) if self.problem.is_gaussian and has_densities else None

    @property
    def title(self) -> str:
        family = self.in_force.family
        return (
            f"Linear model with a "
            f"{family if family in ('flat', 'horseshoe') else family.title()} prior"
        )

    @property
    def priors(self) -> dict[str, str]:
        return self.in_force.describe()

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        return {"coef": self.encoding.columns}

    def _model_notes(self) -> tuple[str, ...]:
        return self.problem.notes

    @numerics()
    def update(
        self,
        new: Any,
        y: Any = None,
        *,
        missing: str = "error",
        weights: Any = None,
        sampler: Any = "auto",
        num_samples: int | None = None,
        seed: int | None = None,
        progress: Any = None,
    ) -> "LinearFit":
        """A new fit to all rows so far, under this one's priors. The old rows are not needed."""
        seed = self.seed if seed is None else seed
        with progress_bar(progress) as show:
            settings = Settings(as_sampler(sampler), self.shape[0], num_samples, None, seed, show)
            old = Summarized(
                self.encoding, self.compressed_rows, self.rows, self.rows.dropped, self.fingerprint
            )
            more = summarize(
                new, y, encoding=self.encoding, missing=missing, weights=weights, progress=show
            )
            table = old.merge(more)
            self.in_force.require_room_for(table.summary)
            return warn_if_failed(LinearFit.of(table, self.in_force, settings))

    @numerics()
    def exact_quantiles(self, probs: Any) -> pd.DataFrame | None:
        if self._exact is None:
            return None
        table = exact_quantiles(self._exact, np.asarray(probs))
        return pd.DataFrame(table.T, index=list(self.parameters()), columns=list(probs))

    def medians(self) -> dict[str, np.ndarray]:
        """Of the hyperparameters that are inferred."""
        return {
            name: np.median(self.sampled.posterior[name])
            for name in self.in_force.scales.inferred()
        }

    def _map_comparison(self, prob: float) -> pd.DataFrame:
        try:
            mle = self._by_name(least_squares(self.in_force, self.compressed_rows))
        except InputError:
            mle = {}
        sigma, scale = map(float, self.in_force.scales.at(self.medians()))
        facts: dict[str, Any] = {
            "family": self.in_force.family,
            "standardized": self.in_force.standardized,
        }
        mode = {}
        if self.in_force.family != "horseshoe":
            mode = self._by_name(penalized_solution(self.problem, sigma, scale))
            facts |= {"sigma": sigma, "scale": scale, "alpha": penalty(self.problem, sigma, scale)}
        return linear_comparison(self.summary(prob), mle, mode, facts)

    def _leave_one_out(self) -> tuple[np.ndarray, str]:
        X, y, size = self.rows.X, self.rows.y, sizes(self.rows)

        def some(block: slice) -> np.ndarray:
            if self._exact is not None:
                return self._exact.leave_one_out(with_ones(X[block]), y[block], size[block])
            return smoothed_loo(*self.predictor.components(X[block], size[block]).each_at(y[block]))

        method = "exact" if self._exact is not None else "Pareto-smoothed importance sampling"
        return np.hstack(in_threads(some, row_blocks(len(y), 100))), method

    def _importances(self) -> dict[str, np.ndarray]:
        # The centred basis splits main effects from interactions whatever the inputs' origins.
        summary, encoding = self.compressed_rows, self.encoding
        design = design_of(encoding, summary)
        columns = (
            summary.factor[1:, 1:-1]
            @ design.basis
            / (np.linalg.norm(summary.factor[1:, -1]) or 1.0)
        )
        weights = self.pooled()["coef"].T
        if not np.array_equal(design.basis, np.eye(len(weights))):
            weights = np.linalg.lstsq(design.basis, weights, rcond=0)[0]
        sources = dict(zip(encoding.terms, encoding.sources, strict=True))
        importances = {}
        for name in encoding.inputs:
            own = [j for j, term in enumerate(design.basis_terms) if name in sources[term]]
            importances[name] = np.linalg.norm(
                np.linalg.qr(columns[:, own], mode="r") @ weights[own], axis=0
            )
        return importances

    @numerics()
    def log_prior(self) -> np.ndarray:
        priors, draws = self.in_force, self.pooled()
        total = log_hyperprior(priors.scales.stated(), draws, self._num_draws())
        if priors.family in ("gaussian", "laplace") and not any(
            map(is_inferred, priors.scales[1:])
        ):
            working = np.linalg.lstsq(
                self.problem.to_reported[1:], (draws["coef"] - self.problem.offset[1:]).T
            )[0]
            weights = np.abs(working[len(self.problem.flat_rows) :]) / priors.scales.at(draws)[1]
            total = total - (weights if priors.family == "laplace" else weights**2 / 2).sum(axis=0)
        return total.reshape(self.shape)
