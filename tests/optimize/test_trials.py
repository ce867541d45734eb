import numpy as np
import pandas as pd
import pytest

from priorly.data import write_csv
from priorly.models import InputError
from priorly.optimize import Choice, Integer, Real, recommend, suggest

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
        ("1.5", "11", "'x' is '11' in row 1 .*outside 0 to 10"),
        ("1.5", "", "'x' is empty in row 1"),
        ("4,8", "4,2.5", "'depth' is '2.5' in row 4 .*whole"),
        ("3,NA", "3,c", r"'kind' is 'c' in row 2 .*\['a', 'NA'\]"),
        ("Failed", "crashed", "row 4 .*'crashed'.*write failed"),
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
        ({"minimize": "y", "n": 0}, "n must be"),
        ({"minimize": "y", "seed": -1}, "seed must be"),
        ({"minimize": "y", "acquisition": "ucb"}, "acquisition must be one of"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        suggest(SPACE, pd.DataFrame(), **options)
