"""Draw k of a fit is one function, and the functions have the posterior's distribution."""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean, assert_quantile
from numpy.testing import assert_allclose
from scipy import stats
from simulated import regression, wave

import priorly
from priorly import GP, Linear
from priorly.models import numerics
from priorly.models.kernels import (
    DotProduct,
    Matern,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
    Stationary,
)


def own_kernel(correlation):
    @dataclass(frozen=True, eq=False, repr=False)
    class Own(Stationary):
        def correlation(self, squared):
            return correlation(jnp.sqrt(squared))

    return Own(lengthscale=0.5, amplitude=1.5)


UNIT = {"lengthscale": 0.5, "amplitude": 1.5}
# Each kernel, with its number of inputs.
KERNELS = {
    "matern 5/2": (Matern(**UNIT), 1),
    "squared exponential": (SquaredExponential(lengthscale=[0.4, 1.1], amplitude=2), 2),
    "sum and product": (
        DotProduct(amplitude=2)
        + Periodic(period=0.3, columns=[0], **UNIT)
        * (RationalQuadratic(alpha=0.7, **UNIT) + DotProduct(amplitude=1, columns=[1])),
        2,
    ),
    "own, with compact support": (
        own_kernel(lambda r: jnp.maximum(1 - r, 0) ** 4 * (4 * r + 1)),
        2,
    ),
}
MORE_KERNELS = {
    "matern 1/2": (Matern(0.5, **UNIT), 1),
    "matern 0.1": (Matern(0.1, **UNIT), 1),
    "matern 30": (Matern(30, **UNIT), 1),
    "matern in 8 dimensions": (Matern(1.5, **UNIT), 8),
    "rational": (RationalQuadratic(alpha=0.05, **UNIT), 1),
    "periodic": (Periodic(period=[0.3, 1.7], lengthscale=[1, 2], amplitude=1), 2),
    "own, rough": (own_kernel(lambda r: jnp.exp(-(r**1.5))), 3),
    "own, smooth": (own_kernel(lambda r: jnp.exp(-(r**2))), 1),
    "own, oscillating": (own_kernel(lambda r: jnp.exp(-(r**2) / 2) * jnp.cos(6 * r)), 1),
    "own, one frequency": (own_kernel(lambda r: jnp.cos(2 * np.pi * r)), 1),
}


def assert_gaussian(draws, mean, covariance):
    """Along each row, and each difference between neighbours in the list of rows."""
    size = len(mean)
    directions = np.vstack([np.eye(size), np.diff(np.eye(size), axis=0)])
    sds = np.sqrt(np.diag(directions @ covariance @ directions.T))
    z = ((draws - mean) @ directions.T / sds)[None]
    assert_mean(z, 0)
    products = z[..., :size, None] * z[..., None, :size]
    assert_mean(products, covariance / np.outer(sds[:size], sds[:size]))
    assert_mean(z**2, 1)
    for prob in (0.025, 0.25, 0.75, 0.975):
        assert_quantile(z, prob, stats.norm.ppf(prob))


@pytest.mark.parametrize(
    "name", [*KERNELS, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE_KERNELS)]
)
@pytest.mark.parametrize("sigma", [0.3, 1e-4])
def test_functions_have_the_closed_forms_distribution(name, sigma):
    """With little noise, the variance that is left lies far in the spectrum's tail."""
    kernel, columns = (KERNELS | MORE_KERNELS)[name]
    rng = np.random.default_rng(0)
    X, y = rng.random((96, columns)), rng.normal(size=96)
    new = np.vstack([X[:1], X[1:2] + 0.003, X[1:2] + 0.01, X[2:3] + 0.1, X[3:5] + 1.2, X[5:6] + 4])
    exact = priorly.exact(GP(kernel, sigma=sigma, mean=0.5), X, 0.5 + sigma * y)
    mean = exact.predict(new, of="mean")["mean"].to_numpy()
    assert_gaussian(exact.draws(new, num_draws=8000), mean, exact.covariance(new))


def test_a_correlation_without_a_spectrum_is_refused():
    box = own_kernel(lambda r: 1.0 * (r < 1))
    with pytest.raises(priorly.InputError, match="covariance in 1 dimension"):
        priorly.exact(GP(box, sigma=1, mean=0), [0, 5, 9], [1, 2, 3]).draws([1.0])


