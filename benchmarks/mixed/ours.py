"""`priorly.fit` with its defaults and its checks; and its model, written out for the peers."""

import json

import numpy as np

import priorly
from priorly.binding import Problem, observed
from priorly.models import numerics

from .scoring import cpu_timed, scored
from .workloads import WORKLOADS


def _arguments(workload):
    own = WORKLOADS[workload]
    roles = {"trials": own.trials} if own.trials else {}
    return (priorly.Linear(likelihood=own.likelihood), own.table(), own.formula), roles


def sampling(workload, path):
    priorly.enable_compilation_cache()
    arguments, roles = _arguments(workload)
    priorly.fit(*arguments, **roles, progress=False)
    for seed in (1, 2, 3):
        cpu, seconds, fit = cpu_timed(priorly.fit, *arguments, **roles, seed=seed, progress=False)
        yield scored(fit.sampled.posterior, cpu, seconds=seconds, passed=fit.check().passed)
        if cpu > 3:
            break


@numerics()
def export(workload, path):
    """Inputs are centred and standardised for the peers, as their manuals advise."""
    arguments, roles = _arguments(workload)
    problem = Problem.on_rows(arguments[0], *priorly.binding.encoded(*arguments, **roles))
    (linear, *groups), rows = problem.model.terms, observed(problem.rows)
    X, likelihood = rows.X[:, : len(linear.centre)], problem.model.likelihood
    sds, level = X.std(axis=0), linear.intercept.prior
    root = linear.basis.matrix * sds[:, None] * (linear.prior.scale if len(sds) else 1)
    described = {
        "X": (X - X.mean(axis=0)) / sds,
        "means": X.mean(axis=0),
        "sds": sds,
        "y": rows.y,
        "trials": rows.size,
        "whitener": np.linalg.inv(np.linalg.cholesky(root @ root.T)),
        "level": [rows.y.mean(), None] if level is None else [level.loc, level.scale],
        "sigma_rate": likelihood.sigma.rate if likelihood.has_sigma else None,
        "groups": [
            {
                "levels": each.design(rows.X)[0],
                "Z": each.design(rows.X)[1] - each.centre,
                "centre": each.centre,
                "scales": [prior.base_dist.scale for prior in each.sds],
            }
            for each in groups
        ],
    }
    with open(path, "w") as file:
        json.dump(described, file, default=lambda array: np.asarray(array).tolist())
    yield {}
