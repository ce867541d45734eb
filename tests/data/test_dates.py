import numpy as np
import pandas as pd
import pytest

from priorly.data import prepare, write_csv
from priorly.models import InputError

MONTHS = pd.date_range("1998-01-01", periods=40, freq="MS")
DAYS = pd.date_range("2021-01-05", periods=40, freq="11D")


def days(cells):
    return prepare({"t": cells, "y": np.ones(len(cells))}, "y ~ t", kind="linear")[1].X[:, 0]


def assert_read(cells, dates):
    np.testing.assert_equal(days(cells), np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta("1D")))


MONTH_FORMS = ["%m-%Y", "%m/%Y", "%m.%Y", "%Y.%m", "%Y/%m", "%YM%m", "%b-%y", "%B %Y", "%Y %b"]


@pytest.mark.parametrize("form", MONTH_FORMS)
def test_months_are_their_first_days(form, tmp_path):
    assert_read(MONTHS.strftime(form), MONTHS)
    write_csv(pd.DataFrame({"t": MONTHS.strftime(form), "y": 1.5}), tmp_path / "a.csv")
    encoding, rows = prepare(tmp_path / "a.csv", "y ~ t", kind="linear")
    np.testing.assert_equal(rows.X[:, 0], days(MONTHS))
    np.testing.assert_equal(encoding.matrix({"t": MONTHS.strftime(form)[9]}), rows.X[9:10])


@pytest.mark.parametrize("form", ["%YQ%q", "Q%q %Y", "Q%q%Y", "%Y-Q%q"])
def test_quarters_are_their_first_days(form):
    assert_read(MONTHS[::3].to_period("Q").strftime(form), MONTHS[::3])


@pytest.mark.parametrize(
    "form",
    ["%m/%d/%y", "%d/%m/%y", "%d.%m.%Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y", "%Y/%m/%d"]
    + ["%m/%d/%y %H:%M", "%d %b %Y %I:%M:%S %p"],
)
def test_days_in_the_usual_forms(form):
    assert_read(DAYS.strftime(form), DAYS)


def test_months_without_a_leading_zero():
    assert_read([f"{each.year}-{each.month}" for each in MONTHS], MONTHS)
    assert_read([f"{each.month}.{each.year}" for each in MONTHS], MONTHS)


def test_a_short_american_date():
    assert_read(["3/13/21", "3/2/21"], pd.to_datetime(["2021-03-13", "2021-03-02"]))
    assert_read(["Sept. 3rd, 2021"], pd.to_datetime(["2021-09-03"]))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["3/12/21", "4/12/21"], "the day or the month"),
        (["21/03/01", "21/03/30"], "the year may come first"),
        (["3/13/55", "3/13/85"], "century"),
        (["Jan-14", "Jan-15", "Feb-14"], "a day of the month, or a year"),
        (["14-Jan", "15-Jan"], "a day of the month, or a year"),
        (["01-2014", "02-2014", "soon"], "not a date"),
    ],
)
def test_doubtful_dates_are_refused(cells, cause):
    with pytest.raises(InputError, match=rf"should hold dates.*{cause}.*C\(t\)"):
        days(cells)


def test_numbers_that_resemble_months_by_chance_stay_numbers():
    for cells in (["1.2014", "1.1999"], ["2014.04", "2014.12", "2014.21"], ["1.2014", "2.5"]):
        assert days(cells).tolist() == list(map(float, cells))
