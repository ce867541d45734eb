import os
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

from priorly.data import fingerprint, prepare, summarize, write_csv
from priorly.data.fingerprints import join_fingerprints
from priorly.models import InputError

FORMULAS = ["y ~ x + far", "y ~ a * x + center(far) + poly(z, 2) + bs(w, df=4)"]
OPTIONS = {"missing": "drop", "weights": "w"}
PLACES_OF_ROW_111 = {"csv": "row 111 ", "parquet": "row 111 ", "folder": "100.csv.*row 11 "}


@pytest.fixture
def awkward(table):
    """A column far from zero, a level in the last row only, and a run of incomplete rows."""
    table["far"] = 1e9 + np.random.default_rng(1).normal(size=len(table))
    table.loc[117:, "a"] = "late"
    table.loc[20:70, "x"] = np.nan
    return table


def least_squares(summary):
    """The slopes, their standard errors over sigma, and the residual norm."""
    R = summary.factor[1:, 1:]
    inverse = np.linalg.inv(R[:-1, :-1])
    return np.r_[inverse @ R[:-1, -1], np.linalg.norm(inverse, axis=1), abs(R[-1, -1])]


def assert_same(found, expected, sample=True):
    assert found.encoding.columns == expected.encoding.columns
    assert (found.fingerprint, found.dropped) == (expected.fingerprint, expected.dropped)
    np.testing.assert_allclose(least_squares(found.summary), least_squares(expected.summary), 1e-10)
    np.testing.assert_allclose(found.summary.means, expected.summary.means, 1e-10, 1e-12)
    if sample:
        np.testing.assert_equal(found.sample.y, expected.sample.y)
        np.testing.assert_allclose(found.sample.X, expected.sample.X, atol=1e-12)


def save(table, folder, form):
    if form == "folder":
        for start in (0, 50, 100):
            write_csv(table[start : start + 50], folder / f"part-{start}.csv")
        return folder
    path = folder / f"data.{form}"
    if form == "csv":
        write_csv(table, path)
    else:
        table.to_parquet(path, row_group_size=45)
    return path


def test_a_small_table_gives_least_squares_and_all_its_rows(awkward):
    found = summarize(awkward, "y ~ x + far", **OPTIONS)
    _, rows = prepare(awkward, "y ~ x + far", kind="linear", **OPTIONS)
    root = np.sqrt(rows.weights)
    design = np.column_stack([np.ones_like(root), rows.X - [0, 1e9]]) * root[:, None]
    slopes = np.linalg.lstsq(design, rows.y * root)[0][1:]
    np.testing.assert_allclose(least_squares(found.summary)[:2], slopes, 1e-10)
    np.testing.assert_equal(vars(found.sample), vars(rows))
    assert found.fingerprint == fingerprint(rows.y)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("form", ["csv", "parquet", "folder", "dask"])
def test_chunks_give_the_summary_of_the_whole(awkward, tmp_path, small_chunks, form, formula):
    source = dd.from_pandas(awkward, 5) if form == "dask" else save(awkward, tmp_path, form)
    found, expected = (summarize(data, formula, **OPTIONS) for data in (source, awkward))
    assert_same(found, expected)
    assert len(found.sample.y) == 30
    x = found.encoding.inputs["x"]
    assert [x.low, x.high, x.typical] == pytest.approx(
        awkward.x.agg(["min", "max", "mean"]).tolist()
    )


def test_values_beside_a_file_or_a_dask_array_stay_with_their_rows(table, tmp_path, small_chunks):
    X, y, w = table[["x", "z"]].to_numpy(), table.y.to_numpy(), table.w.to_numpy()
    expected = summarize(X, y, weights=w)
    lazy = da.from_array(X, (25, 1))
    assert_same(summarize(lazy, da.from_array(y[:, None], 40), weights=w), expected)
    assert_same(summarize(lazy[lazy[:, 0] > 0], y, weights=da.from_array(w)), expected)
    path = save(pd.DataFrame(X).add_prefix("x"), tmp_path, "csv")
    assert_same(summarize(path, y, weights=w), expected)
    for source in (lazy, path):
        with pytest.raises(InputError, match="y has 121 values"):
            summarize(source, np.append(y, 0))
        with pytest.raises(InputError, match="y has 119 values"):
            summarize(source, y[1:])


@pytest.mark.parametrize(("formula", "passes"), [("y ~ log(x) * z", 1), ("y ~ a", 2)])
def test_a_second_pass_is_made_only_for_levels_or_state(
    table, tmp_path, small_chunks, formula, passes
):
    reports = []
    summarize(
        save(table, tmp_path, "csv"), formula, progress=lambda *report: reports.append(report)
    )
    by_pass = pd.DataFrame(reports).groupby(0)[1]
    assert by_pass.last().tolist() == [1] * passes
    assert by_pass.is_monotonic_increasing.all()


