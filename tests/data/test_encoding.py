import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import priorly
from priorly.data import Encoding, Input, prepare, read_table, summarize
from priorly.models import InputError

X = np.array([[1.0, 2], [3, 5], [8, 2]])
Y = np.array([1.0, 0, 1])


def linear(*arguments, **options):
    return prepare(*arguments, kind="linear", **options)


@pytest.mark.parametrize(
    "inputs", [X, X.tolist(), X.astype(int), X.astype(object), pd.DataFrame(X)]
)
@pytest.mark.parametrize("y", [Y, Y[:, None], Y.tolist(), pd.Series(Y, [7, 8, 9]), pl.Series(Y)])
def test_arrays_in_any_form(inputs, y):
    encoding, rows = linear(inputs, y)
    assert encoding.columns == ("x0", "x1")
    assert encoding.inputs["x0"] == Input("number", (), 1, 8, 4)
    np.testing.assert_array_equal(rows.X, X, strict=True)
    np.testing.assert_array_equal(rows.y, Y, strict=True)
    np.testing.assert_equal(encoding.matrix({"x1": [5], "x0": [3]}), [[3, 5]])
    np.testing.assert_equal(encoding.matrix(inputs), X)


def test_ranges_of_a_tall_array():
    tall = np.random.default_rng(0).normal(size=(5003, 3))
    found = linear(tall, tall[:, 0])[0].inputs["x2"]
    expected = tall[:, 2].min(), tall[:, 2].max(), tall[:, 2].mean()
    assert (found.low, found.high, found.typical) == pytest.approx(expected)


def test_results_share_no_memory_with_the_callers_arrays():
    weights = np.ones(3)
    encoding, rows = linear(X, Y, weights=weights)
    more = encoding.rows(X, Y, weights=weights)
    for ours in [rows.X, rows.y, rows.weights, encoding.matrix(X), more.X, more.weights]:
        assert not any(np.shares_memory(ours, theirs) for theirs in (X, Y, weights))


def test_one_column_and_none(table):
    assert linear(X[:, 0], Y)[1].X.shape == (3, 1)
    encoding, rows = linear(table, "y ~ 1")
    assert rows.X.shape == (120, 0)
    assert encoding.matrix(table[:4]).shape == (4, 0)


@pytest.mark.parametrize(
    ("inputs", "y", "options", "message"),
    [
        (
            np.where(X == 5, np.nan, X),
            Y,
            {},
            r"'x1' is missing.*row 2 \(index 1\).*missing=\"drop\"",
        ),
        (np.ma.masked_equal(X, 5), Y, {}, "'x1' is missing"),
        (np.where(X == 8, -np.inf, X), Y, {"missing": "drop"}, "'x0' is -inf in row 3"),
        (X * 1e150, Y, {}, "'x0' is 3e\\+150 in row 2"),
        (X, [1, np.inf, 0], {}, "'y' is inf in row 2"),
        (X, [1, None, 0], {}, "'y' is missing"),
        (X, Y[:2], {}, "y has 2 values but the data has 3 rows"),
        (X, 1.0, {}, "y has 1 values but the data has 3 rows"),
        (X, X, {}, r"y has shape \(3, 2\)"),
        (X, None, {}, "response is missing"),
        (X * 1j, Y, {}, "complex"),
        (X, Y * 1j, {}, "complex"),
        (X[:0], Y[:0], {}, "no rows"),
        (X * np.nan, Y, {"missing": "drop"}, "No rows are left.*'x0'"),
        (X[None], Y, {}, "has shape"),
        ([[1, 2], [3]], Y, {}, "differ in length"),
        (X, Y, {"weights": [1, 0, 1]}, "'weights' is 0 in row 2.*positive"),
        (X, Y, {"exposure": [1, 1]}, "exposure has 2 values"),
        (X, Y, {"missing": "skip"}, "missing must be"),
        (X, [1, 2, 1], {"response": "binary"}, "is 2 in row 2.*0 or 1"),
        (X, ["a", "b", "c"], {"response": "binary"}, "two levels, but has 3"),
        (pd.DataFrame({"x": Y, "t": Y}), pd.Series(Y, name="t"), {}, "also a column of X"),
    ],
)
def test_bad_arrays_are_refused_by_column_and_row(inputs, y, options, message):
    with pytest.raises(InputError, match=message):
        linear(inputs, y, **options)


