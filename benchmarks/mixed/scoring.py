"""One measure for every contender: the least bulk effective sample size a CPU second."""

import time

import numpy as np
from arviz_stats.base import array_stats

# What posterior means are compared on.
_COMPARED = ("coef", "sd")


def cpu_timed(function, *arguments, **options):
    """The CPU seconds of all threads, the seconds on the clock, and the result."""
    start = time.process_time(), time.perf_counter()
    result = function(*arguments, **options)
    return time.process_time() - start[0], time.perf_counter() - start[1], result


def _stacked(draws):
    parts = [np.reshape(each, (*np.shape(each)[:2], -1)) for each in draws]
    return np.moveaxis(np.concatenate(parts, axis=2, dtype=float), 2, 0)


def scored(posterior, cpu, **more):
    """`posterior` has every parameter, group effects included, by chain and draw."""
    values = _stacked(posterior.values())
    # Halves serve as chains, so that a single chain has an R-hat too.
    half = values.shape[2] // 2
    halves = np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1)
    ess = float(array_stats.ess(values, method="bulk").min())
    compared = _stacked(posterior[name] for name in _COMPARED if name in posterior)
    return more | {
        "cpu": cpu,
        "ess": ess,
        "rate": ess / cpu,
        "r_hat": float(array_stats.rhat(halves, method="identity").max()),
        "means": compared.mean(axis=(1, 2)).tolist(),
        "errors": array_stats.mcse(compared, method="mean").tolist(),
    }
