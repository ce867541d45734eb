"""Each published fit without groups, by its log likelihood at the published estimates."""

import math

import jax
import numpy as np
import pytest
import reference

from priorly import likelihoods as lk
from priorly.models import numerics


def published(name):
    [fit] = (each for each in reference.answers("mixed/answers")["fits"] if each["id"] == name)
    table = reference.table(f"mixed/{fit['table']}").assign(Intercept=1.0)

    def column(part):
        source, _, level = part.rstrip("]").partition("[")
        return (table[source].astype(str) == level if level else table[source]).to_numpy(float)

    fixed = fit["published"].get("fixed", {}).items()
    eta = sum((b or 0) * math.prod(map(column, term.split(":"))) for term, b in fixed)
    return table, eta, fit["published"], fit["check"]


@numerics()
def each_row(likelihood, eta, y, **values):
    density = jax.jit(likelihood.log_density)
    return np.asarray(density(eta, np.asarray(y, float), np.ones(len(y)), values))


def test_poisson():
    table, eta, stated, _ = published("epil_glm")
    aic = 2 * len(stated["fixed"]) - 2 * each_row(lk.Poisson(), eta, table["y"]).sum()
    assert aic == pytest.approx(stated["aic"], abs=0.05)


def test_negative_binomial():
    table, eta, stated, _ = published("quine_full")
    found = each_row(lk.NegativeBinomial(), eta, table["Days"], shape=stated["shape"])
    assert -2 * found.sum() == pytest.approx(stated["minus2loglik"], abs=1e-3)


def test_gamma():
    table, eta, stated, _ = published("quine_gamma")
    y = table["Days"].to_numpy() + 0.1
    saturated, fitted = (each_row(lk.Gamma(), at, y, shape=1.0).sum() for at in (np.log(y), eta))
    assert 2 * (saturated - fitted) == pytest.approx(stated["unscaled_deviance"], abs=0.005)
    clotting, _, shape, at = published("clotting")
    means = 1 / (at["intercept"] + at["slope"] * np.log(clotting["u"].to_numpy()))
    for own, response, best in ((eta, y, stated), (np.log(means), clotting["lot1"], shape)):
        near = best["shape"] * np.array([[0.999], [1], [1.001]])
        assert each_row(lk.Gamma(), own, response, shape=near).sum(axis=1).argmax() == 1


def test_beta():
    for name, y in (("gasoline_yield", "`yield`"), ("food", "food / income")):
        table, eta, stated, check = published(name)
        found = each_row(lk.Beta(), eta, table.eval(y), precision=stated["precision"]).sum()
        assert found == pytest.approx(stated["loglik"], abs=0.05)
        assert found == pytest.approx(check["loglik"], abs=1e-4)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_ordinal_with_counts(link):
    table, eta, stated, _ = published(f"housing_{link}")
    levels = ("Low", "Medium", "High")
    y, cutpoints = table["Sat"].map(levels.index), np.array(stated["cutpoints"])
    found = each_row(lk.Ordinal(levels=levels, link=link), eta, y, cutpoints=cutpoints)
    assert -2 * found @ table["Freq"] == pytest.approx(stated["minus2loglik"], abs=1e-3)


def test_ordinal():
    table, eta, stated, _ = published("wine")
    likelihood, cutpoints = lk.Ordinal(levels=tuple("12345")), np.array(stated["cutpoints"])
    found = each_row(likelihood, eta, table["rating"] - 1, cutpoints=cutpoints)
    assert found.sum() == pytest.approx(stated["loglik"], abs=0.005)
