"""Every table here has y = 3x and w = 1 + x², so a mispaired row shows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import priorly
from priorly import InputError, Linear
from priorly.data import prepare, summarize


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    return pd.DataFrame({"k": random.integers(0, 50, 600), "x": x, "y": 3 * x, "w": 1 + x**2})


def in_memory(*arguments, **options):
    return prepare(*arguments, kind="gp", **options)[1]


def streamed(*arguments, **options):
    return summarize(*arguments, **options).sample


def assert_paired(rows, count=600):
    assert len(rows.y) == count
    np.testing.assert_allclose(rows.y, 3 * rows.X[:, 0])
    if rows.weights is not None:
        np.testing.assert_allclose(rows.weights, 1 + rows.X[:, 0] ** 2)


def shuffled(table, how):
    lazy = dd.from_pandas(table, 4)
    if how == "merge":
        return lazy.merge(dd.from_pandas(pd.DataFrame({"k": range(50), "z": 0.0}), 3), on="k")
    return getattr(lazy, how)("k")


@pytest.mark.parametrize("read", [in_memory, streamed])
@pytest.mark.parametrize("how", ["merge", "shuffle", "set_index", "sort_values"])
def test_dask_rows_stay_paired_after_a_shuffle(table, how, read):
    lazy = shuffled(table, how)
    assert_paired(read(lazy[["x"]], lazy["y"], weights=1 + lazy["x"] ** 2))


def test_lazy_polars_queries_are_paired_only_if_their_order_repeats(table):
    lazy = pl.from_pandas(table).lazy()
    assert_paired(in_memory(lazy.select("x"), lazy.select("y")))
    for query in (lazy.join(lazy.select("x"), on="x"), lazy.group_by("x").max(), lazy.unique()):
        assert_paired(in_memory(query, "y ~ x"))
        with pytest.raises(InputError, match="collect"):
            in_memory(query.select("x"), query.select("y"))


def test_new_dask_rows_are_computed_once(table):
    encoding, _ = prepare(table, "y ~ x", kind="linear", weights="w")
    assert_paired(encoding.scored_rows(shuffled(table, "merge")))
    assert "another order" in encoding.new_rows(shuffled(table, "merge")).notes[0]


@pytest.mark.parametrize("read", [in_memory, streamed])
def test_parts_of_different_shuffles_are_refused_until_persisted(table, read):
    def parts(lazy):
        yield lazy[["x"]], lazy["y"].compute().to_numpy()
        yield lazy[["x"]].to_dask_array(), lazy["y"].to_dask_array()
        yield lazy[["x"]].compute(), lazy["y"]

    for X, y in parts(shuffled(table, "shuffle")):
        with pytest.raises(InputError, match="Dask shuffle"):
            read(X, y)
    for X, y in parts(shuffled(table, "shuffle").persist()):
        assert_paired(read(X, y))


@pytest.mark.parametrize("read", [in_memory, streamed])
def test_labels_in_another_order_are_refused(table, read):
    X, y, other = table[["x"]], table.y, table.sort_values("x")
    lazy = dd.from_pandas(X, 4)
    for arguments, options in [
        ((X, other.y), {}),
        ((X, other[["y"]]), {}),
        ((other[["x"]], y), {}),
        (({"x": table.x}, other.y), {}),
        ((table, "y ~ x"), {"weights": other.w}),
        ((X.to_numpy(), y), {"weights": other.w}),
        ((X.drop([1]), y.drop([9])), {}),
        ((lazy, other.y), {}),
        ((lazy, dd.from_pandas(other.y, 3, sort=False)), {}),
    ]:
        with pytest.raises(InputError, match="index"):
            read(*arguments, **options)


@pytest.mark.parametrize("read", [in_memory, streamed])
def test_labels_that_agree_or_say_nothing_are_accepted(table, read, tmp_path):
    other = table.sort_values("x")
    other[["x"]].to_csv(tmp_path / "x.csv", index=False)
    for X in (other[["x"]], other[["x"]].to_numpy(), tmp_path / "x.csv"):
        assert_paired(read(X, other.y, weights=other.w))
    # A scaler's output is numbered afresh, while y keeps the labels of the split.
    assert_paired(read(other[["x"]][:400].reset_index(drop=True), other.y[:400]), 400)
    repeated = table.set_index("k")
    assert_paired(read(repeated[["x"]], repeated.y))
    assert_paired(read(dd.from_pandas(table[["x"]], 4), dd.from_pandas(table.y, 3)))


def test_every_call_checks_labels(table):
    table = table[:40].assign(y=table.y + np.resize([0.1, -0.1], 600))
    other = table.sort_values("x")
    fit = priorly.fit(Linear("flat"), table, "y ~ x", sampler="exact")
    for call in [
        lambda: fit.predict(table, weights=other.w),
        lambda: fit.draws(table, "observation", weights=other.w),
        lambda: fit.log_predictive(table, other.y),
        lambda: fit.update(table, other.y),
        lambda: priorly.cross_validate(Linear(), table[["x"]], other.y),
        lambda: priorly.cross_validate(Linear(), table, "y ~ x", groups=other.k),
        lambda: priorly.cross_validate(Linear(), table, "y ~ x", time=other.x),
        lambda: priorly.cross_validate(Linear(), table, "y ~ x", weights=other.w),
    ]:
        with pytest.raises(InputError, match="index"):
            call()