@pytest.mark.parametrize(("form", "place"), [*PLACES_OF_ROW_111.items(), ("dask", "row 111 ")])
def test_errors_name_the_true_row(table, tmp_path, small_chunks, form, place):
    table.loc[110, "z"] = np.inf
    source = dd.from_pandas(table, 5) if form == "dask" else save(table, tmp_path, form)
    with pytest.raises(InputError, match=place):
        summarize(source, "y ~ x + z")


def test_a_column_that_starts_empty_is_still_a_category(table, tmp_path, small_chunks):
    table.loc[:60, "a"] = np.nan
    found = summarize(save(table, tmp_path, "csv"), "y ~ a", **OPTIONS)
    assert_same(found, summarize(table, "y ~ a", **OPTIONS))


def test_the_sample_is_in_order_and_the_same_for_any_model():
    table = pd.DataFrame({"y": np.arange(20_000.0), "x": 1.0})
    sample = summarize(table, "y ~ x").sample.y
    assert len(sample) == 5000
    assert (np.diff(sample) > 0).all()
    assert np.histogram(sample, 4)[0] == pytest.approx(1250, abs=100)
    np.testing.assert_equal(summarize(table, "y ~ 1").sample.y, sample)
    assert not np.array_equal(summarize(table, "y ~ 1", seed=1).sample.y, sample)


def test_merging_equals_summarising_all_rows(awkward):
    formula = "y ~ b * x + far"
    first = summarize(awkward[:90], formula, **OPTIONS)
    rest = summarize(awkward[90:], None, missing="drop", encoding=first.encoding)
    assert_same(first.merge(rest), summarize(awkward, formula, **OPTIONS))
    with pytest.raises(InputError, match="not seen"):
        summarize(awkward[90:].assign(b="new"), None, encoding=first.encoding)


def test_a_merged_sample_is_uniform_over_both_parts():
    y = np.arange(40_000.0)
    first = summarize(y[:30_000], y[:30_000])
    sample = first.merge(summarize(y[30_000:], y[30_000:], encoding=first.encoding)).sample.y
    assert (np.diff(sample) > 0).all()
    assert np.histogram(sample, 4)[0] == pytest.approx(1250, abs=100)


@given(st.lists(st.floats(allow_nan=False), min_size=2, unique=True), st.integers(0, 9))
def test_fingerprints_join_and_tell_responses_apart(y, cut):
    assert join_fingerprints(fingerprint(y[:cut]), fingerprint(y[cut:])) == fingerprint(y)
    assert fingerprint(y) not in (fingerprint(y[::-1]), fingerprint([*y, 0]))


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as local:
        yield local


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "parquet", "folder"])
def test_a_cluster_reads_and_summarises_a_path(awkward, tmp_path, cluster, form):
    path, address = save(awkward, tmp_path, form), cluster.scheduler_address
    found = summarize(path, FORMULAS[1], scheduler=address, **OPTIONS)
    assert_same(found, summarize(awkward, FORMULAS[1], **OPTIONS))


@pytest.mark.slow
@pytest.mark.parametrize(("form", "place"), PLACES_OF_ROW_111.items())
def test_a_cluster_names_the_true_row(table, tmp_path, cluster, form, place):
    # One fault only: of several, whichever worker is first reports its own.
    table.loc[110, "z"] = np.nan
    with pytest.raises(InputError, match=place):
        summarize(save(table, tmp_path, form), "y ~ z", scheduler=cluster.scheduler_address)


@pytest.mark.slow
def test_rows_stay_paired_after_a_shuffle_on_a_cluster(table, cluster):
    with Client(cluster):
        lazy = dd.from_pandas(table.assign(y=3 * table.x), 5).shuffle("z")
        kept = lazy.persist()
        for X, y in [(lazy[["x"]], lazy.y), (kept[["x"]], kept.y.compute().to_numpy())]:
            sample = summarize(X, y).sample
            np.testing.assert_allclose(sample.y, 3 * sample.X[:, 0])
        with pytest.raises(InputError, match="Dask shuffle"):
            summarize(lazy[["x"]], table.y.to_numpy())


@pytest.mark.slow
def test_a_worker_killed_mid_run_changes_nothing(awkward, tmp_path, cluster):
    def die_on_second_visit(part, folder):
        # The first visit only counts the rows; the second is part of the summary.
        visit = len(list(Path(folder).iterdir()))
        Path(folder, str(visit)).touch()
        if visit == 1:
            os._exit(1)
        return part

    parts = [dask.delayed(awkward[start : start + 15]) for start in range(0, 120, 15)]
    parts[5] = dask.delayed(die_on_second_visit)(parts[5], str(tmp_path))
    with Client(cluster):
        found = summarize(
            dd.from_delayed(parts, awkward[:0], verify_meta=False), FORMULAS[0], **OPTIONS
        )
    assert (tmp_path / "2").exists()
    assert_same(found, summarize(awkward, FORMULAS[0], **OPTIONS))
