"""A fitted Gaussian process."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from priorly.data import Rows, fingerprint
from priorly.data.rows import row_keys
from priorly.data.streaming import SAMPLE_ROWS
from priorly.inference import (
    Settings,
    Starts,
    needs_approximation,
    sample_approximate_gp,
    sample_gp,
    smoothed_loo,
    tune,
)
from priorly.models import (
    GP,
    GPPredictor,
    Observed,
    Process,
    gaussian,
    likelihoods,
    log_hyperprior,
    numerics,
    require_densities,
    row_blocks,
    term_labels,
)
from priorly.reports import gp_comparison

from .problems import GPProblem, sizes
from .result import Fit


def _some_rows(rows: Rows, count: int) -> Rows:
    chosen = np.sort(np.argsort(row_keys(np.arange(len(rows.y)), 0))[:count])
    arrays = {name: getattr(rows, name) for name in ("X", "y", "weights", "exposure")}
    return replace(
        rows, **{name: each[chosen] for name, each in arrays.items() if each is not None}
    )


@dataclass(eq=False, repr=False)
class GPFit(Fit):
    process: Process

    @classmethod
    def of(cls, model: GP, problem: GPProblem, settings: Settings) -> "GPFit":
        rows, starts, count = problem.rows, problem.starts(), len(problem.rows.y)
        if needs_approximation(model, count):
            process, sampled = sample_approximate_gp(
                model.approximation,
                problem.priors,
                rows.X,
                rows.y,
                sizes(rows),
                starts,
                problem.labels,
                settings,
            )
            rows = _some_rows(rows, SAMPLE_ROWS)
        else:
            process = problem.exact_process()
            sampled = sample_gp(process, starts, count, problem.labels, settings)
        return cls(
            problem.encoding,
            rows,
            count,
            fingerprint(problem.rows.y),
            sampled,
            settings.seed,
            process,
        )

    @property
    def approximation(self) -> str | None:
        """The approximation in words, or None if the GP is exact."""
        return getattr(self.process.data, "description", None)

    def _predictor_of(self, count: int) -> GPPredictor:
        draws, total = self.pooled(), self._num_draws()
        if self.process.priors.likelihood is likelihoods.Gaussian:
            draws.pop("f", None)
        chosen = np.arange(min(count, total)) * total // min(count, total)
        return GPPredictor(self.process, {name: each[chosen] for name, each in draws.items()})

    @cached_property
    def predictor(self) -> GPPredictor:
        """Each draw costs a factorisation, so a larger GP averages over fewer of them."""
        cost = self.process.data.cost
        return self._predictor_of(1000 if cost < 2e-4 else 400 if cost < 5e-3 else 200)

    @property
    def title(self) -> str:
        kernel = self.process.priors.kernel.outline()
        approximation = f", approximated by {self.approximation}" if self.approximation else ""
        return (
            f"Gaussian process ({kernel}; {self.process.priors.likelihood.name} "
            f"likelihood){approximation}"
        )

    @property
    def priors(self) -> dict[str, str]:
        return self.process.priors.describe()

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        labels = term_labels(self.process.priors, self.encoding.terms)
        return {name: own for name, own in labels.items() if name in self.sampled.posterior}

    def _model_notes(self) -> tuple[str, ...]:
        priors = self.process.priors
        notes = [
            f"Input {name!r} is constant, so its effect cannot be estimated."
            for name, known in self.encoding.inputs.items()
            if known.kind != "category" and known.low == known.high
        ]
        values = priors.completed(self.pooled())
        if priors.likelihood is likelihoods.Gaussian:
            terms = [
                [values[leaf.site("amplitude")] for leaf in term.leaves()]
                for term in priors.kernel.terms()
            ]
            variance = sum(math.prod(term) ** 2 for term in terms)
            if np.any(values["sigma"] ** 2 / sizes(self.rows).max() < gaussian.JITTER * variance):
                notes.append(
                    "The noise is nearly zero, so its variance is raised to "
                    f"{gaussian.JITTER:g} of "
                    "the prior variance wherever it is less."
                )
        return tuple(notes)

    @numerics()
    def exact_quantiles(self, probs: Any) -> pd.DataFrame | None:
        priors = self.process.priors
        if priors.inferred() or priors.likelihood is not likelihoods.Gaussian:
            return None
        f = self.predictor.predict(self.rows.X, sizes(self.rows), 0.5, "latent")
        quantiles = f.mean[:, None] + f.sd[:, None] * special.ndtri(probs)
        return pd.DataFrame(quantiles, index=list(self.parameters()), columns=list(probs))

    @cached_property
    def _point_estimates(self) -> dict[str, tuple[dict[str, np.ndarray], GPPredictor]]:
        priors = self.process.priors
        if priors.likelihood is likelihoods.StudentT:
            return {}
        require_densities(priors.hyperparameters())
        starts, centre = self._starts(), self.central_position()
        return {
            "mle": tune(self.process, starts, False, centre),
            "map": tune(self.process, starts, True, centre),
        }

    def _starts(self) -> Starts:
        return GPProblem(self.encoding, self.rows, self.process.priors).starts()

    def central_position(self) -> np.ndarray:
        """The hyperparameters' medians, in unconstrained coordinates."""
        draws = self.pooled()
        return self._starts().at(
            {name: np.median(draws[name], axis=0) for name in self.process.priors.inferred()}
        )

    def _map_comparison(self, prob: float) -> pd.DataFrame:
        X, y, size = self.rows.X, self.rows.y, sizes(self.rows)
        shown = _some_rows(self.rows, 200)

        def width(predictor: GPPredictor) -> float:
            found = predictor.predict(shown.X, sizes(shown), prob, "mean")
            return float(np.mean(found.upper - found.lower))

        tuned = {name: self._by_name(values) for name, (values, _) in self._point_estimates.items()}
        scores = {"mean": (width(self.predictor), float(self.loo().pointwise.mean()))}
        for name, (_, predictor) in self._point_estimates.items():
            scores[name] = (width(predictor), float(predictor.leave_one_out(X, y, size)[0].mean()))
        summary = self.summary(prob).loc[lambda frame: ~frame.index.str.startswith("f[")]
        return gp_comparison(summary, tuned, scores, self.process.priors.likelihood.name)

    def _leave_one_out(self) -> tuple[np.ndarray, str]:
        y, size, predictor = self.rows.y, sizes(self.rows), self.predictor
        log_densities, belief = predictor.leave_one_out(self.rows.X, y, size)
        cumulative = predictor.cumulative(np.random.default_rng(self.seed), belief, y, size)
        parts = [
            smoothed_loo(log_densities[:, b], cumulative[:, b]) for b in row_blocks(len(y), 500)
        ]
        is_exact = predictor.count == 1 and isinstance(self.process.data, Observed)
        method = (
            "exact" if is_exact else "each row given the others, Pareto-smoothed over the draws"
        )
        return np.hstack(parts), method

    def _importances(self) -> dict[str, np.ndarray]:
        """Half the mean squared change when an input takes another row's value is its variance."""
        rng, predictor = np.random.default_rng(self.seed), self._predictor_of(100)
        names, X = list(self.encoding.inputs), self.rows.X
        unit = self.rows.y.std() or 1.0 if predictor.likelihood.has_sigma else 1.0
        base = X[rng.permutation(len(X))[:100]]
        importances = {}
        for name in names:
            own = np.array([name in sources for sources in self.encoding.sources])
            both = np.vstack([base, np.where(own, np.roll(base, 1, axis=0), base)])
            f = predictor.draws(rng, both, np.ones(len(both)), 400, "latent")
            importances[name] = (
                np.sqrt(np.mean(np.subtract(*np.hsplit(f, 2)) ** 2, axis=1) / 2) / unit
            )
        return importances

    @numerics()
    def log_prior(self) -> np.ndarray:
        hypers = self.process.priors.hyperparameters()
        return log_hyperprior(hypers, self.pooled(), self._num_draws()).reshape(self.shape)
