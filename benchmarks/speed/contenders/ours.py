"""`priorly.fit` with its default settings, checks included."""

import functools

import jax
import numpy as np

import priorly
from priorly import GP, Linear, kernels

from ..plan import Draws
from ..workloads import LINEAR


def _model(problem):
    if problem.model in LINEAR:
        return Linear(problem.model)
    if problem.model != "seasons":
        return GP(likelihood="gaussian" if problem.model == "gp" else problem.model)
    kernel = kernels.SquaredExponential(name="trend")
    for name, period in problem.periods.items():
        kernel += kernels.Periodic(period=period, name=name)
    return GP(kernel)


def _samplers(sampler, problem, plan):
    priorly.enable_compilation_cache()
    compilations = []

    def count(event, seconds, **details):
        compilations.append(event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(count)
    fit = functools.partial(priorly.fit, _model(problem), problem.X, problem.y, sampler=sampler)
    length = {"num_samples": plan.draws, "num_warmup": plan.warmup} if plan.smoke else {}
    # Where a fit is quick, its first run is simply repeated.
    if plan.prime and plan.seconds > 20:
        fit(num_samples=10, num_warmup=10, progress=False)

    def sample(seed):
        compilations.clear()
        found = fit(seed=seed, progress=False, **length)
        return Draws(
            found.sampled.posterior,
            divergences=np.sum(found.sampled.stats.get("diverging", 0)),
            passed=bool(found.check().passed),
            compilations=sum(compilations),
        )

    return {sampler: sample}


default = functools.partial(_samplers, "auto")
nuts = functools.partial(_samplers, "nuts")
