"""Tables whose model is right, and tables with one planted misfit, for the checks of a model."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpyro
import pandas as pd
from scipy import signal, special

import priorly
from priorly import GP, Linear

USUAL = "y ~ x + `body mass` + arm"


def inputs(rng, rows):
    """With a skewed input, and three columns that most formulas leave out."""
    return pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "body mass": rng.gamma(3, 1 / 3**0.5, rows),
            "arm": rng.permutation(np.resize(list("abc"), rows)),
            "site": rng.permutation(np.arange(rows) % max(rows // 10, 6)),
            "date": pd.date_range("2020-01-01", periods=rows, freq="h"),
            "n": rng.integers(5, 30, rows),
        }
    )


def linear(table):
    return 0.6 * table.x + 0.3 * (table["body mass"] - 1.7) + 0.4 * (table.arm == "b")


def by_site(rng, table, sd):
    return rng.normal(0, sd, table.site.max() + 1)[table.site]


def autoregressive(rng, rows, correlation):
    noise = rng.normal(0, np.sqrt(1 - correlation**2), rows + 50)
    return signal.lfilter([1], [1, -correlation], noise)[50:]


def respond(likelihood, rng, eta, n=None):
    eta, rows = np.asarray(eta), len(eta)
    chance = special.expit(eta)
    return {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "student_t": lambda: eta + rng.standard_t(4, rows),
        "bernoulli": lambda: 1 * (rng.random(rows) < chance),
        "binomial": lambda: rng.binomial(n, chance),
        "poisson": lambda: rng.poisson(np.exp(1 + eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(1.5 + eta) * rng.gamma(3, 1 / 3, rows)),
        "gamma": lambda: np.exp(eta) * rng.gamma(4, 1 / 4, rows),
        "beta": lambda: rng.beta(20 * chance, 20 * (1 - chance)).clip(1e-9, 1 - 1e-9),
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=rows), [-1, 0, 1.2]),
    }[likelihood]()


class Scenario(NamedTuple):
    """`response` takes a generator and the inputs. `check` is the one that should find it."""

    model: Linear | GP
    rows: int
    response: Callable
    formula: str = USUAL
    check: str = ""
    roles: dict = {}

    def table(self, rng):
        table = inputs(rng, self.rows)
        return table.assign(y=self.response(rng, table))

    def fit(self, table):
        with warnings.catch_warnings(action="ignore", category=priorly.FailedChecksWarning):
            return priorly.fit(self.model, table, self.formula, **self.roles)

    def simulated_fits(self, generators):
        """Fits to responses from the posterior predictive of another fit, which is renewed."""
        for number, rng in enumerate(generators):
            if number % 10 == 0:
                table = self.table(rng)
                first = self.fit(table)
                simulated = first.draws(table, "observation", num_draws=10, seed=number)
            yield self.fit(table.assign(y=simulated[number % 10]))


def scenario(likelihood, rows, extra=None, formula=USUAL, check="", model=Linear):
    """The likelihood is right, and `extra` adds to the linear predictor."""

    def response(rng, table):
        eta = linear(table) + (extra(rng, table) if extra else 0)
        return respond(likelihood, rng, eta, table.n)

    roles = {"trials": "n"} if likelihood == "binomial" else {}
    return Scenario(model(likelihood=likelihood), rows, response, formula, check, roles)


def noisy(rows, noise, check, model=None, **roles):
    def response(rng, table):
        return linear(table) + noise(rng, table)

    return Scenario(model or Linear(), rows, response, USUAL, check, roles)


def mistaken(true, fitted, rows, check):
    return scenario(true, rows, check=check)._replace(model=Linear(likelihood=fitted))


def followed(code, table):
    """The fit that a concern's code makes."""
    names = {"priorly": priorly, "numpyro": numpyro, "pd": pd, "data": table}
    with warnings.catch_warnings(action="ignore", category=priorly.FailedChecksWarning):
        return eval(code, names)


def _normal(rng, table):
    return rng.normal(size=len(table))


def _wave(rng, table):
    return np.sin(2 * table.x)


def _sites(sd):
    return lambda rng, table: by_site(rng, table, sd)


def _square(size):
    """With a variance of `size` squared."""
    return lambda rng, table: -size * (table.x**2 - 1) / np.sqrt(2)


def _product(size):
    return lambda rng, table: size * table.x * (table["body mass"] - 1.7)


def _wild_cells(rng, table):
    return _normal(rng, table) + 8 * np.isin(table.index, rng.choice(len(table), 2, replace=False))


def _wild_lever(rng, table):
    table.loc[7, "x"] = 9.0
    return linear(table) + _normal(rng, table) - 8 * (table.index == 7)


def _extra_zeros(rng, table):
    return respond("poisson", rng, linear(table) + 1) * (rng.random(len(table)) > 0.25)


def _repeated_input(rng, table):
    table["twice x"] = 2 * table.x
    return linear(table) + _normal(rng, table)


def _separated(rng, table):
    table["rare"] = 1 * (table.index % 10 == 0)
    return np.maximum(respond("bernoulli", rng, linear(table) + 1), table.rare)


LIKELIHOODS = [
    *("gaussian", "student_t", "bernoulli", "binomial", "poisson"),
    *("negative_binomial", "gamma", "beta", "ordinal"),
]
GROUPED, SMOOTH = USUAL + " + (1 | site)", "y ~ s(x) + `body mass` + arm"

