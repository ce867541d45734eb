"""Rows that lie far from the fit, and rows that pull it towards themselves."""

import numpy as np
from scipy import special

from .advice import Advice, literal
from .case import Case
from .findings import FALSE_ALARMS, Finding, listed
from .noise import has_fixed_spread, on_additive_scale, wider_counts

# Of the residuals' sum of squares.
_LEAST_OUTLYING_SHARE = 0.1
# Geary's ratio of mean absolute to root mean square residual: the normal's, its sd for one row,
# and how far below the normal's it lies for a Student-t with 6 degrees of freedom.
_GEARY, _GEARY_SD, _LEAST_GEARY_GAP = np.sqrt(2 / np.pi), np.sqrt(1 - 3 / np.pi), 0.048
_LEAST_COOK = 0.5
_NAMED = 5


def _studentised(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's residual as if it had been left out, its two-sided p-value, and its leverage."""
    own, span = case.residuals, case.span
    leverage = np.minimum((span**2).sum(axis=1), 1 - 1e-6)
    if own.is_discrete:
        p_values = np.clip(2 * np.minimum(own.through, 1 - own.below).mean(axis=0), 1e-15, 1)
        return -special.ndtri(p_values / 2) * np.sign(own.mean_score), p_values, leverage
    left = own.mean_score - span @ (own.mean_score @ span)
    free = max(own.count - span.shape[1] - 1, 1)
    # What terms other than the coefficients have absorbed.
    absorbed = max(own.unsettled.sum() - span.shape[1] * np.mean(own.score**2), 0)
    others = np.maximum(left @ left + absorbed - left**2 / (1 - leverage), 1e-12) / free
    t = left / np.sqrt(others * (1 - leverage))
    return t, 2 * special.stdtr(free, -np.abs(t)), leverage


def _labels(case: Case, rows: np.ndarray) -> list:
    return case.table.index[rows].unique().tolist()


def _named(case: Case, rows: np.ndarray) -> str:
    """By the table's own labels, or by their responses where those are lost."""
    if not case.table.is_labelled:
        values = case.residuals.likelihood.shown(case.residuals.y[rows[:_NAMED]])
        return f"{case.response} = {listed([f'{each:.6g}' for each in values])}"
    return f"index {listed([str(each) for each in _labels(case, rows)[:_NAMED]])}"


def _without(case: Case, rows: np.ndarray) -> Advice:
    labels, words = _labels(case, rows), "check the data there, and compare with"
    is_plain = all(isinstance(each, str | int | float) for each in labels)
    if case.table.is_labelled and is_plain and case.table.has_distinct_labels:
        kept = f".drop(index={literal(labels)})"
    elif case.table.is_labelled and case.table.places is not None:
        kept = f".reset_index(drop=True).drop(index={case.table.places[rows].tolist()})"
    else:
        return _robust(case)
    return case.call.on("{}" + kept).advice(words)


def _robust(case: Case) -> Advice:
    if has_fixed_spread(case):
        return wider_counts(case)
    if case.residuals.is_discrete:
        return case.call.stating(prior='"gaussian"').advice("check the data there, or try")
    return on_additive_scale(case, case.call, "student_t").advice("check the data, or try")


def find_outliers(case: Case) -> Finding:
    own = case.residuals
    t, p_values, _ = _studentised(case)
    order = np.argsort(-np.abs(t))
    rows = order[: max(np.sum(p_values * 2 * own.count < FALSE_ALARMS), 1)]
    share = np.sum(t[rows] ** 2) / max(t @ t, own.count * own.is_discrete, 1e-300)
    where = _named(case, rows)
    finding = Finding.of(
        "outliers", where, share, _LEAST_OUTLYING_SHARE, 2 * own.count * p_values.min()
    )
    is_robust = own.likelihood.is_additive and not own.likelihood.is_gaussian
    if not finding.passed:
        count = f"{len(rows)} rows are outliers" if len(rows) > 1 else "One row is an outlier"
        reach = "up to " * (len(rows) > 1) + f"{abs(t[order[0]]):.1f}"
        evidence = f"{count}, {reach} sds from the fit ({where})"
        can_widen = has_fixed_spread(case) or not (own.is_discrete or is_robust)
        return finding.advising(evidence, _robust(case) if can_widen else _without(case, rows))
    if own.is_discrete or is_robust:
        return finding
    gap = _GEARY - np.mean(
        np.abs(own.normal).mean(axis=1) / np.sqrt(np.mean(own.normal**2, axis=1))
    )
    p_value = 2 * special.ndtr(-gap * np.sqrt(own.count) / _GEARY_SD)
    tails = Finding.of("outliers", "heavy tails", gap, _LEAST_GEARY_GAP, p_value)
    worst = order[: -(-own.count // 20)]
    evidence = (
        f"The residuals have heavy tails, with {np.sum(t[worst] ** 2) / (t @ t):.0%} of their "
        "variance in 5% of the rows, where normal ones have 28%"
    )
    return finding if tails.passed else tails.advising(evidence, _robust(case))


def find_influence(case: Case) -> Finding | None:
    """Cook's distance, for rows that also disagree with the rest by more than chance would."""
    if case.span.shape[1] < 2:
        return None
    t, p_values, leverage = _studentised(case)
    if case.residuals.is_discrete:
        t = t / np.sqrt(1 - leverage)
        p_values = np.minimum(p_values ** (1 / (1 - np.minimum(leverage, 0.5))), 1)
    odds = np.where(leverage < 0.999, leverage / (1 - leverage), 0) + 1e-300
    # Each row has a share of the false alarms that grows with its leverage.
    adjusted, cook = p_values * odds.sum() / odds, t**2 * odds / case.span.shape[1]
    rows = np.lexsort((-cook, adjusted >= FALSE_ALARMS))[:1]
    where, distance = _named(case, rows), cook[rows[0]]
    finding = Finding.of("influential rows", where, distance, _LEAST_COOK, adjusted[rows[0]])
    evidence = (
        f"One influential row ({where}) moves the coefficients by up to "
        f"{np.sqrt(distance * case.span.shape[1]):.1f} standard errors"
    )
    return finding.advising(evidence, _without(case, rows))
