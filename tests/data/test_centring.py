import numpy as np
import pandas as pd
import pytest

from priorly.data import prepare

FREE_OF_ORIGIN = [
    "x + z + a + b",
    "a * x",
    "x * z",
    "a + a:x",
    "a / x",
    "a * b",
    "a:b",
    "a * b * x",
    "a * x * z",
    "0 + a + x",
    "0 + b * x + a",
    "0 + a:b + x",
    "x + I(x**2) + I(x**3)",
    "a * (x + I(x * x)) + z",
    "z * (x + I(x**2))",
    "poly(x, 2) * a",
    "bs(x, df=4) * b",
]
TIED_TO_ORIGIN = ["a:x", "x + x:z", "0 + x * z", "0 + a:x", "I(x**2) + a", "z + z:log(x)"]


def basis_columns(table, right):
    encoding, rows = prepare(table, f"y ~ {right}", kind="linear", weights="w")
    basis = encoding.prior_basis(np.average(rows.X, 0, rows.weights))
    assert len(basis.terms) == basis.matrix.shape[1]
    assert encoding.intercept or not basis.matrix[0].any()
    return encoding, rows.X, basis.matrix[0] + rows.X @ basis.matrix[1:]


def prior_covariance(table, right):
    """Of the regression function, under independent priors on the standardised basis."""
    encoding, _, Z = basis_columns(table, right)
    Z = Z - np.average(Z, 0, table.w) * encoding.intercept
    Z = Z / np.sqrt(np.average(Z**2, 0, table.w))
    return Z @ Z.T


def reordered(table):
    orders = {"a": ["r", "p", "q"], "b": ["v", "u"]}
    return table.assign(**{name: pd.Categorical(table[name], orders[name]) for name in orders})


@pytest.mark.parametrize("right", FREE_OF_ORIGIN + TIED_TO_ORIGIN)
def test_the_basis_spans_the_model(table, right):
    encoding, X, Z = basis_columns(table, right)
    ones = np.ones((len(X), int(encoding.intercept)))
    ranks = [np.linalg.matrix_rank(np.hstack([ones, *parts])) for parts in ([X], [Z], [X, Z])]
    assert ranks == [X.shape[1] + encoding.intercept] * 3


@pytest.mark.parametrize("right", FREE_OF_ORIGIN + TIED_TO_ORIGIN)
def test_the_prior_ignores_units_origin_and_level_order(table, right):
    shift = 20 * (right in FREE_OF_ORIGIN)
    changed = reordered(table).assign(x=3 * table.x + shift, z=table.z / 7 - shift)
    expected = prior_covariance(table, right)
    np.testing.assert_allclose(prior_covariance(changed, right), expected, atol=1e-7)


def test_an_interaction_is_a_product_of_centred_factors(table):
    encoding, X, Z = basis_columns(table, "a * x")
    assert encoding.prior_basis(X.mean(0)).terms == ("a",) * 3 + ("x",) + ("a:x",) * 3
    is_p, x = (column - np.average(column, 0, table.w) for column in (table.a == "p", table.x))
    np.testing.assert_allclose(Z[:, 4], is_p * x, atol=1e-12)


@pytest.mark.parametrize("right", ["x + z", "log(x) + z"])
def test_numeric_columns_are_their_own_basis(table, right):
    encoding, rows = prepare(table, f"y ~ {right}", kind="linear")
    np.testing.assert_equal(
        encoding.prior_basis(rows.X.mean(0)).matrix @ np.eye(2), np.eye(3, 2, -1)
    )


def test_a_category_with_one_level_adds_nothing(table):
    one = table.assign(a="p")
    np.testing.assert_allclose(prior_covariance(one, "a * x * b"), prior_covariance(one, "x * b"))
