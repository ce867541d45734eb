import re
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from matplotlib import pyplot

import priorly
from priorly import GP, InputError, Linear, kernels, priors

ALWAYS = {
    "Traces",
    "Ranks",
    "Posterior predictive check",
    "Calibration",
    "Residuals",
}
FUNCTION, POINTS = "The fitted function", "Points and posteriors"
EXACT = "Draws and the exact posterior"


@pytest.fixture(scope="module")
def report(ridge, written):
    return written(ridge.report)


def test_the_answers_come_before_how_they_were_found(ridge, report):
    said = ridge.compare_map().attrs
    assert report.text.startswith(f"Sampler: {ridge.check().headline} Model: no concerns.")
    parts = ["Average effects.", "Typical error", "raises no concern", "quantile residual"]
    parts += [ridge.priors["coef"], said["finding"], said["method"], "Traces.", "seed 7"]
    positions = [report.text.index(part) for part in parts]
    assert positions == sorted(positions)
    assert f"matplotlib {matplotlib.__version__}" in report.text


def test_every_plot_is_there_with_a_sentence(report):
    assert set(report.pictures) == ALWAYS | {POINTS, EXACT}
    assert len(re.findall(r"</strong> [^<]{60,}\.</figcaption>", report.html)) == 10


def test_the_tables_hold_the_fits_numbers(ridge, report):
    row = ridge.summary().loc["coef[温度]"]
    assert f"coef[温度] {row['mean']:.4g} {row['sd']:.4g} {row['lower']:.4g}" in report.text
    exact = ridge.exact_quantiles([0.025]).loc["sigma", 0.025]
    drawn = np.quantile(ridge.pooled()["sigma"], 0.025)
    assert f"sigma {exact:.4g} {drawn:.4g}" in report.text


def test_the_page_needs_nothing_outside_it(report):
    targets = re.findall(r'(?:src|href)="([^"]{1,5})', report.html)
    assert {each[0] if each[0] == "#" else each for each in targets} == {"#", "data:"}
    assert not re.search(r"<script|<link|url\(|@import", report.html)


def test_awkward_names_are_text(report):
    assert "<b>" not in report.html
    for name in ("<b>x", "$a$", "温度"):
        assert f"coef[{name}]" in report.text
        assert name in report.intervals["Relevance"]
    assert "kind: _low against $\\high{$" in report.intervals["Average effects"]


def test_a_failed_fit_says_so_first_and_no_setting_changes(failed, written):
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before, figures = matplotlib.rcParams.copy(), pyplot.get_fignums()
        report = written(failed.report)
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert pyplot.get_fignums() == figures
    assert report.text.startswith(
        " ".join(["Sampler:", failed.check().headline, *failed.check().problems])
    )
    assert "<title>FAILED" in report.html
    assert "1 chain of 40 draws" in report.text
    assert "Score identities:" in report.text
    assert "needs at least 100 draws" in report.text
    assert set(report.pictures) - {"Row by row"} == ALWAYS | {FUNCTION, POINTS, "Energy"}
    assert "温度" in report.pictures[FUNCTION]


def test_a_missing_folder_is_refused(ridge, tmp_path):
    with pytest.raises(InputError, match="no folder"):
        ridge.report(tmp_path / "absent" / "report.html")


def test_importing_reports_loads_no_plotting_library():
    # ArviZ's statistics import the bare matplotlib package, which is the small part of it.
    heavy = {"matplotlib.figure", "jinja2", "arviz_plots"}
    code = f"import sys, priorly.reports; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def quietly(model, *data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", priorly.FailedChecksWarning)
        return priorly.fit(model, *data, progress=False, **options)


def curve():
    rng = np.random.default_rng(1)
    x = np.linspace(0, 6, 30)
    return pd.DataFrame(
        {
            "x": x,
            "day": pd.date_range("2020-01-01", periods=30, freq="W"),
            "y": np.sin(x) + 0.2 * rng.normal(size=30),
            "count": rng.poisson(np.exp(1 + np.sin(x))),
            "answer": np.where(rng.random(30) < 0.5 + 0.4 * np.sin(x), "yes", "no"),
        }
    )