@pytest.fixture(scope="module", params=["gp", "latent", "basis", "inducing", "linear"])
def fit(request):
    return priorly.load(Path(__file__).parent / "saved" / f"format-1-{request.param}.nc")


def rows_of(fit, count):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            name: rng.choice(known.levels, count)
            if known.kind == "category"
            else known.low + (known.high - known.low) * pd.Series(rng.random(count))
            for name, known in fit.encoding.inputs.items()
        }
    ).assign(w=2.0)


def test_a_draw_is_one_function_whatever_the_rows(fit, tmp_path):
    new, few = rows_of(fit, 300), {"num_draws": 20}
    again = priorly.load(fit.save(tmp_path / "fit.nc"))
    for of in ("latent", "mean", "observation"):
        whole = fit.draws(new, of, **few)
        assert_allclose(fit.draws(new[::-50], of, **few), whole[:, ::-50], atol=1e-7)
        assert_allclose(again.draws(new[:1], of, **few), whole[:, :1], atol=1e-7)
        assert not np.allclose(fit.draws(new, "observation", seed=1, **few), whole)
    total = np.prod(fit.shape)
    every = fit.draws(new[:3], num_draws=total + 20)
    assert_allclose(fit.draws(new[:3], **few), every[np.arange(20) * total // 20], atol=1e-7)
    assert fit.draws(new[:0], **few).shape == (20, 0)


@pytest.mark.slow
def test_a_fits_draws_match_its_predictions(fit):
    new = rows_of(fit, 3)
    for of in ("mean", "observation"):
        draws, expected = fit.draws(new, of, num_draws=2000)[None], fit.predict(new, of=of)
        # In random order, since each posterior draw's share of them is fixed and not sampled.
        draws = np.random.default_rng(0).permutation(draws, axis=1)
        assert_mean(draws, expected["mean"].to_numpy())
        assert_mean((draws - expected["mean"].to_numpy()) ** 2, expected["sd"].to_numpy() ** 2)


@pytest.mark.parametrize(
    "model", [Linear("flat", sigma=0.5), GP(Matern(**UNIT), sigma=0.5, mean=0)], ids=["line", "gp"]
)
def test_noise_is_independent_between_rows_copies_calls_and_fits(model):
    X, y = regression()
    exact, other = priorly.exact(model, X, y), priorly.exact(model, X, y + X[:, 0])

    def noise(posterior, new):
        return (posterior.draws(new, "observation") - posterior.draws(new)) / 0.5

    apart = [noise(exact, X[[0, 0]]), noise(exact, X[[1]]), noise(other, X[[0]])]
    assert_gaussian(np.hstack(apart), np.zeros(4), np.eye(4))
    first, second = (stats.zscore(each.draws(X[:1])) for each in (exact, other))
    assert_mean((first * second)[None], 0)
    assert_allclose(exact.draws(X[:2], num_draws=100), exact.draws(X[:2])[::40])
    assert len(np.unique(exact.draws(X[:1], num_draws=4100))) == 4100


def test_components_add_up_to_the_function_at_any_number_of_rows():
    kernel = Matern(name="trend", **UNIT) + Periodic(name="cycle", period=0.3, **UNIT)
    exact, new = priorly.exact(GP(kernel, sigma=0.2, mean=3), *wave(20)), np.linspace(0, 2, 6000)
    parts = [exact.draws(new, component=name, num_draws=2) for name in ("trend", "cycle")]
    assert_allclose(3 + sum(parts), exact.draws(new, num_draws=2), atol=1e-9)
    expected = exact.predict(new[::2000], component="cycle")
    found = exact.draws(new[::2000], component="cycle")[None] - expected["mean"].to_numpy()
    assert_mean(found**2, expected["sd"].to_numpy() ** 2)


@pytest.mark.parametrize("columns", [1, 6])
@pytest.mark.parametrize("nu", [1.5, 2.5, 3.3])
@numerics()
def test_materns_curvature_at_distance_zero(nu, columns):
    kernel, origin = Matern(nu, lengthscale=1, amplitude=1), jnp.zeros((1, columns))
    curvature = jax.jit(jax.hessian(lambda at: kernel.covariance(at[None], origin)[0, 0]))
    assert_allclose(curvature(origin[0]), -nu / (nu - 1) * np.eye(columns), atol=1e-9)
