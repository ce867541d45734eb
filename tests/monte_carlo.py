"""Errors in units of Monte Carlo standard error, by ArviZ rather than by the code under test."""

import numpy as np
from arviz_stats.base import array_stats

# A correct sampler exceeds this about once in 150,000 comparisons.
LIMIT = 4.5


def errors(draws, expected, expected_se=0.0, least_se=0.0):
    """`draws` is chains by draws by anything."""
    draws = np.asarray(draws, dtype=float)
    mean = draws.mean(axis=(0, 1))
    # ArviZ takes numbers under 1e-15 apart to be constant.
    unit = draws.std(axis=(0, 1))
    unit = np.where(unit > 0, unit, 1.0)
    se = unit * array_stats.mcse((draws - mean) / unit, chain_axis=0, draw_axis=1, method="mean")
    return (mean - expected) / np.hypot(np.maximum(se, least_se), expected_se)


def assert_mean(draws, expected, expected_se=0.0):
    found = errors(draws, expected, expected_se)
    assert np.abs(found).max() < LIMIT, f"standard errors off: {np.round(found, 1)}"


def assert_quantile(draws, prob, expected, reference_draws=np.inf):
    assert_mean(draws <= expected, prob, np.sqrt(prob * (1 - prob) / reference_draws))


def assert_matches_posteriordb(draws, reference):
    assert_mean(draws, reference["mean"], reference["mcse_mean"])
    effective = (reference["sd"] / reference["mcse_mean"]) ** 2
    for prob, key in ((0.05, "q05"), (0.5, "q50"), (0.95, "q95")):
        assert_quantile(draws, prob, reference[key], effective)


def draws_of(fit, name):
    return fit.idata.posterior[name].to_numpy()
