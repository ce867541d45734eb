"""Intervals for a new observation, against the whole mixture in SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from priorly import likelihoods as lk
from priorly.models import Belief, Predictor
from priorly.models.prediction.basis_share import BasisShare

RNG = np.random.default_rng(0)
ETA = np.array([-3, 0, 1, 4.0]) + np.array([1, 0.05, 0.5, 0.3]) * RNG.normal(size=(4000, 4))
SHAPE, SIZE = 5 * RNG.lognormal(0, 0.5, (4000, 1)), np.array([1, 50, 1000, 1e6])
MEAN, CHANCE = SIZE * np.exp(ETA), special.expit(ETA)


@pytest.mark.parametrize(
    ("likelihood", "theirs"),
    [
        (lk.Poisson(), stats.poisson(MEAN)),
        (lk.Binomial(), stats.binom(SIZE, CHANCE)),
        (lk.NegativeBinomial(), stats.nbinom(SHAPE, SHAPE / (SHAPE + MEAN))),
        (lk.Gamma(), stats.gamma(SHAPE, scale=np.exp(ETA) / SHAPE)),
        (lk.Beta(), stats.beta(20 * SHAPE * CHANCE, 20 * SHAPE * (1 - CHANCE))),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_each_end_is_the_mixtures_quantile(likelihood, theirs):
    values = dict.fromkeys(likelihood.parameters, SHAPE * (20 if likelihood.name == "beta" else 1))
    predictor = Predictor(likelihood, (), values, len(ETA))
    found = predictor.summarised(Belief(ETA, None), SIZE, 0.9, "observation")
    np.testing.assert_allclose(found.mean, theirs.mean().mean(axis=0))
    np.testing.assert_allclose(found.sd**2, theirs.var().mean(axis=0) + theirs.mean().var(axis=0))
    # Two standard errors of a quantile of 4,000 independent draws.
    error, step = 2 * np.sqrt(0.05 * 0.95 / 4000), likelihood.response == "count"
    for end, prob in ((found.lower, 0.05), (found.upper, 0.95)):
        assert np.all(theirs.cdf(end).mean(axis=0) > prob - error)
        assert np.all(theirs.cdf(end - step).mean(axis=0) < prob + error)


@pytest.mark.parametrize("sigma", [np.sqrt(SHAPE), np.where(SHAPE > 13, 1, 0.01)])
def test_gaussian_noise_gives_the_mixtures_quantiles_however_slight_the_doubt(sigma):
    """The second sigma has a rare mode that holds nearly all of its variance."""
    weights = np.exp(ETA[:, 2:3])
    X = np.geomspace(1e-4, 10, 30)[:, None] / weights.std()
    share = BasisShare("skewed", lambda X: X, weights)
    predictor = Predictor(lk.Gaussian(), (share,), {"sigma": sigma}, len(sigma))
    found = predictor.predict(X, np.ones(30), 0.9, "observation")
    for end, prob in ((found.lower, 0.05), (found.upper, 0.95)):
        reached = stats.norm.cdf(end, weights @ X.T, sigma).mean(axis=0)
        np.testing.assert_allclose(reached, prob, atol=np.sqrt(0.05 * 0.95 / 4000))


def test_one_draw_gives_the_distributions_own_quantiles():
    found = Predictor(lk.Poisson(), (), {}, 1).summarised(
        Belief(ETA[:1], None), SIZE, 0.9, "observation"
    )
    np.testing.assert_array_equal(found[2:], stats.poisson.ppf([[0.05], [0.95]], MEAN[0]))


def test_what_was_integrated_out_widens_the_interval():
    belief = Belief(np.zeros((1, 1)), np.ones((1, 1)))
    found = Predictor(lk.Poisson(), (), {}, 1).summarised(belief, SIZE[-1:], 0.9, "observation")
    np.testing.assert_allclose(np.log(found[2:]).ravel() - np.log(1e6), [-1.645, 1.645], atol=0.07)


def test_an_ordered_response_is_predicted_in_its_own_numbers():
    cutpoints = np.array([-1.0, 2.0]) + 0.1 * SHAPE[..., None]
    likelihood = lk.Ordinal(levels=("-3", "0", "10"), link="probit")
    predictor = Predictor(likelihood, (), {"cutpoints": cutpoints}, len(ETA))
    found = predictor.summarised(Belief(ETA, None), np.ones(4), 0.9, "observation")
    below = stats.norm.cdf(cutpoints - ETA[..., None]).mean(axis=0)
    for row, chances in enumerate(np.diff(below, prepend=0, append=1)):
        theirs = stats.rv_discrete(values=([-3, 0, 10], chances))
        wanted = [theirs.mean(), theirs.std(), *theirs.ppf([0.05, 0.95])]
        np.testing.assert_allclose(np.array(found)[:, row], wanted)
