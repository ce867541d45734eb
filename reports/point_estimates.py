"""Point estimates beside the posterior, and what the difference amounts to."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

Values = Mapping[str, float]

WIDTH_ROW = "interval width for the mean"
LOO_ROW = "leave-one-out log density a row"


def _beside(summary: pd.DataFrame, mle: Values, mode: Values) -> pd.DataFrame:
    frame = pd.DataFrame(summary[["mean", "sd", "lower", "upper"]])
    frame.attrs = {}
    for position, (name, values) in enumerate({"mle": mle, "map": mode}.items()):
        frame.insert(position, name, [values.get(row, np.nan) for row in frame.index])
    frame["gap"] = (frame["mean"] - frame["map"]) / frame["sd"].where(frame["sd"] > 0)
    return frame


def _largest_gap(frame: pd.DataFrame, point: str) -> str:
    gaps = frame["gap"].abs().dropna()
    if gaps.empty:
        return ""
    if gaps.max() < 0.25:
        return f"Every posterior mean is within a quarter of a posterior sd of {point}."
    return (
        f"The posterior mean is furthest from {point} for {gaps.idxmax()}: "
        f"{gaps.max():.1f} posterior sds."
    )


def _listed(names: pd.Index) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _linear_method(facts: dict[str, Any], point: str) -> str:
    if facts["family"] == "horseshoe":
        return "The horseshoe has no MAP: its density is infinite at zero."
    if facts["family"] == "flat":
        return "The MAP is least squares."
    inputs = "standardised inputs" if facts["standardized"] else "the inputs as they are"
    return (
        f"The MAP is {point} on {inputs}, with scikit-learn's alpha = {facts['alpha']:.6g}, at "
        f"sigma = {facts['sigma']:.4g} and scale = {facts['scale']:.4g} (posterior medians, "
        "where inferred)."
    )


def _linear_findings(coefficients: pd.DataFrame, family: str, point: str) -> Iterator[str]:
    if coefficients.empty:
        yield "The model has no coefficients for a prior to change."
        return
    yield _largest_gap(coefficients, point)
    if len(zeroed := coefficients.index[coefficients["zeroed"]]):
        yield f"The lasso sets {_listed(zeroed)} to exactly zero, and the posterior does not."
    halved = coefficients.index[coefficients["mean"].abs() < coefficients["mle"].abs() / 2]
    if family == "horseshoe" and len(halved):
        yield f"The horseshoe shrinks {_listed(halved)} to under half of least squares."
    signed = int(((coefficients["lower"] > 0) | (coefficients["upper"] < 0)).sum())
    if len(coefficients) == 1:
        yield f"The coefficient's interval {'excludes' if signed else 'includes'} zero."
    else:
        yield f"The interval excludes zero for {signed} of the {len(coefficients)} coefficients."


def linear_comparison(
    summary: pd.DataFrame, mle: Values, mode: Values, facts: dict[str, Any]
) -> pd.DataFrame:
    """`facts` has `family` and `standardized`, and the MAP's `sigma`, `scale` and `alpha`."""
    frame, family = _beside(summary, mle, mode), facts["family"]
    frame["zeroed"] = (frame["map"] == 0) & (frame["sd"] > 0) & (family == "laplace")
    point = {"gaussian": "ridge regression", "laplace": "the lasso"}.get(family, "least squares")
    method = _linear_method(facts, point) + " Least squares has no unique solution." * (not mle)
    findings = _linear_findings(frame[frame.index.str.startswith("coef[")], family, point)
    frame.attrs = facts | {"method": method, "finding": " ".join(filter(None, findings))}
    return frame


def _gp_finding(frame: pd.DataFrame) -> str:
    if len(frame) == 2:
        return "Every hyperparameter is fixed, so sampling changes nothing."
    widths, densities = frame.loc[WIDTH_ROW], frame.loc[LOO_ROW]
    change = widths["mean"] / max(widths["mle"], 1e-300) - 1
    amount = "over ten times" if change > 9 else f"{abs(change):.0%}"
    return (
        f"Sampling the hyperparameters makes the function's intervals {amount} "
        f"{'wider' if change >= 0 else 'narrower'} than maximum likelihood's. Leave-one-out log "
        f"density is {densities['mean']:.3f} a row, against {densities['mle']:.3f}. "
        f"{_largest_gap(frame, 'the MAP')}"
    )


def gp_comparison(
    summary: pd.DataFrame,
    tuned: Mapping[str, Values],
    scores: Mapping[str, tuple[float, float]],
    likelihood: str,
) -> pd.DataFrame:
    """`scores` has an interval width and a leave-one-out density for each column of the result."""
    frame = _beside(summary, tuned.get("mle", {}), tuned.get("map", {}))
    frame = pd.concat([frame, pd.DataFrame(scores, index=[WIDTH_ROW, LOO_ROW])])
    frame = frame.rename_axis("parameter")
    method = "The Student-t likelihood has no marginal likelihood to tune."
    finding = "There is no tuned GP to compare this one with."
    if tuned:
        finding = _gp_finding(frame)
        method = (
            "The tuned GPs hold their hyperparameters at the maximum likelihood (mle) or the "
            "posterior's mode (map). Tuning saw every row, which flatters their leave-one-out "
            "density."
        )
        if likelihood != "gaussian":
            method += " Their marginal likelihood is that of expectation propagation."
    frame.attrs = {"method": method, "finding": finding.strip()}
    return frame
