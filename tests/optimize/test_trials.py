import numpy as np
import pandas as pd
import pytest

from priorly.data import write_csv
from priorly.models import InputError
from priorly.optimize import (
    Choice,
    Constraint,
    Integer,
    Limit,
    Real,
    UnusualTrials,
    recommend,
    suggest,
)

SPACE = {"x": Real(0, 10), "depth": Integer(1, 8), "kind": Choice(["a", "NA"])}
SHEET = "x,depth,kind,yield,notes\n1.5,2,a,3.25,fine\n2,3,NA,,\n,,,,a remark\n4,8,a,Failed,burnt\n"


def read(tmp_path, text, space=SPACE):
    path = tmp_path / "trials.csv"
    path.write_text(text, encoding="utf-8")
    return recommend(space, path, maximize="yield")


@pytest.mark.parametrize(
    "text", [SHEET, SHEET.replace(",", ";").replace(".", ","), SHEET.replace("x,depth", "X,Depth")]
)
def test_a_sheet_holds_outcomes_pending_trials_failures_and_notes(tmp_path, text):
    result = read(tmp_path, text)
    np.testing.assert_equal(result.trials["yield"].to_numpy(), [3.25, np.nan, -np.inf])
    assert result.trials["kind"].tolist() == ["a", "NA", "a"]
    assert result.trials["notes"].iloc[-1] == "burnt"
    assert (result.pending, result.failed) == (1, 1)
    assert result.best == {"x": 1.5, "depth": 2, "kind": "a"}
    assert type(result.best["depth"]) is int


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("yield", "yeild", "no column 'yield'. Is it 'yeild'"),
        ("1.5", "", "'x' is empty in row 2 "),
        ("4,8", "4,2.5", "'depth' is '2.5' in row 5 .*whole"),
        ("3,NA", "3,", r"'kind' is empty in row 3 .*\['a', 'NA'\]"),
        ("Failed", "crashed", "row 5 .*'crashed'.*write failed"),
        ("fine\n2,3", '"two\nlines"\n\n,,,,\n2,', "'depth' is empty in row 5 "),
    ],
)
def test_a_bad_table_names_the_column_the_row_and_the_fix(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, SHEET.replace(old, new))


@pytest.mark.parametrize("text", ["", "\n", "x,depth,kind,yield\n"])
def test_an_empty_file_is_a_new_study(tmp_path, text):
    result = read(tmp_path, text)
    assert len(result.trials) == 0
    with pytest.raises(InputError, match="nothing to recommend"):
        _ = result.best


def test_options_survive_a_spreadsheet_s_spelling(tmp_path):
    space = {"on": Choice([True, False]), "size": Choice([1, 2.5]), "id": Choice(["01", "1"])}
    result = read(tmp_path, "on,size,id,yield\nTRUE,1.0,01,1\nfalse,2.50,1,0\n", space)
    assert result.trials[list(space)].to_numpy().tolist() == [[True, 1, "01"], [False, 2.5, "1"]]


def test_an_accent_matches_however_it_is_encoded(tmp_path):
    result = read(tmp_path, "fat,yield\ncre\u0300me,1\n", {"fat": Choice(["cr\u00e8me", "oil"])})
    assert result.best == {"fat": "cr\u00e8me"}


def test_any_option_comes_back_from_a_frame_and_from_a_file(tmp_path):
    options = [None, (64, 64), 3, "-x", "wide"]
    space = {"layers": Choice(options)}
    trials = suggest(space, maximize="yield", n=5).assign(**{"yield": 1.0})
    assert sorted(map(str, trials["layers"])) == sorted(map(str, options))
    write_csv(trials, tmp_path / "trials.csv")
    for source in (trials, tmp_path / "trials.csv"):
        read_back = recommend(space, source, maximize="yield").trials
        assert read_back["layers"].tolist() == trials["layers"].tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "State the direction"),
        ({"minimize": "y", "maximize": "y"}, "not both"),
        ({"minimize": "x"}, "both a parameter and the outcome"),
        ({"minimize": list("pqrst")}, "5 objectives"),
        ({"minimize": "y", "target": {"y": 1}}, "not both"),
        ({"target": {"y": "high"}}, "target maps"),
        ({"minimize": ["y", "z"], "acquisition": "pi"}, "takes one objective"),
        ({"minimize": "y", "limits": ["z < 1"]}, "Write each limit"),
        ({"minimize": "y", "limits": [Limit("z", at_most=1), Limit("z", at_least=2)]}, "no room"),
        ({"minimize": "y", "n": 0}, "n must be"),
        ({"minimize": "y", "seed": -1}, "seed must be"),
        ({"minimize": "y", "acquisition": "ucb"}, "acquisition must be one of"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        suggest(SPACE, pd.DataFrame(), **options)


def test_a_workbook_s_rows_are_counted_below_its_title(tmp_path):
    rows = [["Batch 7"], [], ["x", "depth", "kind", "yield"], [1, 2, "a", 3], [], [2, None, "a", 4]]
    pd.DataFrame(map(pd.Series, rows)).to_excel(tmp_path / "trials.xlsx", header=False, index=False)
    with pytest.raises(InputError, match="'depth' is empty in row 6 "):
        recommend(SPACE, tmp_path / "trials.xlsx", maximize="yield")


@pytest.mark.filterwarnings("error")
def test_a_reading_just_past_its_range_counts_like_any_other(tmp_path):
    assert read(tmp_path, SHEET.replace("1.5", "10.04")).best["x"] == 10.04


def test_rows_far_outside_the_space_are_kept_and_named_but_not_recommended(tmp_path):
    text = SHEET + "55,2,a,9,\n5,2,old,8,\n"
    with pytest.warns(UnusualTrials) as caught:
        result = read(tmp_path, text)
    assert "far outside 0 to 10: row 6 has 55" in str(caught[0].message)
    assert "(a, NA): row 7 has old" in str(caught[1].message)
    assert (len(result.trials), result.best["x"]) == (5, 1.5)
    assert "Better, but outside the space: x = 55" in repr(result)


def test_a_row_that_breaks_a_sum_is_named_unless_by_rounding(tmp_path):
    (tmp_path / "trials.csv").write_text("a,b,y\n33.3,66.6,1\n40,50,2\n")
    space, whole = dict.fromkeys("ab", Real(0, 100)), Constraint(["a", "b"], equals=100)
    with pytest.warns(UnusualTrials, match=r"a \+ b = 100 is broken in row 3\."):
        suggest(space, tmp_path / "trials.csv", minimize="y", constraints=[whole])


def test_suggestions_have_the_sheet_s_spelling_and_order():
    trials = pd.DataFrame({"Kind": ["a"], "yield": [1], "depth": [2], "X": [0.5]})
    assert list(suggest(SPACE, trials, maximize="yield")) == ["Kind", "depth", "X"]
