"""priorly's side of the large benchmarks."""

import functools
import time

import priorly
from priorly import GP, Linear, inference, models

from .. import datasets
from ..jobs import timed

HELD_OUT = 2000

priorly.enable_compilation_cache()
_fit = functools.partial(priorly.fit, progress=False)


def _timed_fit(*arguments):
    seconds, fit = timed(_fit, *arguments)
    return {"seconds": seconds, "passed": bool(fit.check().passed)}, fit


def from_file(path, primed_columns=None):
    """Priming with a small table leaves compilation out of `seconds`."""
    if primed_columns:
        small = datasets.frame(*datasets.sparse_linear(10_000, primed_columns))
        _fit(Linear("laplace"), small, "y ~ .")
    yield _timed_fit(Linear("laplace"), path, "y ~ .")[0]


def after_compression(sizes, columns):
    settings = inference.Settings(inference.Auto(), 4, None, None, 0, inference.no_progress)
    for rows in sizes:
        arguments = (Linear("laplace"), *datasets.sparse_linear(rows, columns, 0.9))
        _fit(*arguments)
        row, fit = _timed_fit(*arguments)
        with models.numerics():
            seconds = [timed(fit.problem.plan().sample, settings)[0] for _ in range(3)]
        yield row | {"rows": rows, "sampling": sorted(seconds)[1]}


def gp(rows, columns, exact_subset=None, likelihood="gaussian"):
    """A default fit, or the exact GP at its mode on the first rows, and its held-out density."""
    X, y = datasets.smooth_function(rows, columns, likelihood=likelihood)
    if exact_subset:
        model, rows = GP(approximation="exact"), exact_subset
        seconds, fit = timed(priorly.map_estimate, model, X[:rows], y[:rows])
        row = {"seconds": seconds, "method": "exact, at the mode"}
    else:
        start = time.process_time()
        row, fit = _timed_fit(GP(likelihood=likelihood), X, y)
        row["cpu_seconds"] = time.process_time() - start
        row["method"] = fit.approximation or "exact"
    row |= {"rows": rows, "columns": columns, "likelihood": likelihood}
    # Saved apart, so that the fit's time and memory survive whatever prediction does.
    yield row
    scores = fit.log_predictive(*datasets.smooth_function(HELD_OUT, columns, 1, likelihood))
    yield row | {"held_out": f"{scores.mean():.4f}"}
