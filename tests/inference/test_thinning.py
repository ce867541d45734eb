import numpy as np
import pytest

import priorly
from priorly.inference.thinning import evenly_spaced, representative
from priorly.models import numerics


def two_modes(seed, count=4000):
    rng = np.random.default_rng(seed)
    is_short = rng.random(count) < 0.2
    logs = rng.normal(size=(count, 3)) * 0.3 - 3 * is_short[:, None] * [1, 0, 0]
    return {"lengthscale": np.exp(logs), "mean": rng.normal(size=count)}, is_short


def test_chosen_draws_beat_as_many_at_random_and_keep_a_minor_modes_share():
    errors = []
    for seed in range(10):
        draws, is_short = two_modes(seed)
        smooth = np.log1p(draws["lengthscale"]).sum(axis=1) + np.sin(draws["mean"])
        chosen = representative(draws, 50)
        assert (np.diff(chosen) > 0).all()
        assert is_short[chosen].mean() == pytest.approx(is_short.mean(), abs=0.05)
        errors.append((smooth[chosen].mean() - smooth.mean()) / smooth.std())
    # That of 200 independent draws.
    assert np.sqrt(np.mean(np.square(errors))) < 200**-0.5


@pytest.mark.parametrize(("total", "count"), [(40, 40), (100, 50), (4000, 1000)])
def test_many_of_the_draws_are_evenly_spaced(total, count):
    np.testing.assert_equal(
        representative(two_modes(0, total)[0], count), evenly_spaced(total, count)
    )


def test_draws_that_never_moved_are_no_obstacle():
    assert len(set(representative({"sigma": np.ones(400), "mean": np.zeros(400)}, 20))) == 20


@pytest.mark.slow
def test_a_gps_predictions_are_those_under_all_of_its_draws():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (260, 3))
    y = np.sin(2 * X[:, 0]) + 0.2 * X[:, 1] + 0.3 * rng.normal(size=len(X))
    fit, new = priorly.fit(priorly.GP(), X[:200], y[:200]), 1.2 * X[200:]
    with numerics():
        whole = fit.plan.predictor(fit.pooled(), np.prod(fit.shape))
        expected = whole.predict(new, np.ones(len(new)), 0.95, "mean")
    assert fit.predictor.count <= whole.count / 10
    found = fit.predict(new, of="mean")
    assert np.abs((found["mean"] - expected.mean) / expected.sd).max() < 0.1
    np.testing.assert_allclose(found["sd"], expected.sd, rtol=0.1)