def test_dropping_looks_at_used_columns_only_and_forgets_their_levels(table):
    table.loc[3, ["x", "a"]] = np.nan, "only here"
    table.loc[5, "a"] = "n/a"
    table.loc[7, "z"] = np.nan
    encoding, rows = linear(table, "y ~ x + a", missing="drop", weights=table.w.to_numpy())
    assert rows.dropped == 2
    assert encoding.inputs["a"].levels == ("p", "q", "r")
    np.testing.assert_equal(rows.weights, table.w.drop([3, 5]).to_numpy())
    with pytest.raises(InputError, match="row 4 .* never drops a row"):
        encoding.matrix(table)


def test_new_rows_are_encoded_by_name_under_the_training_state(table):
    encoding, rows = linear(table, "y ~ poly(x, 2) * a + scale(z) + bs(w, df=4)")
    new = table.loc[[9, 2], ["w", "a", "z", "x"]]
    np.testing.assert_allclose(encoding.matrix(new), rows.X[[9, 2]], atol=1e-15)
    assert encoding.matrix(new[:0]).shape == (0, rows.X.shape[1])
    with pytest.raises(InputError, match="'a' is 's' in row 1 .* not seen.*'p', 'q', 'r'"):
        encoding.matrix(new.assign(a="s"))
    with pytest.raises(InputError, match="no column 'z'"):
        encoding.matrix(new.drop(columns="z"))
    with pytest.raises(InputError, match="has 2 column.* 4 input"):
        encoding.matrix(X)


def test_order_of_levels():
    def levels(cells, term="g"):
        return linear({"y": Y, "g": cells}, f"y ~ {term}")[0].inputs["g"].levels

    assert levels([10, 2, 2.5], "C(g)") == ("2", "2.5", "10")
    assert levels([True, False, True]) == ("False", "True")
    assert levels(["None", "a\xa0b", " a b"]) == ("None", "a b")
    assert levels(pd.Categorical(["NA", "EU", "EU"], ["NA", "unused", "EU"])) == ("NA", "EU")


