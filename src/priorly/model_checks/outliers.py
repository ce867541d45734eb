"""Rows that lie far from the fit, and rows that pull it towards themselves."""

from dataclasses import replace

import numpy as np
from scipy import special

from .advice import TABLE, Advice, literal
from .case import Case
from .findings import FALSE_ALARMS, Finding, listed
from .noise import on_additive_scale
from .structure import score_test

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
    leverage = np.minimum(case.leverage, 1 - 1e-6)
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
    table = case.table
    if table.named_by == "position" and table.places is not None:
        return table.places[rows].tolist()
    if table.named_by == "index":
        return table.index[rows].unique().tolist()
    return np.unique(case.residuals.likelihood.shown(case.residuals.y[rows])).tolist()


def _named(case: Case, rows: np.ndarray) -> str:
    """By the table's own labels, or by their responses where those are lost."""
    labels = [f"{x:.6g}" if isinstance(x, float) else str(x) for x in _labels(case, rows)]
    more = [f"{len(labels) - _NAMED} more"] * (len(labels) > _NAMED)
    return f"{case.table.named_by or f'{case.response} ='} {listed(labels[:_NAMED] + more)}"


def _at_rows(case: Case, finding: Finding, rows: np.ndarray) -> Finding:
    """Findings are saved, so rows are named only where that is needed."""
    return finding if finding.passed else replace(finding, where=_named(case, rows))


def _advising(case: Case, finding: Finding, evidence: str, rows: np.ndarray) -> Finding:
    """To leave the rows out. Rows that cannot be told apart from the others raise no concern."""
    labels, response = literal(_labels(case, rows)), case.problem.encoding.schema.formula.response
    if case.table.named_by == "index":
        kept = f"{TABLE}.drop(index={labels})"
    elif case.table.named_by == "position":
        kept = f"{TABLE}.reset_index(drop=True).drop(index={labels})"
    elif response.is_column and case.residuals.likelihood.scores is None:
        kept = f"{TABLE}[~{TABLE}[{literal(response.name)}].isin({labels})]"
    else:
        return finding
    return finding.advising(evidence, case.call.on(kept).advice("check the data, and compare with"))


def _robust(case: Case) -> Advice:
    return on_additive_scale(case, case.call, "student_t").advice("check the data, or try")


def find_outliers(case: Case) -> Finding:
    own = case.residuals
    t, p_values, _ = _studentised(case)
    order = np.argsort(-np.abs(t))
    rows = order[: max(np.sum(p_values * 2 * own.count < FALSE_ALARMS), 1)]
    share = np.sum(t[rows] ** 2) / max(t @ t, own.count * own.is_discrete, 1e-300)
    p_value = 2 * own.count * p_values.min()
    finding = _at_rows(
        case, Finding.of("outliers", "", share, _LEAST_OUTLYING_SHARE, p_value), rows
    )
    is_robust = own.likelihood.is_additive and not own.likelihood.is_gaussian
    if not finding.passed:
        count = f"{len(rows)} rows are outliers" if len(rows) > 1 else "One row is an outlier"
        reach = "up to " * (len(rows) > 1) + f"{abs(t[order[0]]):.1f}"
        evidence = f"{count}, {reach} sds from the fit ({finding.where})"
        if own.is_discrete or is_robust:
            return _advising(case, finding, evidence, rows)
        return finding.advising(evidence, _robust(case))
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


def _most_influential(case: Case) -> tuple[int, float, float]:
    """The row, its Cook's distance, and the p-value of its disagreement with the others."""
    t, p_values, leverage = _studentised(case)
    if case.residuals.is_discrete:
        t = t / np.sqrt(1 - leverage)
        p_values = p_values ** (1 / (1 - np.minimum(leverage, 0.5)))
    odds = np.where(leverage < 0.999, leverage / (1 - leverage), 0) + 1e-300
    # Each row has a share of the false alarms that grows with its leverage.
    adjusted, cook = p_values * odds.sum() / odds, t**2 * odds / case.span.shape[1]
    row = int(np.lexsort((-cook, adjusted >= FALSE_ALARMS))[0])
    return row, cook[row], adjusted[row]


def without_most_influential(case: Case) -> Case:
    alone = np.arange(case.residuals.count) == _most_influential(case)[0]
    return case.following(score_test(case, 1.0 * alone[:, None]).pattern)


def find_influence(case: Case) -> Finding | None:
    if case.span.shape[1] < 2:
        return None
    row, distance, p_value = _most_influential(case)
    rows, finding = (
        np.array([row]),
        Finding.of("influential rows", "", distance, _LEAST_COOK, p_value),
    )
    finding = _at_rows(case, finding, rows)
    evidence = (
        f"One influential row ({finding.where}) moves the coefficients by up to "
        f"{np.sqrt(distance * case.span.shape[1]):.1f} standard errors"
    )
    return _advising(case, finding, evidence, rows)