FIXED_GP = GP(kernels.Matern(lengthscale=1.0, amplitude=1.0), sigma=0.2, mean=0.0)
FIXED_LINEAR = Linear(priors.Gaussian(scale=1.0), sigma=1.0)
SHORT = {"num_samples": 100, "num_chains": 2}
LINEAR = {FUNCTION, POINTS}
CASES = {
    "flat": (Linear("flat"), "y ~ x", SHORT, LINEAR | {EXACT}, "least squares"),
    "horseshoe": (Linear("horseshoe"), "y ~ x", SHORT, LINEAR, "has no MAP"),
    "exact": (Linear(), "y ~ x", {"sampler": "exact"}, LINEAR | {EXACT}, "Nothing was"),
    "fixed": (FIXED_LINEAR, "y ~ x", SHORT, LINEAR | {EXACT}, "ridge"),
    "intercept": (Linear(), "y ~ 1", SHORT, {POINTS, EXACT}, "intercept"),
    "gp": (GP(), "y ~ day", SHORT, {FUNCTION, POINTS}, "maximum likelihood"),
    "fixed_gp": (FIXED_GP, "y ~ x", SHORT, {FUNCTION, EXACT}, "no prior to vary"),
    "binary": (
        GP(likelihood="bernoulli"),
        "answer ~ x",
        SHORT,
        {FUNCTION, POINTS},
        "how often",
    ),
    "count": (GP(likelihood="poisson"), "count ~ x", SHORT, {FUNCTION, POINTS}, "how often"),
    "robust": (GP(likelihood="student_t"), "y ~ x", SHORT, {FUNCTION}, "no tuned GP"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_model_has_a_report(written, case):
    model, formula, options, pictures, phrase = CASES[case]
    fit = quietly(model, curve(), formula, **options)
    report = written(fit.report)
    assert report.text.startswith(f"Sampler: {fit.check().headline}")
    assert set(report.pictures) - {"Energy", "Row by row"} == ALWAYS | pictures
    assert phrase in report.text


class HomeMade(dist.LogNormal):
    """A prior that a saved file can only describe."""


@pytest.mark.slow
def test_a_loaded_fit_with_a_described_prior_says_what_it_lacks(written, tmp_path):
    fit = quietly(GP(sigma=HomeMade(-1.0, 1.0)), curve(), "y ~ x", **SHORT)
    report = written(priorly.load(fit.save(tmp_path / "fit.nc")).report)
    assert "only describes the prior on sigma" in report.text
    assert set(report.pictures) - {"Energy", "Row by row"} == ALWAYS | {FUNCTION}


@pytest.mark.slow
def test_five_hundred_coefficients_stay_small(written):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(700, 500))
    fit = quietly(Linear(), X, 3 * X[:, 417] + rng.normal(size=700), num_samples=500)
    report, strongest = written(fit.report), fit.encoding.columns[417]
    assert len(report.html.encode()) < 2e6
    assert "25 of 500 that are largest" in report.text
    assert strongest in report.intervals["Coefficients"]
    assert f"coef[{strongest}]" in report.html.partition("<details>")[0].partition("<thead>")[2]
    assert f"{strongest}: per unit" in report.intervals["Average effects"]
    assert all(f"coef[{name}]" in report.html for name in fit.encoding.columns)


@pytest.mark.slow
def test_a_million_rows_stay_small_and_the_sample_is_declared(written):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1_000_000, 1))
    report = written(quietly(Linear(), X, X[:, 0] + rng.normal(size=len(X))).report)
    assert len(report.html.encode()) < 2e6
    assert re.search(r"from a sample of [\d,]+ of 1,000,000 rows", report.text)
