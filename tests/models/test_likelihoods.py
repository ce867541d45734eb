"""Each likelihood's density, moments and draws, against SciPy."""

import jax
import numpy as np
import pytest
from scipy import stats

from priorly import InputError
from priorly import likelihoods as lk
from priorly.models import numerics

F = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
CUTS, LEVELS = np.array([-1.0, 0.2, 1.5]), tuple("abcd")
ETA = 0.4


def ordered(link):
    chances = np.diff(F[link].cdf(CUTS - ETA), prepend=0, append=1)
    return stats.rv_discrete(values=(range(4), chances))


# Each is the likelihood, its size and parameters, and SciPy's distribution at ETA.
CASES = [
    (lk.Gaussian(), 4.0, {"sigma": 3.0}, stats.norm(ETA, 1.5)),
    (lk.StudentT(), 4.0, {"sigma": 3.0, "df": 7.0}, stats.t(7, ETA, 1.5)),
    (lk.Poisson(), 3.0, {}, stats.poisson(3 * np.exp(ETA))),
    (lk.Gamma(), 1.0, {"shape": 2.5}, stats.gamma(2.5, scale=np.exp(ETA) / 2.5)),
]
for shape in (0.7, 500.0):
    theirs = stats.nbinom(shape, shape / (shape + 3 * np.exp(ETA)))
    CASES.append((lk.NegativeBinomial(), 3.0, {"shape": shape}, theirs))
for link, each in F.items():
    p = each.cdf(ETA)
    CASES += [
        (lk.Bernoulli(link=link), 1.0, {}, stats.bernoulli(p)),
        (lk.Binomial(link=link), 9.0, {}, stats.binom(9, p)),
        (lk.Beta(link=link), 1.0, {"precision": 6.0}, stats.beta(6 * p, 6 * (1 - p))),
        (lk.Ordinal(levels=LEVELS, link=link), 1.0, {"cutpoints": CUTS}, ordered(link)),
    ]
cases = pytest.mark.parametrize(
    ("likelihood", "size", "values", "theirs"),
    CASES,
    ids=[f"{c[0].name}-{c[0].link}" for c in CASES],
)


@cases
def test_density_moments_and_draws_are_scipys(likelihood, size, values, theirs):
    y, eta = 1.0 * theirs.ppf([0.001, 0.2, 0.5, 0.999]), np.full(4, ETA)
    wanted = (
        theirs.logpmf(y)
        if hasattr(theirs, "logpmf") and likelihood.response != "real"
        else theirs.logpdf(y)
    )
    with numerics():
        sizes = np.full(4, size)
        found = jax.jit(lambda at: likelihood.distribution(at, sizes, values).log_prob(y))(eta)
    np.testing.assert_allclose(found, wanted, rtol=1e-9)
    np.testing.assert_allclose(likelihood.mean(eta, size, values), theirs.mean())
    np.testing.assert_allclose(likelihood.variance(eta, size, values), theirs.var())
    if not likelihood.is_additive and likelihood.scores is None:
        np.testing.assert_allclose(likelihood.cumulative(eta, y, size, values), theirs.cdf(y))
    draws = likelihood.sample(np.random.default_rng(0), np.full(20_000, ETA), size, values)
    below = theirs.cdf(y)
    error = np.sqrt(below * (1 - below) / len(draws)) + 1e-9
    assert np.all(np.abs((draws[:, None] <= y).mean(axis=0) - below) < 4.5 * error)


@cases
def test_two_derivatives_are_finite_far_in_the_tails(likelihood, size, values, theirs):
    y, eta = (
        a.ravel()
        for a in np.meshgrid(1.0 * theirs.ppf([1e-9, 0.5, 0.999]), [-250, -40, 0.0, 40, 250])
    )

    def slope(eta):
        return jax.jvp(
            lambda at: likelihood.log_density(at, y, size, values), (eta,), (1 + 0 * eta,)
        )

    with numerics():
        curvature = jax.jit(jax.grad(lambda at: (slope(at)[1].sum(), slope(at)), has_aux=True))(eta)
    assert np.isfinite(jax.tree.leaves(curvature)).all()
    assert not likelihood.is_log_concave or np.all(np.asarray(curvature[0]) < 1e-6)


@pytest.mark.parametrize("link", F)
def test_tail_probabilities_keep_their_digits(link):
    eta = np.array([-200.0, -30, -8.1, -7.9, 3, 30, 200])
    with numerics():
        yes, no = (lk.Bernoulli(link=link).log_density(eta, y, 1.0, {}) for y in (1.0, 0.0))
    np.testing.assert_allclose(yes, F[link].logcdf(eta), rtol=1e-9, atol=1e-15)
    np.testing.assert_allclose(no, F[link].logsf(eta), rtol=1e-9, atol=1e-15)


def test_a_huge_shape_is_the_poisson():
    y = np.arange(30.0)
    with numerics():
        found = lk.NegativeBinomial().log_density(2.0, y, 1.0, {"shape": 1e15})
    np.testing.assert_allclose(found, stats.poisson.logpmf(y, np.exp(2)), rtol=1e-9)


def test_a_link_that_does_not_apply_is_refused():
    with pytest.raises(InputError, match="link must be 'log', not 'inverse'"):
        lk.Gamma(link="inverse")
