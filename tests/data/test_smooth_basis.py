import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorly import InputError
from priorly.data import prepare


def basis_of(x, formula="y ~ s(x, k=9)", **columns):
    encoding, rows = prepare(pd.DataFrame({"y": 0.0, "x": x, **columns}), formula, kind="linear")
    return encoding, rows.X[:, len(encoding.columns) :]


@pytest.fixture
def skewed():
    return np.random.default_rng(0).lognormal(size=60)


def test_the_weights_sum_of_squares_is_the_curves_roughness(skewed):
    encoding, _ = basis_of(skewed)
    grid = np.linspace(skewed.min(), skewed.max(), 20_001)
    bends = np.diff(encoding.matrix(grid)[:, 1:], 2, axis=0)
    roughness = bends.T @ bends
    np.testing.assert_allclose(roughness / roughness[0, 0], np.eye(7), atol=1e-4)


def test_the_curved_part_is_centred_and_has_unit_size(skewed):
    _, basis = basis_of(skewed)
    np.testing.assert_allclose([np.ones(60), skewed] @ basis, 0, atol=1e-9)
    assert (basis**2).sum(axis=1).mean() == pytest.approx(1)


def test_it_continues_along_its_tangent_whatever_the_other_rows(skewed):
    encoding, basis = basis_of(skewed)
    for end, step in ((skewed.min(), -1), (skewed.max(), 1)):
        x = end + step * np.array([-1e-5, 0, 3, 500])
        slopes = np.diff(encoding.matrix(x), axis=0) / np.diff(x)[:, None]
        np.testing.assert_allclose(slopes, slopes[[0, 0, 0]], rtol=1e-5, atol=1e-7)
    np.testing.assert_array_equal(encoding.matrix(np.append(skewed[:3], 99))[:3, 1:], basis[:3])


@given(st.floats(-6, 9), st.floats(-1e4, 1e4))
def test_units_and_origins_change_nothing(exponent, shift):
    x = np.random.default_rng(1).normal(size=40)
    np.testing.assert_allclose(basis_of((x + shift) * 10**exponent)[1], basis_of(x)[1], atol=1e-6)


def test_each_level_has_its_own_line_and_curve(skewed):
    g = np.resize(["a", "b"], 60)
    encoding, basis = basis_of(skewed, "y ~ s(x, by=g, k=5)", g=g)
    assert encoding.columns == ("g[T.b]", "x:g[a]", "x:g[b]")
    assert [each.name for each in encoding.blocks] == [f"s(x, by=g, k=5)[{x}]" for x in "ab"]
    assert [each.linear for each in encoding.blocks] == [(0, 1, 2), ()]
    shared = basis_of(skewed, "y ~ s(x, k=5)")[1]
    np.testing.assert_array_equal(basis, np.hstack([shared * (g == x)[:, None] for x in "ab"]))


def test_three_distinct_values_are_enough_and_two_are_not():
    assert np.linalg.matrix_rank(basis_of([0.3, 0.1 + 0.2, 2, 7, 7], "y ~ s(x)")[1], 1e-8) == 1
    with pytest.raises(InputError, match="3 distinct values"):
        basis_of([1, 2, 2, 1])


def test_the_dot_leaves_out_an_offset_and_new_rows_need_it(skewed):
    encoding, offset = basis_of(skewed, "y ~ . + offset(log(t))", t=2 * skewed)
    assert encoding.columns == ("x",)
    np.testing.assert_allclose(offset.ravel(), np.log(2 * skewed))
    with pytest.raises(InputError, match="no column 't'"):
        encoding.matrix(pd.DataFrame({"x": [1]}))
