"""Time each call that a user makes around a fit."""

import dataclasses
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from scipy.linalg import lapack

import priorly
from priorly import GP, Linear, models

from .. import datasets
from ..jobs import timed

# A slower call is not repeated, to save time.
REPEAT_SECONDS = 6.0

priorly.enable_compilation_cache()


def _timings(calls):
    for name, call in calls.items():
        try:
            first = timed(call)[0]
            again = timed(call)[0] if first < REPEAT_SECONDS else None
        except Exception as error:
            yield {"call": name, "problem": f"failed: {type(error).__name__}", "failed": True}
            print(name, repr(error))
        else:
            yield {"call": name, "first": first, "again": again}


def _around_a_fit(model, table, formula, more, without=None):
    arguments, kept = (model, table, formula), {}

    def fresh():
        """The fit without the results that it has cached."""
        return dataclasses.replace(kept["fit"])

    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "fit.nc"
        calls = {
            "fit": lambda: kept.update(fit=priorly.fit(*arguments, progress=False)),
            "summary": lambda: fresh().summary(),
            "check_model": lambda: fresh().check_model(),
            "contrast": lambda: fresh().contrast("x0"),
            "effect": lambda: fresh().effect("x0"),
            "predict": lambda: fresh().predict(table),
            "draws": lambda: fresh().draws(table[:200]),
            "prior_predictive": lambda: fresh().prior_predictive(table[:200]),
            "loo": lambda: fresh().loo(),
            "compare_map": lambda: fresh().compare_map(),
            "report": lambda: fresh().report(saved.with_suffix(".html")),
            "save": lambda: fresh().save(saved),
            "load": lambda: priorly.load(saved),
        }
        calls.pop(without, None)
        yield from _timings(calls | more)


def linear(rows):
    X, y = datasets.sparse_linear(rows, 20, 0.5)
    more = {
        "map_estimate": lambda: priorly.map_estimate(Linear("laplace"), X, y),
        "cross_validate": lambda: priorly.cross_validate(Linear("laplace"), X, y),
        "estimator's fit": lambda: priorly.sklearn.BayesianLinearRegression().fit(X, y),
    }
    return _around_a_fit(Linear("laplace"), datasets.frame(X, y), "y ~ .", more)


def grouped(rows):
    table = datasets.small_groups(rows // 25, 25, 1.0).rename(columns={"x": "x0"})
    return _around_a_fit(Linear(likelihood="bernoulli"), table, "y ~ x0 + (1 | g)", {})


def curves(rows):
    table = datasets.frame(*datasets.smooth_function(rows, 3))
    return _around_a_fit(Linear(), table, "y ~ s(x0) + gp(x1) + x2", {}, without="compare_map")


def gp(rows):
    return _around_a_fit(GP(), datasets.frame(*datasets.smooth_function(rows, 3)), "y ~ .", {})


def optimisation(rows):
    trials = datasets.frame(*datasets.smooth_function(rows, 4))
    space = {name: priorly.Real(-2, 2) for name in trials if name != "y"}
    calls = {
        "suggest": lambda: priorly.suggest(space, trials, minimize="y"),
        "suggest, n=5": lambda: priorly.suggest(space, trials, minimize="y", n=5),
        "recommend": lambda: repr(priorly.recommend(space, trials, minimize="y")),
    }
    return _timings(calls)


def commands(rows):
    """Each in a new process. The trials are a fiftieth as many as the rows."""
    lines = [
        "fit table.csv y~. --model laplace --out fit.nc",
        "predict fit.nc table.csv",
        "contrast fit.nc x0",
        "report fit.nc --out report.html",
        "suggest trials.csv --space space.toml --minimize y",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        datasets.frame(*datasets.sparse_linear(rows, 20)).to_csv(folder / "table.csv", index=False)
        trials = datasets.frame(*datasets.smooth_function(rows // 50, 2))
        trials.to_csv(folder / "trials.csv", index=False)
        (folder / "space.toml").write_text(
            "x0 = {low = -2.0, high = 2.0}\nx1 = {low = -2.0, high = 2.0}\n"
        )
        run = functools.partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        yield from _timings(
            {
                f"priorly {words[0]}": functools.partial(
                    run, [sys.executable, "-m", "priorly", *words]
                )
                for words in map(str.split, lines)
            }
        )


def _median_milliseconds(call):
    repeats = int(np.clip(0.5 / min(timed(call)[0], timed(call)[0]), 5, 200))
    return 1000 * float(np.median([timed(call)[0] for _ in range(repeats)]))


@models.numerics()
def _density_row(bound, rows):
    X, y = datasets.smooth_function(rows, 8)
    process = models.GPPosterior(bound, models.Covariance.padded(X, y, np.ones(rows)))
    model = jax.device_put(models.Density(models.collapsed_gp_model, process))
    density, position = jax.jit(models.Density.log_density), jax.numpy.zeros(8 + 3)
    matrix = np.asfortranarray(priorly.kernels.Matern(lengthscale=1, amplitude=1)(X) + np.eye(rows))
    ours = _median_milliseconds(lambda: density(model, position).block_until_ready())
    bare = _median_milliseconds(lambda: lapack.dpotrf(matrix, lower=True, clean=False))
    return {"rows": rows, "density": ours, "cholesky": bare, "ratio": ours / bare}


def density(sizes):
    """A small fit supplies the priors, since the cost of a density does not depend on them."""
    small = datasets.smooth_function(30, 8)
    bound = priorly.fit(GP(), *small, num_samples=10, num_warmup=10, progress=False).model
    for rows in sizes:
        yield _density_row(bound, rows)
