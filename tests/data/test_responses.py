import numpy as np
import pandas as pd
import pytest

from priorly import InputError
from priorly.data import Encoding, prepare, summarize


def encode(y, formula="y ~ x", **options):
    table = pd.DataFrame(
        {"y": y, "x": np.arange(len(y)), "n": 4, "g": np.resize([3, 1, 2], len(y))}
    )
    encoding, rows = prepare(table, formula, kind="linear", **options)
    np.testing.assert_array_equal(Encoding.from_dict(encoding.to_dict()).rows(table).y, rows.y)
    np.testing.assert_array_equal(summarize(table, formula, **options).sample.y, rows.y)
    return encoding, rows


LIKERT = ["never", "sometimes", "often", "always"]


@pytest.mark.parametrize(
    ("y", "left", "levels", "codes"),
    [
        ([3, -3, 0, -1, 10], "y", ["-3", "-1", "0", "3", "10"], [3, 0, 2, 1, 4]),
        (["2", "10", "2.0"], "y", ["2", "10"], [0, 1, 0]),
        (pd.Categorical(["often", "never"], LIKERT, ordered=True), "y", LIKERT, [2, 0]),
        (pd.Categorical([1, 3], [3, 2, 1], ordered=True), "y", ["3", "2", "1"], [2, 0]),
        (["often", "never"], f"C(y, levels={LIKERT})", LIKERT, [2, 0]),
        ([1, -1], "C(y, levels=[-1, 0, 1])", ["-1", "0", "1"], [2, 0]),
    ],
)
def test_an_ordered_response_keeps_every_level_in_order(y, left, levels, codes):
    encoding, rows = encode(y, f"{left} ~ x", response="ordered")
    assert list(encoding.response_levels) == levels
    assert rows.y.tolist() == codes
    assert encoding.event is None
    assert " < ".join(levels) in encoding.notes[-1]


@pytest.mark.parametrize(
    ("y", "left", "message"),
    [
        (LIKERT, "y", "order is not stated"),
        (pd.Categorical(LIKERT), "y", "order is not stated"),
        (LIKERT, "C(y, levels=['never', 'often'])", "must list each level"),
        ([1, 1], "y", "needs 2 to 100"),
        (np.arange(101) / 7, "y", "needs 2 to 100"),
    ],
)
def test_a_response_without_an_order_is_refused(y, left, message):
    with pytest.raises(InputError, match=message):
        encode(y, f"{left} ~ x", response="ordered")


def test_the_event_can_be_chosen():
    encoding, rows = encode(["lived", "died"], 'C(y, reference="lived") ~ x', response="binary")
    assert (encoding.response, encoding.event, rows.y.tolist()) == ("y", "died", [0, 1])
    encoding, rows = encode([1, 2, 2], "C(y, reference=1) ~ x", response="binary")
    assert (encoding.event, rows.y.tolist()) == ("2", [0, 1, 1])
    assert encode(["b", "b"], "C(y, levels=['a', 'b']) ~ x", response="binary")[1].y.all()
    with pytest.raises(InputError, match="no row of 'y' has it"):
        encode(["no", "yes"], 'C(y, reference="nope") ~ x', response="binary")
    with pytest.raises(InputError, match="bernoulli"):
        encode([0, 1], "C(y, reference=1) ~ x")


def test_the_reference_level_can_be_chosen():
    encoding, rows = encode([1, 2, 3], "y ~ C(g, reference=2)")
    assert encoding.columns == ("C(g, reference=2)[T.1]", "C(g, reference=2)[T.3]")
    assert rows.X.tolist() == [[0, 1], [1, 0], [0, 0]]
    with pytest.raises(InputError, match="Its levels are '1', '2', '3'"):
        encode([1, 2, 3], "y ~ C(g, reference='control')")


def test_trials_are_required_again_where_they_change_the_answer():
    encoding, rows = encode([0, 4, 2], "y ~ .", trials="n", counts="g")
    assert encoding.columns == ("x",)
    assert rows.trials.tolist() == [4, 4, 4]
    new = pd.DataFrame({"x": [1], "y": 1})
    for of in ("observation", "mean"):
        with pytest.raises(InputError, match="takes the trials"):
            encoding.new_rows(new, of)
    assert encoding.new_rows(new, "latent").trials is None
    assert encoding.scored_rows(new.assign(n=9)).trials.tolist() == [9]
    with pytest.raises(InputError, match="takes the counts"):
        encoding.rows(new.assign(n=9))


@pytest.mark.parametrize("y", [[1, 5], [1, 0.5], [1, -1]])
def test_successes_are_counted_out_of_their_trials(y):
    with pytest.raises(InputError, match="in row 2.*from 0 to the row's 'n'"):
        encode(y, trials="n")


def test_counts_are_summarised_as_repeated_rows():
    table = pd.DataFrame({"y": [1.0, 4, 2, 9], "x": [0, 1, 3, 4], "w": [1, 2, 3, 4]})
    counts = np.array([2, 0, 3, 1])
    found = summarize(table, "y ~ x", weights="w", counts=counts).summary
    repeated = summarize(table.loc[table.index.repeat(counts)], "y ~ x", weights="w").summary
    assert found.rows == 6
    assert found.log_weight == pytest.approx(repeated.log_weight)
    np.testing.assert_allclose([found.means, found.sds], [repeated.means, repeated.sds])
    with pytest.raises(InputError, match="whole numbers"):
        summarize(table, "y ~ x", counts=counts / 2)
