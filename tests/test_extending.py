"""A likelihood, a prior and a kernel from outside the package, each against a dense grid."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from monte_carlo import assert_mean, draws_of
from scipy import special, stats
from simulated import wave

import priorly
from priorly import GP, InputError, Linear, kernels, likelihoods, priors


@dataclass(frozen=True)
class Weibull(likelihoods.Likelihood):
    name, parameters = "weibull", ("concentration",)
    concentration: object = None

    def distribution(self, eta, size, values):
        return dist.Weibull(jnp.exp(eta), values["concentration"])


class Logistic(priors.ScaledPrior):
    name, sd = "logistic", 1.8

    def unit(self):
        return dist.Logistic(0.0, 1.0)


class Cauchy(kernels.Stationary):
    def correlation(self, squared):
        return 1 / (1 + squared)


RNG = np.random.default_rng(0)
X = RNG.normal(size=15)
TIMES = np.exp(0.5 * X) * RNG.weibull(2.0, 15)
FIRST, SECOND = np.meshgrid(np.linspace(-3, 3, 301), np.linspace(-3, 3, 301), indexing="ij")


def assert_moments(draws, values, log_density):
    weights = special.softmax(log_density)
    mean = np.sum(weights * values)
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, np.sum(weights * (values - mean) ** 2))


def test_a_new_likelihood_with_a_parameter_of_its_own():
    fit = priorly.fit(Linear(priors.Gaussian(1.0), likelihood=Weibull(), intercept=False), X, TIMES)
    each = stats.weibull_min(np.exp(SECOND)[..., None], scale=np.exp(FIRST[..., None] * X))
    with np.errstate(over="ignore"):
        log_density = each.logpdf(TIMES).sum(axis=2) - FIRST**2 / 2 - (SECOND / 1.5) ** 2 / 2
    assert_moments(draws_of(fit, "coef")[..., 0], FIRST, log_density)
    assert_moments(np.log(draws_of(fit, "concentration")), SECOND, log_density)
    means = np.exp(FIRST) * special.gamma(1 + np.exp(-SECOND))
    found = fit.draws([1.0]).reshape(fit.shape)
    assert_mean(found, np.sum(special.softmax(log_density) * np.minimum(means, 1e3)))
    assert fit.predict([1.0], of="mean")["mean"][0] == pytest.approx(found.mean())
    assert np.isfinite(fit.loo().elpd)


@pytest.mark.parametrize("sampler", ["auto", "elliptical"])
def test_a_new_prior(sampler, tmp_path):
    y, model = np.log(TIMES), Linear(Logistic(0.05), sigma=dist.LogNormal(), intercept=False)
    fit = priorly.fit(model, X, y, sampler=sampler)
    log_density = stats.norm.logpdf(y, FIRST[..., None] * X, np.exp(SECOND)[..., None]).sum(axis=2)
    log_density += stats.logistic.logpdf(FIRST, 0, 0.05) - SECOND**2 / 2
    assert_moments(draws_of(fit, "coef")[..., 0], FIRST, log_density)
    assert "states no MAP" in repr(fit.compare_map())
    with pytest.raises(InputError, match="your own Logistic"):
        fit.save(tmp_path / "fit.nc")


def test_a_new_kernel():
    x, y = wave(12)
    fit = priorly.fit(
        GP(Cauchy(lengthscale=dist.LogNormal(-1.0), amplitude=1), sigma=0.2, mean=0), x, y
    )
    logs = np.linspace(-5, 3, 400)
    covariances = (1 / (1 + ((x - x.T) / np.exp(each)) ** 2) + 0.04 * np.eye(12) for each in logs)
    log_density = np.array([stats.multivariate_normal(cov=each).logpdf(y) for each in covariances])
    assert_moments(
        np.log(draws_of(fit, "lengthscale")[..., 0]), logs, log_density - (logs + 1) ** 2 / 2
    )


@pytest.mark.slow
def test_a_new_likelihood_serves_a_gp_too():
    model = GP(kernels.Matern(lengthscale=1, amplitude=1), mean=0, likelihood=Weibull(2.0))
    fit = priorly.fit(model, [0.0, 0.5], TIMES[:2])
    prior = stats.multivariate_normal(cov=model.kernel([0.0, 0.5]))
    log_density = prior.logpdf(np.dstack([FIRST, SECOND]))
    for f, y in zip((FIRST, SECOND), TIMES, strict=False):
        log_density += stats.weibull_min.logpdf(y, 2.0, scale=np.exp(f))
    assert_moments(draws_of(fit, "f")[..., 0], FIRST, log_density)
