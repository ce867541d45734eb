import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from monte_carlo import assert_mean
from numpyro.infer import MCMC
from simulated import conjugate, regression

import priorly
from priorly.inference import EllipticalSlice


def run(kernel, *arguments, **options):
    mcmc = MCMC(kernel, num_warmup=500, num_samples=4000, progress_bar=False, **options)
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
