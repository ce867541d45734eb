"""Simulation-based calibration.

Parameters are drawn from the prior, data from the model, and a posterior from the data. If the
sampler is right, the true values' ranks among its draws are uniform.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from priorly.inference import (
    Settings,
    as_sampler,
    by_parameter,
    require_count,
    sample_gp,
    sample_linear,
    spaced,
)
from priorly.models import (
    GP,
    Array,
    Compressed,
    FlatModel,
    InputError,
    Linear,
    LinearPredictor,
    Observed,
    Process,
    Summary,
    latent_gp_model,
    likelihoods,
    map_rows,
    numerics,
    regression_model,
)

from .problems import GPProblem, require_model, sizes
from .progress import progress_bar
from .simulation import linear_rows, prior_draws

FALSE_ALARM_RATE = 0.001
_RANKED_DRAWS = 25

Draws = dict[str, np.ndarray]


@dataclass(frozen=True, repr=False)
class Calibration:
    """`ranks` has a row for each replicate and a column for each quantity, scaled to (0, 1)."""

    ranks: pd.DataFrame
    sampler: str

    @property
    def table(self) -> pd.DataFrame:
        """Kolmogorov-Smirnov p-values: of the ranks, for bias, and of their folding, for spread."""
        tests = {"bias": self.ranks, "spread": (2 * self.ranks - 1).abs()}
        return pd.DataFrame(
            {name: stats.kstest(u, "uniform").pvalue for name, u in tests.items()},
            index=self.ranks.columns,
        )

    @property
    def p_value(self) -> float:
        """The least p-value, corrected for the number of tests."""
        return min(1.0, float(self.table.min().min() * self.table.size))

    @property
    def passed(self) -> bool:
        return self.p_value > FALSE_ALARM_RATE

    def __repr__(self) -> str:
        outcome = "Calibrated" if self.passed else "NOT calibrated"
        counts = (
            f"{len(self.ranks)} replicates, {self.sampler} sampler, corrected p = "
            f"{self.p_value:.3g}"
        )
        return f"{outcome}: {counts}.\n{self.table.round(4).to_string()}"


@dataclass(frozen=True)
class _Experiment:
    truths: Draws
    sample: Callable[[np.ndarray, Settings], Draws]
    log_likelihood: Callable[[Draws, np.ndarray], np.ndarray]
    labels: dict[str, tuple[str, ...]]


def _linear_experiment(
    model: Linear, data: Any, y: Any, count: int, seed: int, options: dict
) -> _Experiment:
    priors, rows = linear_rows(model, data, y, **options)
    weights = sizes(rows)
    # A flat prior has no draws. Shifting such a coefficient shifts its posterior alike, so any
    # value gives the same ranks, and these are drawn as if they were penalised.
    proper = replace(priors, intercept=False, penalized=np.ones_like(priors.penalized))
    truths = prior_draws(
        FlatModel(regression_model, proper.on_rows(rows.X, None, weights)),
        priors.scales.stated(),
        count,
        seed,
    )
    truths |= {
        "coef": truths["coef"] @ priors.basis.T,
        "intercept": np.zeros(count),
        "y": truths["y"] / np.sqrt(weights),
    }

    def sample(simulated: np.ndarray, settings: Settings) -> Draws:
        summary = Summary.of(rows.X, simulated, weights)
        return sample_linear(
            Compressed.of(replace(priors, noise_floor=0.0), summary), settings
        ).posterior

    def log_likelihood(draws: Draws, simulated: np.ndarray) -> np.ndarray:
        predictor = LinearPredictor({"sigma": priors.scales.sigma} | draws)
        return predictor.components(rows.X, weights).each_at(simulated)[0].sum(axis=1)

    return _Experiment(truths, sample, log_likelihood, {"coef": priors.columns})


def _gp_log_likelihood(process: Process, values: dict[str, Array]) -> Array:
    if "f" not in values:
        return process.log_evidence(values)
    data, likelihood = process.data, process.priors.likelihood
    return (
        likelihood.distribution(values["f"], data.size, process.priors.completed(values))
        .log_prob(data.y)
        .sum()
    )


def _gp_experiment(
    model: GP, data: Any, y: Any, count: int, seed: int, options: dict
) -> _Experiment:
    problem = GPProblem.of(model, data, y, **options)
    problem.exact_process()
    priors, rows = problem.priors, problem.rows
    design = Observed(rows.X, None, sizes(rows), np.ones(len(rows.y)))
    truths = prior_draws(
        FlatModel(latent_gp_model, Process(priors, design)), priors.hyperparameters(), count, seed
    )

    def sample(simulated: np.ndarray, settings: Settings) -> Draws:
        replica = problem._replace(rows=replace(rows, y=simulated))
        return sample_gp(
            replica.exact_process(), replica.starts(), len(simulated), {}, settings
        ).posterior

    def log_likelihood(draws: Draws, simulated: np.ndarray) -> np.ndarray:
        return map_rows(
            _gp_log_likelihood, Process(priors, design._replace(y=simulated)), draws, design.cost
        )

    if priors.likelihood is likelihoods.Poisson and truths["y"].max() >= 2**31 - 1:
        raise InputError("These priors give counts in the billions. State narrower ones.")
    return _Experiment(truths, sample, log_likelihood, problem.labels)


@numerics()
def calibrate(
    model: Linear | GP,
    data: Any,
    y: Any,
    *,
    sampler: Any = "auto",
    replicates: int = 300,
    num_samples: int = 500,
    num_warmup: int | None = None,
    seed: int = 0,
    progress: Any = None,
    **options: Any,
) -> Calibration:
    """Test a sampler on data simulated from this model at these inputs.

    The response serves only to set default priors, which are then held fixed. Each replicate runs
    one chain of `num_samples` draws, thinned to 25. The log likelihood is among the quantities.
    """
    require_model(model)
    require_count("replicates", replicates, 20)
    require_count("num_samples", num_samples, _RANKED_DRAWS)
    build: Any = _linear_experiment if isinstance(model, Linear) else _gp_experiment
    experiment = build(model, data, y, replicates, seed, options)
    rng, chosen, ranks = np.random.default_rng(seed), as_sampler(sampler), []
    with progress_bar(progress) as show:
        for replicate, simulated in enumerate(experiment.truths["y"]):
            show("Calibrating", replicate / replicates)
            settings = Settings(
                chosen, 1, num_samples, num_warmup, seed=int(rng.integers(2**31)), checked=False
            )
            draws = spaced(experiment.sample(simulated, settings), _RANKED_DRAWS)
            # The truth goes first.
            both = {
                name: np.concatenate([experiment.truths[name][[replicate]], each[0]])
                for name, each in draws.items()
            }
            both["log likelihood"] = experiment.log_likelihood(both, simulated)
            names, values = by_parameter(
                {name: each[None] for name, each in both.items()}, experiment.labels
            )
            below, tied = (
                test(values[:, 0], values[:, 0, :1]).sum(axis=1) for test in (np.less, np.equal)
            )
            ranks.append((below + tied * rng.random(len(names))) / values.shape[2])
    return Calibration(pd.DataFrame(ranks, columns=names), chosen.name)
