"""One function, fitted by priorly or by the exact GP, and scored on new rows."""

import time

import numpy as np
from scipy import stats

import priorly

from .exact import ExactGP
from .functions import FUNCTIONS, HELD_OUT, ROWS, simulate


def _density(y, mean, sd, sigma):
    return stats.norm.logpdf(y, mean, np.hypot(sd, sigma)).mean()


def exact(name):
    """At the best of the modes found from the generating scales, long ones and short ones."""
    function, gp = FUNCTIONS[name], ExactGP(*simulate(name, ROWS, 0)[:2])
    new, y, truth = simulate(name, HELD_OUT, 1)
    generating = function.scales + [10.0] * (function.inputs - len(function.scales))
    long, short = (np.full(function.inputs, each) for each in (2.0, 5 * ROWS ** (-1 / len(new.T))))
    starts = [gp.start(each, function.noise) for each in (generating, long, short.clip(max=0.5))]
    mode = gp.best_mode(starts)
    mean, sd, sigma = gp.predict(mode, new)
    return {
        "coverage": np.mean(np.abs(mean - truth) < stats.norm.ppf(0.975) * sd),
        "density": _density(y, mean, sd, sigma),
        "lengthscale": list(np.exp(mode[:-3])),
    }


def default_fit(name):
    new, y, truth = simulate(name, HELD_OUT, 1)
    start = time.process_time()
    fit = priorly.fit(priorly.GP(), *simulate(name, ROWS, 0)[:2], progress=False)
    seconds = time.process_time() - start
    band = fit.predict(new, of="mean", prob=0.95)
    return {
        "coverage": np.mean((band["lower"] < truth) & (truth < band["upper"])),
        "density": _density(y, band["mean"], band["sd"], fit.summary().loc["sigma", "mean"]),
        "passed": fit.check().passed,
        "problems": fit.check().problems,
        "form": fit.approximation or "exact",
        "seconds": seconds,
    }
