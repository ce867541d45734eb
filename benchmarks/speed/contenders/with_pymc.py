"""PyMC's and Bambi's models, sampled by nutpie."""

import functools
import time

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from ... import datasets
from ..plan import CHAINS, Draws
from ..problem import LATENT_JITTER, SEASONS
from ..workloads import LINEAR

# Basis functions for the births, and the factor by which the trend's domain exceeds the data's.
BASIS = {"trend": 100, "year": 100, "week": 22}
BOUNDARY = 1.2
# From the priors' centres the spectral densities underflow, and no chain can start.
SEASONS_START = {"trend_lengthscale": [0.04], "year_lengthscale": [0.03]}


def _linear(problem):
    columns = problem.X.shape[1]
    sigma = pm.Exponential("sigma", 1.0)
    if problem.model == "flat":
        coef = pm.Flat("coef", shape=columns)
    else:
        scale = sigma * pm.HalfCauchy("ratio", problem.ratio_scale)
        family = pm.Laplace if problem.model == "laplace" else pm.Normal
        if problem.model == "horseshoe":
            scale *= pm.HalfCauchy("local", 1.0, shape=columns)
        if problem.is_centred:
            coef = family("coef", 0.0, scale, shape=columns)
        else:
            coef = pm.Deterministic("coef", scale * family("unit", 0.0, 1.0, shape=columns))
    pm.Normal("y", pm.Flat("intercept") + pt.dot(problem.X, coef), sigma, observed=problem.y)


def _hyperparameters(problem, start):
    return {
        name: (pm.Normal if name == "mean" else pm.LogNormal)(name, *prior, initval=start.get(name))
        for name, prior in problem.hyperpriors.items()
    }


def _gp(problem):
    values, (rows, columns) = _hyperparameters(problem, {}), problem.X.shape
    correlation = pm.gp.cov.Matern52(columns, ls=values["lengthscale"])
    if problem.model == "gp":
        gp = pm.gp.Marginal(
            mean_func=pm.gp.mean.Constant(values["mean"]),
            cov_func=values["amplitude"] ** 2 * correlation,
        )
        gp.marginal_likelihood("y", problem.X, problem.y, values["sigma"], jitter=0.0)
        return
    root = pt.linalg.cholesky(correlation(problem.X) + LATENT_JITTER * np.eye(rows))
    f = values["mean"] + values["amplitude"] * (root @ pm.Normal("white", shape=rows))
    if problem.model == "poisson":
        pm.Poisson("y", pt.exp(f), observed=problem.y)
    else:
        pm.Bernoulli("y", logit_p=f, observed=problem.y)


def _season(problem, values, name):
    """The basis of a periodic term, and the sds of its weights."""
    # PyMC's periodic lengthscale is half the usual one.
    kernel = pm.gp.cov.Periodic(1, problem.periods[name], ls=values[f"{name}_lengthscale"][0] / 2)
    gp = pm.gp.HSGPPeriodic(BASIS[name], values[f"{name}_amplitude"], cov_func=kernel)
    (cosines, sines), sds = gp.prior_linearized(problem.X)
    if name == "week":
        # On whole days the higher harmonics repeat the first four, and would only make ridges.
        repeats = np.abs((np.arange(BASIS[name]) + 3) % 7 - 3) == np.arange(4)[:, None]
        cosines, sines, sds = cosines[:, :4], sines[:, :4], pt.sqrt(pt.dot(1.0 * repeats, sds**2))
    return pt.concatenate([cosines, sines[:, 1:]], axis=1), pt.concatenate([sds, sds[1:]])


def _seasons(problem):
    values = _hyperparameters(problem, SEASONS_START)
    trend = pm.gp.cov.ExpQuad(1, ls=values["trend_lengthscale"])
    gp = pm.gp.HSGP([BASIS["trend"]], c=BOUNDARY, cov_func=values["trend_amplitude"] ** 2 * trend)
    terms = [gp.prior_linearized(problem.X), *(_season(problem, values, n) for n in SEASONS)]
    bases, sds = zip(*terms, strict=True)
    # One constant matrix makes a gradient two products. The data determine most of the weights.
    basis = pt.concatenate(bases, axis=1).eval(mode="FAST_COMPILE")
    weights = pm.Normal("weights", 0.0, pt.concatenate(sds), shape=basis.shape[1])
    pm.Normal("y", values["mean"] + pt.dot(basis, weights), values["sigma"], observed=problem.y)


def _trace(compiled, plan, **options):
    """All chains advance together, so that each has draws if time runs out."""
    start, progress = time.perf_counter(), [0]
    sampler = nutpie.sample(
        compiled,
        tune=plan.warmup,
        draws=plan.draws,
        chains=CHAINS,
        cores=CHAINS,
        progress_bar=False,
        progress_callback=lambda chains: progress.append(min(c.finished_draws for c in chains)),
        blocking=False,
        **options,
    )
    while not plan.is_over(time.perf_counter() - start, progress[-1] - plan.warmup):
        try:
            return sampler.wait(timeout=0.25)
        except TimeoutError:
            continue
    return sampler.abort()


def _samplers(model, problem, plan, variables):
    compiled = nutpie.compile_pymc_model(model)
    if plan.prime:
        _trace(compiled, plan._replace(warmup=2, draws=2), maxdepth=1)

    def sample(adaptation, seed):
        options = {"adaptation": adaptation, "target_accept": problem.target_accept}
        trace = _trace(compiled, plan, seed=seed + 1, **options)
        # Chains that were stopped are padded with draws of no steps.
        steps = trace["sample_stats"]["n_steps"].values
        kept = (steps > 0).sum(axis=1).min()
        warmup = int(trace["warmup_sample_stats"]["n_steps"].sum())
        return Draws(
            {name: each[:, :kept] for name, each in variables(trace["posterior"]).items()},
            trace["sample_stats"]["diverging"].values[:, :kept].sum(),
            (warmup, int(steps[:, :kept].sum()), warmup + int(steps.sum())),
        )

    return {name: functools.partial(sample, name) for name in ("diag", "low_rank")}


def by_hand(problem, plan):
    with pm.Model() as model:
        other = _seasons if problem.model == "seasons" else _gp
        (_linear if problem.model in LINEAR else other)(problem)
    return _samplers(
        model, problem, plan, lambda found: {n: found[n].values for n in problem.parameters}
    )


def by_formula(problem, plan):
    import bambi

    table = datasets.frame(problem.X, problem.y)
    inputs, flat = list(table)[:-1], bambi.Prior("Flat")
    priors = {"Intercept": flat, "common": flat, "sigma": bambi.Prior("Exponential", lam=1.0)}
    model = bambi.Model(f"y ~ {' + '.join(inputs)}", table, priors=priors, center_predictors=False)
    model.build()

    def variables(found):
        coef = np.stack([found[name].values for name in inputs], axis=2)
        return {
            "intercept": found["Intercept"].values,
            "coef": coef,
            "sigma": found["sigma"].values,
        }

    return _samplers(model.backend.model, problem, plan, variables)
