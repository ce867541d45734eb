"""The plain NumPyro model, and draws from its prior."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from priorly.data import prepare
from priorly.inference import require_count
from priorly.models import (
    GP,
    Array,
    FlatModel,
    InputError,
    Linear,
    LinearPriors,
    Observed,
    Process,
    Summary,
    gp_priors,
    is_improper,
    latent_gp_model,
    likelihoods,
    map_rows,
    numerics,
    plain_gp_model,
    regression_model,
)

from .problems import GPProblem, design_of, inputs_of, require_model, sizes


def linear_rows(model: Linear, data: Any, y: Any, **options: Any) -> tuple[LinearPriors, Any]:
    encoding, rows = prepare(data, y, kind="linear", intercept=model.intercept, **options)
    summary = Summary.of(rows.X, rows.y, rows.weights)
    return LinearPriors.of(model, design_of(encoding, summary), summary), rows


@numerics()
def numpyro_model(model: Linear | GP, data: Any, y: Any, **options: Any) -> Callable[[], None]:
    """The row-by-row NumPyro model, as a function of no arguments, for stock `MCMC`.

    Where a default prior meets categories or interactions, its `coef` is for the centred columns
    that the prior acts on, one for every level.
    """
    require_model(model)
    if isinstance(model, Linear):
        priors, rows = linear_rows(model, data, y, **options)
        return functools.partial(regression_model, priors.on_rows(rows.X, rows.y, sizes(rows)))
    problem = GPProblem.of(model, data, y, **options)
    rows = problem.rows
    process = Process(problem.priors, Observed(rows.X, rows.y, sizes(rows), np.ones(len(rows.y))))
    is_gaussian = problem.priors.likelihood is likelihoods.Gaussian
    return functools.partial(plain_gp_model if is_gaussian else latent_gp_model, process)


def _prior_draw(plain: FlatModel, seed: Array) -> dict[str, Array]:
    seeded = handlers.seed(plain.model, jax.random.wrap_key_data(seed, impl="threefry2x32"))
    with handlers.block():
        sites = handlers.trace(seeded).get_trace(plain.problem)
    return {name: site["value"] for name, site in sites.items() if not site.get("is_observed")}


def prior_draws(
    plain: FlatModel, hypers: dict[str, Any], count: int, seed: int
) -> dict[str, np.ndarray]:
    """Of every site of a model whose response is None."""
    if improper := [name for name, hyper in hypers.items() if is_improper(hyper)]:
        raise InputError(
            f"The prior on {improper[0]} is improper, so it has no draws. State a proper one."
        )
    seeds = np.random.default_rng(seed).integers(2**32, size=(count, 2), dtype=np.uint32)
    draws = map_rows(_prior_draw, plain, seeds, cost=1e-4)
    return {
        name: each.astype(float) for name, each in draws.items() if name not in ("white", "unit")
    }


@numerics()
def sample_prior(
    model: Linear | GP, X: Any, *, num_samples: int = 1000, seed: int = 0
) -> dict[str, np.ndarray]:
    """Draws of the parameters, the function `f` and the response `y` at the rows of `X`.

    Priors must be proper. Defaults are those for a response of mean 0 and sd 1.
    """
    require_model(model)
    require_count("num_samples", num_samples, 1)
    if not hasattr(X, "__len__") or isinstance(X, str | dict):
        raise InputError("X must be an array or a dataframe of inputs.")
    standard = np.arange(len(X)) - (len(X) - 1) / 2
    standard /= standard.std() or 1.0 if len(X) else 1.0
    ones = np.ones(len(X))
    if isinstance(model, GP):
        encoding, rows = prepare(X, standard, kind="gp")
        priors = gp_priors(model, inputs_of(encoding, rows.X), None, ones)
        plain = FlatModel(latent_gp_model, Process(priors, Observed(rows.X, None, ones, ones)))
        return prior_draws(plain, priors.hyperparameters(), num_samples, seed)
    if model.intercept:
        raise InputError("The intercept's prior is flat, so it has no draws. Pass intercept=False.")
    in_force, rows = linear_rows(model, X, standard)
    if not in_force.penalized.all():
        raise InputError("Coefficients with flat priors have no draws. State a proper prior.")
    plain = FlatModel(regression_model, in_force.on_rows(rows.X, None, ones))
    draws = prior_draws(plain, in_force.scales.stated(), num_samples, seed)
    coef = draws["coef"] @ in_force.basis.T
    return draws | {"coef": coef, "f": coef @ rows.X.T}