RIGHT = {
    **{f"{name}, 200 rows": scenario(name, 200) for name in LIKELIHOODS},
    **{f"{name}, 40 rows": scenario(name, 40) for name in ("gaussian", "bernoulli", "poisson")},
    **{f"{name}, 3,000 rows": scenario(name, 3000) for name in ("gaussian", "bernoulli")},
    "gaussian, 15 rows": scenario("gaussian", 15),
    "rare events": scenario("bernoulli", 3000, lambda rng, table: -4.5),
    "small counts": scenario("poisson", 200, lambda rng, table: -2.5),
    "weights": noisy(200, lambda rng, t: _normal(rng, t) / t.n**0.5, "", weights="n"),
    "lasso": scenario("gaussian", 200)._replace(model=Linear("laplace")),
    "groups": scenario("gaussian", 200, _sites(0.7), GROUPED),
    "groups, poisson": scenario("poisson", 200, _sites(0.5), GROUPED),
    "groups, bernoulli": scenario("bernoulli", 200, _sites(1.0), GROUPED),
    "smooth": scenario("gaussian", 200, _wave, SMOOTH),
    "formula for sigma": noisy(
        200, lambda rng, t: _normal(rng, t) * np.exp(t.x / 2), "", Linear(sigma="~ x")
    ),
    "GP": scenario("gaussian", 60, _wave, "y ~ x", model=GP),
    "GP, poisson": scenario("poisson", 60, _wave, "y ~ x", model=GP),
}

_GROUPS, _TIME, _KIND = "dependence within groups", "dependence along time", "kind of response"
PLANTED = {
    "bend of 0.5 sigma": scenario("gaussian", 200, _square(0.5), check="bends"),
    "bend of 0.6 log odds": scenario("bernoulli", 1000, _square(0.6), check="bends"),
    "bend of 0.4 log rate": scenario("poisson", 200, _square(0.4), check="bends"),
    "ripple of 0.7 sigma": scenario(
        "gaussian", 1000, lambda rng, t: np.sin(8 * t.x), check="bends"
    ),
    "interaction of 0.5 sigma": scenario("gaussian", 200, _product(0.5), check="interactions"),
    "interaction of 0.5 log odds": scenario("bernoulli", 1000, _product(0.5), check="interactions"),
    "groups of sd 0.7 sigma": scenario("gaussian", 200, _sites(0.7), check=_GROUPS),
    "groups of sd 1 log odds": scenario("bernoulli", 1000, _sites(1.0), check=_GROUPS),
    "slopes of sd 0.7 sigma": scenario(
        "gaussian", 200, lambda r, t: by_site(r, t, 0.7) * t.x + by_site(r, t, 1), GROUPED, _GROUPS
    ),
    "autocorrelation of 0.4": noisy(200, lambda rng, t: autoregressive(rng, len(t), 0.4), _TIME),
    "drift of 0.7 sigma": scenario(
        "gaussian", 200, lambda rng, t: np.sin(t.index / 20), check=_TIME
    ),
    "counts of shape 3": mistaken("negative_binomial", "poisson", 200, "dispersion"),
    "successes with sd 0.6 log odds": scenario(
        "binomial", 200, lambda rng, t: 0.6 * _normal(rng, t), check="dispersion"
    ),
    "25% extra zeros": Scenario(Linear(likelihood="poisson"), 200, _extra_zeros, check="zeros"),
    "sd doubles over 2 sds of x": noisy(
        200, lambda rng, t: _normal(rng, t) * 2 ** (t.x / 2), "unequal variance"
    ),
    "sd doubles in one arm": noisy(
        200, lambda rng, t: _normal(rng, t) * (1 + (t.arm == "c")), "unequal variance"
    ),
    "two outliers of 8 sigma": noisy(200, _wild_cells, "outliers"),
    "tails of 3 degrees of freedom": noisy(400, lambda r, t: r.standard_t(3, len(t)), "outliers"),
    "one influential row": Scenario(Linear(), 200, _wild_lever, check="influential rows"),
    "sigma fixed at 2/3 of the truth": noisy(200, _normal, "coverage", Linear(sigma=2 / 3)),
    "0 or 1 as Gaussian": mistaken("bernoulli", "gaussian", 200, _KIND),
    "counts as Gaussian": mistaken("negative_binomial", "gaussian", 200, _KIND),
    "ratings as Gaussian": mistaken("ordinal", "gaussian", 200, _KIND),
    "log-normal as Gaussian": Scenario(
        Linear(), 200, lambda rng, t: np.exp((linear(t) + _normal(rng, t)) / 2), check=_KIND
    ),
    "a prior 6 of its sds off": noisy(
        200, _normal, "prior", Linear(priors={"coef[x]": numpyro.distributions.Normal(0, 0.1)})
    ),
    "a repeated input": Scenario(Linear(), 200, _repeated_input, USUAL + " + `twice x`", "prior"),
    "separation": Scenario(
        Linear(likelihood="bernoulli"), 200, _separated, USUAL + " + rare", "prior"
    ),
}


def _slight(rng, table):
    shifts = _square(0.05)(rng, table) + _product(0.05)(rng, table)
    return shifts + by_site(rng, table, 0.05)


# Each is beyond all doubt on a million rows, and changes no conclusion.
TRIVIAL = {
    "gaussian": noisy(
        1_000_000,
        lambda rng, t: (
            _slight(rng, t)
            + (rng.standard_t(30, len(t)) + autoregressive(rng, len(t), 0.1)) * np.exp(t.x / 30)
        ),
        "",
    ),
    "poisson": scenario("poisson", 1_000_000, lambda r, t: (_slight(r, t) + _normal(r, t) / 4) / 2),
    "bernoulli": scenario("bernoulli", 1_000_000, _slight),
}
