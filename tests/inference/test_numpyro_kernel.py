import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from arviz_stats.base import array_stats
from monte_carlo import assert_mean, assert_quantile
from numpyro.infer import MCMC
from scipy import special, stats
from simulated import conjugate, regression

import priorly
from priorly.inference import EllipticalSlice


def run(kernel, *arguments, num_samples=4000, **options):
    mcmc = MCMC(kernel, num_warmup=500, num_samples=num_samples, progress_bar=False, **options)
    mcmc.run(jax.random.key(0), *arguments)
    return mcmc.get_samples(group_by_chain=True)


@pytest.mark.parametrize("ellipse", ["prior", "fitted"])
def test_matches_the_conjugate_posterior(ellipse):
    X, y = regression(6)
    prior_mean, prior_cov = np.array([1.0, 0, -1]), 0.5 * np.eye(3) + 0.3

    def model(X, y):
        coef = numpyro.sample("coef", dist.MultivariateNormal(prior_mean, prior_cov))
        numpyro.sample("y", dist.Normal(X @ coef, 1.5), obs=y)

    draws = run(EllipticalSlice(model, ellipse), X, y, num_chains=2, chain_method="vectorized")[
        "coef"
    ]
    mean, cov = conjugate(X, y, 1.5, prior_mean, np.linalg.inv(prior_cov))
    assert_mean(draws, mean)
    assert_mean((draws - mean)[..., None] * (draws - mean)[..., None, :], cov)


def counts():
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
    numpyro.deterministic("wait", 1 / rate)
    numpyro.sample("y", dist.Poisson(rate), obs=np.array([1, 0, 2]))


def test_constrained_and_deterministic_sites():
    draws = run(EllipticalSlice(counts))
    assert_mean(draws["rate"], 5 / 4)
    assert_mean(draws["wait"], 4 / 4)


def test_the_priors_ellipse_needs_gaussian_priors():
    with pytest.raises(priorly.InputError, match="'rate' is Gamma"):
        run(EllipticalSlice(counts, "prior"))


def test_a_nan_density_is_rejected():
    def model():
        x = numpyro.sample("x", dist.Normal())
        numpyro.factor("half", jax.numpy.where(x > 0, 0.0, np.nan))

    assert_mean(run(EllipticalSlice(model, "prior"))["x"], np.sqrt(2 / np.pi))


def assert_on_grid(draws, grid, log_density):
    """Each chain by itself, since one that is frozen would only widen the standard error."""
    weights = special.softmax(log_density)
    for chain in np.asarray(draws)[:, None]:
        assert array_stats.ess(chain) > 100
        assert_mean(chain, weights @ grid)
        for prob in (0.1, 0.9):
            assert_quantile(chain, prob, np.interp(prob, np.cumsum(weights) - weights / 2, grid))


@pytest.mark.parametrize("precision", [1, pytest.param(100, marks=pytest.mark.slow)])
def test_eight_schools_as_they_are_usually_written(precision):
    """Weak data put the funnel in these coordinates, and strong data in the non-centred ones."""
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18]) / precision
    seen = np.array([28, 8, -3, 7, -1, 1, 18, 12])

    def schools():
        mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
        with numpyro.plate("school", 8):
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
            numpyro.sample("y", dist.Normal(theta, errors), obs=seen)

    grid = np.linspace(-10, 6, 400)
    covariances = (25 + np.diag(errors**2 + tau**2) for tau in np.exp(grid))
    evidence = [stats.multivariate_normal.logpdf(seen, cov=each) for each in covariances]
    prior = stats.halfcauchy.logpdf(np.exp(grid), scale=5) + grid
    assert_on_grid(np.log(run(EllipticalSlice(schools))["tau"]), grid, evidence + prior)


@pytest.mark.slow
@pytest.mark.parametrize("ellipse", ["prior", "fitted"])
def test_neals_funnel(ellipse):
    def funnel():
        variance = numpyro.sample("variance", dist.LogNormal(0, 3))
        numpyro.sample("x", dist.Normal(0, variance**0.5).expand([6]))
        numpyro.sample("pair", dist.MultivariateNormal(np.zeros(2), variance * (np.eye(2) + 1)))

    draws, grid = run(EllipticalSlice(funnel, ellipse)), np.linspace(-20, 20, 800)
    assert_on_grid(np.log(draws["variance"]), grid, stats.norm.logpdf(grid, scale=3))
    assert_mean(draws["x"] ** 2 / draws["variance"][..., None], 1)
    assert_mean(draws["pair"].prod(axis=-1) / draws["variance"], 1)


@pytest.mark.slow
def test_a_funnel_without_a_location_and_scale():
    counts = np.array([3, 5, 2, 8, 4, 6, 1, 7])

    def rates():
        size = numpyro.sample("size", dist.LogNormal(3, 1))
        rate = numpyro.sample("rate", dist.Beta(0.25 * size, 0.75 * size).expand([8]))
        numpyro.sample("y", dist.Binomial(20, rate), obs=counts)

    grid = np.linspace(-3, 10, 400)
    evidence = stats.betabinom.logpmf(counts[:, None], 20, *np.outer([0.25, 0.75], np.exp(grid)))
    draws = run(EllipticalSlice(rates), num_samples=20_000)["size"]
    assert_on_grid(np.log(draws), grid, evidence.sum(axis=0) + stats.norm.logpdf(grid, 3))
