"""Inside a contender's own environment: time its sampling, and score the draws."""

from importlib import import_module

import numpy as np

from ..jobs import timed
from .contenders import CONTENDERS
from .plan import CHAINS, DRAWS, FEWEST_DRAWS, GRACE, Plan
from .problem import Problem
from .workloads import WORKLOADS

# Only a run quicker than this is repeated with further seeds.
QUICK_SECONDS = 2.0
# A run that compiled something is made again, unless it is so long that this hardly matters.
LONG_SECONDS = 20.0


def _stacked(posterior, names):
    """Parameters by chains by draws. Scales are logged, since their means may not exist."""
    signed = ("intercept", "coef", "mean")
    parts = [np.atleast_3d(posterior[n] if n in signed else np.log(posterior[n])) for n in names]
    return np.ascontiguousarray(np.moveaxis(np.concatenate(parts, axis=2), 2, 0))


def _diagnostics(values):
    from arviz_stats.base import array_stats

    return {
        "ess": float(array_stats.ess(values, method="bulk").min()),
        "ess_tail": float(array_stats.ess(values, method="tail", prob=(0.05, 0.95)).min()),
        "r_hat": float(array_stats.rhat(values, method="rank").max()),
    }


def _rate(ess, seconds, draws, steps):
    """A run cut short is credited with its rate at full length, or warm-up would weigh too much."""
    if steps is None or draws >= DRAWS:
        return ess / seconds
    warmup, kept, total = steps
    return ess * DRAWS / draws / (seconds * (warmup + kept * DRAWS / draws) / total)


def _scored(sample, seed, problem, plan):
    try:
        seconds, found = timed(sample, seed)
    except TimeoutError:
        return {"problem": f"past {GRACE * plan.seconds:g} s"}
    if found is None:
        return {"seconds": seconds}
    values = _stacked(found.posterior, problem.parameters)
    draws = values.shape[2]
    if draws < min(FEWEST_DRAWS, plan.draws) and found.passed is None:
        return {"problem": f"{draws} draws in {seconds:.0f} s", "steps": found.steps}
    checking, row = timed(_diagnostics, values)
    # priorly's own checks are already inside its time.
    seconds += checking if found.passed is None else 0.0
    if plan.prime:
        from arviz_stats.base import array_stats

        row["means"] = values.mean(axis=(1, 2)).tolist()
        row["errors"] = array_stats.mcse(values, method="mean").tolist()
    return row | {
        "seconds": seconds,
        "rate": _rate(row["ess"], seconds, draws, found.steps),
        "draws": draws,
        "cut_short": found.steps is not None and draws < plan.draws,
        "divergences": int(found.divergences),
        "passed": found.passed,
        "compilations": found.compilations,
    }


def sampling(workload, contender, plan, seeds, settings=None):
    """A row for each of the contender's settings (or just `settings`) and each seed."""
    plan = Plan(**plan)
    problem = Problem.of(WORKLOADS[workload], plan.smoke)
    module, function = CONTENDERS[contender].source.split(":")
    module = import_module(f"{__package__}.contenders.{module}")
    samplers = getattr(module, function)(problem, plan)
    if plan.prime and contender != "sklearn":
        _diagnostics(np.random.default_rng(0).random((1, CHAINS, 20)))
    for name in [settings] if settings else samplers:
        for seed in range(seeds):
            row = _scored(samplers[name], seed, problem, plan)
            if row.get("compilations") and plan.prime and row["seconds"] < LONG_SECONDS:
                row = _scored(samplers[name], seed, problem, plan)
            yield row | {"settings": name}
            if row.get("seconds", np.inf) > QUICK_SECONDS:
                break