def test_a_level_matches_however_a_reader_typed_it(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("y,zip,flag\n1,01,TRUE\n2,02,false\n3,02,true\n")
    encoding, rows = linear(path, "y ~ C(zip) + flag")
    assert encoding.columns == ("C(zip)[T.02]", "flag[T.True]")
    np.testing.assert_equal(encoding.matrix(read_table(path)), rows.X)
    np.testing.assert_equal(encoding.matrix({"zip": 2.0, "flag": False}), [[1, 0]])


def test_dates_in_any_form_and_never_as_bare_numbers():
    dates = pd.Series(pd.to_datetime(["1970-01-02 12:00", "1600-01-01 00:00", "2024-01-01 00:00"]))
    encoding, rows = linear({"y": Y, "t": dates}, "y ~ t")
    assert rows.X[:, 0].tolist() == [1.5, -135140, 19723]
    assert encoding.inputs["t"].low == dates[1]
    for same in [dates.astype(str), dates.astype(object), dates.dt.tz_localize("UTC")]:
        np.testing.assert_equal(encoding.matrix({"t": same}), rows.X)
    assert encoding.matrix({"t": ["1970-01-02T06:00:00+06:00"]}) == 1
    with pytest.raises(InputError, match="should hold dates"):
        encoding.matrix({"t": [2024]})


@pytest.mark.parametrize("y", [Y, Y == 1, ["yes", "no", "yes"], ["TRUE", "FALSE", "TRUE"]])
def test_binary_responses(y):
    frame = pd.DataFrame({"x": X[:, 0], "y": y})
    for encoding, rows in [
        linear(frame, "y ~ x", response="binary"),
        linear(X[:, 0], y, response="binary"),
    ]:
        np.testing.assert_equal(rows.y, Y)
        np.testing.assert_equal(encoding.scored_rows(frame[:1].to_numpy()[:, :1], y[:1]).y, [1])


@pytest.mark.parametrize(
    ("y", "event"),
    [
        (pd.Categorical(["case", "control", "case"], ["control", "case"]), "case"),
        (pd.Categorical(["b", "a", "b"], ["a", "unused", "b"]), "b"),
        (pl.Series(["case", "control", "case"], dtype=pl.Enum(["control", "case"])), "case"),
        (pd.Categorical([1, 0, 1], [1, 0]), "1"),
        (["Yes", "no", "Yes"], "Yes"),
        (Y, "1"),
    ],
)
def test_the_event_is_the_second_level_as_declared_and_is_named(y, event):
    frame = pd.DataFrame({"x": X[:, 0], "y": y.to_pandas() if isinstance(y, pl.Series) else y})
    for encoding, rows in [
        linear(frame, "y ~ x", response="binary"),
        linear(X, y, response="binary"),
    ]:
        np.testing.assert_equal(rows.y, Y)
        assert encoding.event == event
        assert re.match(f"The event is y = '?{event}'?, against", *encoding.notes)


def test_a_declared_outcome_need_not_occur():
    y = pd.Categorical(["died"] * 3, ["lived", "died"])
    assert linear(X, y, response="binary")[1].y.tolist() == [1, 1, 1]


def test_responses_from_the_table_go_through_the_transform(table):
    table["x"] *= 100
    encoding, rows = linear(table, "log(x) ~ z")
    for y in (None, table.x, table.x.to_numpy(), np.log(table.x)):
        np.testing.assert_equal(encoding.scored_rows(table, y).y, rows.y)
    np.testing.assert_equal(encoding.scored_rows(table, "w").y, np.log(table.w).to_numpy())
    np.testing.assert_equal(encoding.scored_rows(table[["z"]], rows.y).y, rows.y)
    with pytest.raises(InputError, match="looks like 'x' itself"):
        encoding.scored_rows(table[["z"]], table.x)


@pytest.mark.parametrize(
    ("right", "order"),
    [("w:z + x", "wzx"), ("z %in% x + w", "zxw"), ("I(z / w):x + w", "zwx"), ("z:w + .", "zwx")],
)
def test_an_array_has_the_inputs_as_the_formula_first_names_them(table, right, order):
    encoding, rows = linear(table[["y", "x", "z", "w"]], f"y ~ {right}")
    state = encoding.to_dict()
    old = {key: state[key] for key in state.keys() - {"version", "input_order", "audit"}}
    old["inputs"] = dict(sorted(old["inputs"].items()))
    for each in (encoding, Encoding.from_dict(state), Encoding.from_dict(old)):
        np.testing.assert_equal(each.matrix(table[list(order)].to_numpy()), rows.X)


def test_a_series_is_one_row_unless_it_is_the_only_input(table):
    table["t"] = pd.date_range("2020", periods=len(table))
    for formula in ("y ~ x", "y ~ x * a + t"):
        encoding, rows = linear(table, formula)
        found = encoding.new_rows(table.iloc[7])
        np.testing.assert_equal(found.X, rows.X[7:8])
        assert found.index.tolist() == [7]
        np.testing.assert_equal(encoding.scored_rows(table.iloc[7]).y, rows.y[7:8])
    assert linear(table, "y ~ x")[0].matrix(table.x).shape == (120, 1)
    with pytest.raises(InputError, match="no column 'x'"):
        encoding.matrix(table.iloc[7].drop("x"))


def test_weights_by_name_are_no_input_and_are_remembered(table):
    encoding, rows = linear(table, "y ~ .", weights="w")
    w = table.w.to_numpy()
    assert "w" not in encoding.inputs
    np.testing.assert_equal(rows.weights, w)
    np.testing.assert_equal(encoding.rows(table).weights, w)
    np.testing.assert_equal(encoding.matrix(table.drop(columns="w")), rows.X)
    np.testing.assert_equal(encoding.new_rows(table).weights, w)
    np.testing.assert_equal(encoding.new_rows(table, weights="x").weights, table.x.to_numpy())
    np.testing.assert_equal(encoding.new_rows(table[:2], exposure=3).exposure, [3, 3])
    assert encoding.new_rows(table).exposure is None


@pytest.mark.parametrize(
    ("role", "needed"), [("weights", ["observation"]), ("exposure", ["observation", "mean"])]
)
def test_a_column_with_a_role_is_required_wherever_it_changes_the_answer(table, role, needed):
    new = table.rename(columns={"w": "W"})
    for column in ("w", table.w):
        encoding, _ = linear(table, "y ~ x", **{role: column})
        for of in {"observation", "mean", "latent"}.difference(needed):
            assert getattr(encoding.new_rows(new, of), role) is None
        for of in needed:
            with pytest.raises(InputError, match=f"no column 'w'.*{role}.*'W'"):
                encoding.new_rows(new, of)
            assert getattr(encoding.new_rows(new, of, **{role: 2}), role)[0] == 2
        with pytest.raises(InputError, match="no column 'w'"):
            encoding.scored_rows(new)


def test_a_fit_asks_for_its_weights_only_to_predict_an_observation(table):
    fit = priorly.fit(priorly.Linear(), table, "y ~ x", weights="w", sampler="exact")
    new = table[["x"]][:3]
    for call in (fit.predict, lambda new: fit.draws(new, "observation")):
        with pytest.raises(InputError, match="no column 'w'"):
            call(new)
    assert len(fit.predict(new, of="mean")) == fit.draws(new).shape[1] == 3
    assert len(fit.effect("x")) == 200


def test_a_role_given_as_values_is_not_forgotten(table):
    encoding, _ = linear(table, "y ~ x", weights=1 / table.w)
    encoding = Encoding.from_dict(encoding.to_dict())
    assert "taken as 1" in encoding.new_rows(table).notes[0]
    assert encoding.new_rows(table, "mean").notes == ()
    with pytest.raises(InputError, match="was given weights"):
        encoding.scored_rows(table)
    with pytest.raises(InputError, match="was given weights"):
        summarize(table, encoding=encoding)


@pytest.fixture
def rich(table):
    table["day `1`"] = pd.date_range("2020", periods=len(table), freq="7h")
    return linear(
        table, "b ~ . + poly(x, 2):C(a) + bs(z, knots=[3]) - a", response="binary", weights="w"
    )


def test_json_and_pickle_keep_the_encoding(table, rich):
    encoding, rows = rich
    from_json = Encoding.from_dict(json.loads(json.dumps(encoding.to_dict(), allow_nan=False)))
    for loaded in [from_json, pickle.loads(pickle.dumps(encoding))]:
        assert loaded == encoding
        np.testing.assert_equal(loaded.matrix(table), rows.X)


@pytest.mark.parametrize(
    "change",
    [
        {"response": {"expression": "I(print(b))"}},
        {"terms": [[{"expression": "x.__class__()"}]]},
        {"terms": [[{"column": "unknown"}]]},
        {"states": {"poly(x, 2)": [1], "bs(z, knots=[3])": [0, 3, 9]}},
        {"model": "other"},
        {"inputs": None},
    ],
)
def test_a_doctored_encoding_is_refused(rich, change):
    with pytest.raises(InputError, match="damaged"):
        Encoding.from_dict(rich[0].to_dict() | change)
