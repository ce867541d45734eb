"""A response of the wrong kind for its likelihood, or on the wrong scale."""

from dataclasses import replace

import numpy as np
from scipy import special

from .case import Case, orthonormal
from .findings import FALSE_ALARMS, Finding, listed
from .noise import two_parts

_CHECK = "kind of response"
# The share of its predictions that the model may put where no response can be.
_LEAST_IMPOSSIBLE = 0.02
_MOST_ORDERED_LEVELS = 7
_LEAST_GAIN, _LEAST_TOTAL_GAIN = 0.05, 3.0
_LEAST_SKEW = 0.6


def _impossible(where: str, chances: np.ndarray) -> Finding:
    """From each row's chance of a value of a kind that no row has."""
    return Finding.of(_CHECK, where, chances.mean(), _LEAST_IMPOSSIBLE, np.exp(-chances.sum()))


def find_wrong_kind(case: Case) -> Finding:
    own, call, name = case.residuals, case.call, case.response
    likelihood, levels = own.likelihood, np.unique(own.y)
    is_binary = np.array_equal(levels, [0, 1])
    if likelihood.size_is == "exposure" and is_binary:
        finding = _impossible("0 or 1", 1 - own.chance_through(1.0))
        evidence = f"{name} is only ever 0 or 1, but {finding.size:.0%} of predictions are higher"
        return finding.advising(evidence, call.under("bernoulli").advice())
    if own.is_discrete or len(levels) < 2 or own.count < 10:
        return Finding(_CHECK)
    certain = Finding.of(_CHECK, f"{len(levels)} values", 1.0, _LEAST_IMPOSSIBLE, 0.0)
    if len(levels) == 2:
        event = call if is_binary else call.of_response(f"I({{}} > {levels.mean():.12g})")
        evidence = (
            f"{name} is only ever {levels[0]:g} or {levels[1]:g}, but is fitted as continuous"
        )
        return certain.advising(evidence, event.under("bernoulli").advice())
    is_whole = np.all(levels == np.round(levels))
    is_few = len(levels) <= min(_MOST_ORDERED_LEVELS, own.count / 5)
    # Counts thin out towards their largest value, and ratings need not.
    is_count = is_whole and levels[0] == 0 and np.mean(own.y == levels[-1]) < 0.05
    if is_few and not is_count and case.problem.encoding.schema.formula.response.is_column:
        evidence = f"{name} takes only {len(levels)} values, but is fitted as continuous"
        return certain.advising(evidence, call.under("ordinal").advice())
    if levels[0] < 0:
        return Finding(_CHECK)
    negative = own.chance_through(-0.5 if is_whole else 0.0)
    if levels[0] > 0 and levels[-1] < 1 and "logit" not in likelihood.links:
        finding = _impossible("shares", negative + 1 - own.chance_through(1.0))
        evidence = f"{name} lies between 0 and 1, but {finding.size:.0%} of predictions do not"
        return finding.advising(evidence, call.under("beta").advice())
    finding = _impossible("counts" if is_whole else "amounts", negative)
    negatives = f"{finding.size:.0%} of predictions are negative"
    if is_whole and (levels[0] == 0 or np.median(own.y) < 30):
        evidence = f"{name} holds counts, but {negatives}"
        return finding.advising(evidence, call.under("negative_binomial").advice())
    if levels[0] > 0:
        evidence = f"{name} is always positive, but {negatives}"
        return finding.advising(evidence, call.under("gamma").advice())
    if (zeros := np.mean(own.y == 0)) > 0.05:
        evidence = f"{name} is 0 in {zeros:.0%} of the rows and never less, but {negatives}"
        return finding.advising(evidence, two_parts(case))
    evidence = f"{name} is never negative, but {negatives}"
    return finding.advising(evidence, call.of_response("sqrt({})").advice())


def is_skewed(case: Case) -> bool:
    centred = case.residuals.normal - case.residuals.normal.mean(axis=1, keepdims=True)
    skew = np.mean(np.mean(centred**3, axis=1) / np.mean(centred**2, axis=1) ** 1.5)
    p_value = special.ndtr(-skew * np.sqrt(case.residuals.count / 8))
    return bool(skew > _LEAST_SKEW and p_value < FALSE_ALARMS)


def find_wrong_scale(case: Case, symptoms: list[str]) -> Finding | None:
    """Whether the log of the response would explain the symptoms, by Box and Cox's likelihood."""
    own, problem = case.residuals, case.problem
    is_plain = problem.encoding.schema.formula.response.is_column
    has_sigma_formula = any(term.scales_noise for term in problem.model.terms)
    if not (own.likelihood.is_additive and is_plain) or has_sigma_formula or own.y.min() <= 0:
        return None
    root = np.sqrt(own.size[0])
    # The fitted mean stands for the terms that are not among the columns.
    fitted = np.maximum(own.fitted, own.y.min())
    columns = np.column_stack([case.columns, own.fitted, np.log(fitted)])
    is_flexible = problem.encoding.blocks or case.call.is_process or case.columns.shape[1] < 2
    basis = orthonormal((columns if is_flexible else case.columns) * root[:, None])

    def spread(values: np.ndarray, kept: np.ndarray | slice) -> np.ndarray:
        part, weighted = basis[kept], (values * root)[kept]
        return weighted - part @ np.linalg.lstsq(part, weighted)[0]

    # One wild value is no reason to change the scale of the others.
    kept = np.argsort(np.abs(spread(own.y, slice(None))))[: own.count - 1 - own.count // 200]
    plain, logged = (np.std(spread(each, kept)) + 1e-300 for each in (own.y, np.log(own.y)))
    gain = np.log(plain / logged) - np.mean(np.log(own.y[kept]))
    if gain < max(_LEAST_GAIN, _LEAST_TOTAL_GAIN / own.count):
        return None
    finding = Finding.of(_CHECK, "log scale", gain, _LEAST_GAIN, np.exp(-gain * own.count))
    evidence = (
        f"{case.response} is better described on the log scale (by {gain * own.count:.0f} in log "
        f"likelihood), since as it is the residuals show {listed(symptoms)}"
    )
    advice = case.call.stating(sigma=None).of_response("log({})").advice()
    return replace(finding, passed=False).advising(evidence, advice)
