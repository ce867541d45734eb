"""Answers without MCMC: exact posteriors and point estimates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from priorly.data import Encoding
from priorly.inference import Settings, require_count, tune
from priorly.models import (
    GP,
    Compressed,
    ExactLinearPredictor,
    GPPredictor,
    InputError,
    Linear,
    LinearPosterior,
    LinearPredictor,
    Process,
    compiled,
    is_inferred,
    least_squares,
    likelihoods,
    numerics,
    penalized_solution,
    penalty,
)

from .linear_fit import LinearFit
from .prediction import Predicts
from .problems import GPProblem, linear_problem, require_model
from .result import warn_if_failed

_log_evidence = compiled(Process.log_evidence)


class ExactLinear(Predicts):
    """`mean` and `cov` are the coefficients'. `df` is finite if their posterior is Student-t."""

    def __init__(self, encoding: Encoding, posterior: LinearPosterior) -> None:
        self.encoding, self._posterior, self.df = encoding, posterior, posterior.df
        self.predictor = ExactLinearPredictor(posterior)
        identity = np.eye(1 + len(encoding.columns))
        means = posterior.marginals(identity).mean
        self.intercept, self.mean = float(means[0]), means[1:]
        self.cov = posterior.covariance(identity[1:])

    @property
    @numerics()
    def log_evidence(self) -> float:
        """With the flat intercept, it is the density of n - 1 orthonormal contrasts of y."""
        return self._posterior.log_evidence

    @numerics()
    def sample(self, num_draws: int = 4000, seed: int = 0) -> dict[str, np.ndarray]:
        """Independent draws of the parameters."""
        require_count("num_draws", num_draws, 1)
        return self._posterior.sample(np.random.default_rng(seed), num_draws)


class ExactGP(Predicts):
    """`mean` and `cov` are the function's, at the fitted rows."""

    def __init__(self, problem: GPProblem) -> None:
        if inferred := problem.priors.inferred():
            raise InputError(
                f"A GP has a closed form only with every hyperparameter fixed. Give numbers for "
                f"{', '.join(inferred)}, or sample them with priorly.fit."
            )
        if problem.priors.likelihood is not likelihoods.Gaussian:
            raise InputError("A GP has a closed form only with Gaussian noise. Use priorly.fit.")
        self.encoding, self._X = problem.encoding, problem.rows.X
        self.predictor = GPPredictor(problem.exact_process(matrices=2), {})
        self.log_evidence = float(_log_evidence(self.predictor.process, {}))
        if not np.isfinite(self.log_evidence):
            raise InputError("The covariance matrix overflows. Check the hyperparameters' units.")

    @cached_property
    @numerics()
    def mean(self) -> np.ndarray:
        return self.predictor.predict(self._X, np.ones(len(self._X)), 0.5, "latent").mean

    @cached_property
    @numerics()
    def cov(self) -> np.ndarray:
        return self.predictor.joint(self._X).spread

    @numerics()
    def covariance(self, new: Any) -> np.ndarray:
        """The function's posterior covariance between new rows."""
        return self.predictor.joint(self.encoding.matrix(new)).spread


@dataclass(eq=False, repr=False)
class PointEstimate(Predicts, Mapping[str, Any]):
    """Values by name. Its predictions ignore the uncertainty about them."""

    encoding: Encoding
    predictor: Any
    _values: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return np.asarray(self._values[name])[()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"PointEstimate({dict(self)})"


def _linear_estimate(encoding: Encoding, values: dict[str, Any]) -> PointEstimate:
    return PointEstimate(encoding, LinearPredictor(values | {"coef": values["coef"][None]}), values)


def _gp_estimate(problem: GPProblem, with_prior: bool) -> PointEstimate:
    values, predictor = tune(problem.exact_process(), problem.starts(), with_prior)
    values = problem.priors.completed(values)
    if problem.priors.likelihood is likelihoods.Gaussian:
        values["log_evidence"] = np.asarray(_log_evidence(predictor.process, values))
    return PointEstimate(problem.encoding, predictor, values)


def linear_mode(encoding: Encoding, problem: Compressed, medians: dict[str, Any]) -> PointEstimate:
    if problem.priors.family == "horseshoe":
        raise InputError("The horseshoe has no MAP: its density is infinite at zero.")
    scales = problem.priors.scales
    sigma, scale = map(float, scales.at(medians))
    values = penalized_solution(problem, sigma, scale) | scales.stated() | medians
    if problem.priors.family != "flat":
        values |= {"scale": scale, "alpha": penalty(problem, sigma, scale)}
    return _linear_estimate(encoding, values)


@numerics()
def exact(model: Linear | GP, data: Any, y: Any, **options: Any) -> Any:
    """The exact posterior of a linear model with a Gaussian or flat prior, or of a fixed GP.

    `data`, `y` and the options `missing` and `weights` are as in `fit`.
    """
    require_model(model)
    if isinstance(model, GP):
        return ExactGP(GPProblem.of(model, data, y, **options))
    table, priors = linear_problem(model, data, y, **options)
    return ExactLinear(table.encoding, LinearPosterior(Compressed.of(priors, table.summary)))


@numerics()
def map_estimate(model: Linear | GP, data: Any, y: Any, **options: Any) -> PointEstimate:
    """The posterior's mode.

    For a linear model it is ridge or the lasso, with scikit-learn's penalty as "alpha". The joint
    mode of a learned scale is degenerate, so sigma and the scale are their posterior medians.
    """
    require_model(model)
    if isinstance(model, GP):
        return _gp_estimate(GPProblem.of(model, data, y, **options), with_prior=True)
    table, priors = linear_problem(model, data, y, **options)
    problem, medians = Compressed.of(priors, table.summary), {}
    if problem.is_gaussian and priors.scales.inferred():
        grid = LinearPosterior(problem).quadrature
        medians = {name: grid.quantile(name, 0.5) for name in priors.scales.inferred()}
    elif priors.family == "laplace" and priors.scales.inferred():
        medians = warn_if_failed(LinearFit.of(table, priors, Settings())).medians()
    return linear_mode(table.encoding, problem, medians)


@numerics()
def max_likelihood(model: Linear | GP, data: Any, y: Any, **options: Any) -> PointEstimate:
    """Least squares, whose sigma divides by n; or a GP's type-II maximum likelihood."""
    require_model(model)
    if isinstance(model, GP):
        return _gp_estimate(GPProblem.of(model, data, y, **options), with_prior=False)
    flat = Linear(
        "flat", sigma=1.0 if model.sigma is None else model.sigma, intercept=model.intercept
    )
    table, priors = linear_problem(flat, data, y, **options)
    values = least_squares(priors, table.summary)
    if model.sigma is not None and not is_inferred(priors.scales.sigma):
        values["sigma"] = priors.scales.sigma
    return _linear_estimate(table.encoding, values)
