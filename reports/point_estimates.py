"""Point estimates beside the posterior, and what the difference amounts to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

WIDTH_ROW = "interval width for the mean"
LOO_ROW = "leave-one-out log density a row"


def _beside(
    summary: pd.DataFrame, mle: Mapping[str, float], mode: Mapping[str, float]
) -> pd.DataFrame:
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
    return f"The posterior mean is furthest from {point} for {gaps.idxmax()}: {gaps.max():.1f} posterior sds."


def _listed(names: pd.Index) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def linear_comparison(
    summary: pd.DataFrame,
    mle: Mapping[str, float],
    mode: Mapping[str, float],
    facts: dict[str, Any],
) -> pd.DataFrame:
    """`facts` has the prior's `family`, `standardized`, and the MAP's `sigma`, `scale` and `alpha`."""
    frame, family = _beside(summary, mle, mode), facts["family"]
    frame["zeroed"] = (frame["map"] == 0) & (frame["sd"] > 0) & (family == "laplace")
    point = {"gaussian": "ridge regression", "laplace": "the lasso"}.get(family, "least squares")
    method = "The MAP is least squares."
    if family == "horseshoe":
        method = "The horseshoe has no MAP: its density is infinite at zero."
    elif family != "flat":
        inputs = "standardised inputs" if facts["standardized"] else "the inputs as they are"
        method = (
            f"The MAP is {point} on {inputs}, with scikit-learn's alpha = {facts['alpha']:.6g}, at "
            f"sigma = {facts['sigma']:.4g} and scale = {facts['scale']:.4g} (posterior medians, where inferred)."
        )
    if not mle:
        method += " Least squares has no unique solution."

    coefficients = frame[frame.index.str.startswith("coef[")]
    signed = int(((coefficients["lower"] > 0) | (coefficients["upper"] < 0)).sum())
    findings = [_largest_gap(coefficients, point)]
    if len(zeroed := frame.index[frame["zeroed"]]):
        findings.append(
            f"The lasso sets {_listed(zeroed)} to exactly zero, where the posterior keeps a range of values."
        )
    findings.append(
        f"{signed} of {len(coefficients)} coefficients have an interval that excludes zero."
    )
    if family == "horseshoe" and mle and coefficients["mle"].any():
        kept = coefficients["mean"].abs() / coefficients["mle"].abs()
        findings.append(
            f"The horseshoe shrinks {int((kept < 0.5).sum())} to under half of least squares."
        )
    frame.attrs = facts | {"method": method, "finding": " ".join(filter(None, findings))}
    return frame


def gp_comparison(
    summary: pd.DataFrame,
    tuned: Mapping[str, Mapping[str, float]],
    scores: Mapping[str, tuple[float, float]],
    likelihood: str,
) -> pd.DataFrame:
    """`scores` has an interval width and a leave-one-out density for each column of the result."""
    frame = _beside(summary, tuned.get("mle", {}), tuned.get("map", {}))
    gap = _largest_gap(frame, "the MAP")
    frame = pd.concat([frame, pd.DataFrame(scores, index=[WIDTH_ROW, LOO_ROW])]).rename_axis(
        "parameter"
    )
    method = "The Student-t likelihood has no marginal likelihood to tune."
    finding = "There is no tuned GP to compare this one with."
    if tuned:
        method = "mle and map are tuned GPs, and mean is the sampled one. Tuning saw every row, which flatters its leave-one-out density."
        if likelihood != "gaussian":
            method += " Its marginal likelihood is expectation propagation's."
        change = scores["mean"][0] / max(scores["mle"][0], 1e-300) - 1
        amount = "over ten times" if change > 9 else f"{abs(change):.0%}"
        finding = (
            f"Sampling the hyperparameters makes the function's intervals {amount} "
            f"{'wider' if change >= 0 else 'narrower'} than maximum likelihood's. Leave-one-out log density "
            f"is {scores['mean'][1]:.3f} a row, against {scores['mle'][1]:.3f}. {gap}"
        )
    frame.attrs = {"method": method, "finding": finding.strip()}
    return frame
