"""Every check in turn, keeping the causes and not their symptoms."""

from typing import TypeGuard

import numpy as np

from priorly.models import Predictor, Values

from ..binding import Problem, observed
from .autocorrelation import find_autocorrelation
from .case import Case
from .findings import CHECKS, Finding, ModelCheck
from .groups import find_groups
from .noise import find_dispersion, find_miscoverage, find_unequal_variance, find_zeros
from .outliers import find_influence, find_outliers, without_most_influential
from .priors import find_decisive_prior
from .residuals import Residuals
from .response import find_wrong_kind, find_wrong_scale, is_skewed
from .source import Source, examined
from .structure import find_local_structure, find_missing_intercept, find_structure

_LEAST_ROWS = 5
_SYMPTOMS_OF_SCALE = ("bends", "interactions", "unequal variance", "outliers", "influential rows")


def _fails(finding: Finding | None) -> TypeGuard[Finding]:
    return finding is not None and not finding.passed


def _first_cause(*findings: Finding | None) -> list[Finding]:
    """Any concern after the first is taken for its symptom."""
    made = [each for each in findings if each is not None]
    first = next((each for each in made if each.concern), None)
    return [each if each is first else each.as_symptom() for each in made]


def _is_one_row(case: Case) -> bool:
    """Whether an influential row is all that is amiss in the mean. It tilts the fit, which leaves
    a pattern in all the others."""
    if not _fails(find_influence(case)):
        return False
    return not any(map(_fails, find_structure(without_most_influential(case))[0]))


def _of_the_mean(case: Case) -> tuple[list[Finding], Case]:
    """What the linear predictor lacks, and the case as it would be with that."""
    structure, mended = find_structure(case)
    groups = find_groups(mended)
    if groups is not None and not groups.finding.passed:
        # An omitted group would pass for a bend in any input that is constant within it.
        structure, mended = find_structure(groups.allowed_for(case))
        mended = groups.taken_out(mended)
    order, mended = find_autocorrelation(mended)
    found = [*structure, *_first_cause(groups and groups.finding, order)]
    failed, local = [(x.check, x.where) for x in found if _fails(x)], find_local_structure(mended)
    # Part of a ripple looks like a bend, for which an ordinary smooth would not do.
    if _fails(local) and failed in ([], [("bends", local.where)]):
        found = [each for each in found if each.check != local.check] + [local]
    return found, mended


def _of_the_noise(case: Case, lacks_terms: bool) -> list[Finding]:
    dispersion = find_dispersion(case)
    zeros = find_zeros(case, _fails(dispersion) and dispersion.where == "over")
    outliers, influence = find_outliers(case), find_influence(case)
    variance, rows = find_unequal_variance(case), [outliers, influence]
    if _fails(influence):
        without = without_most_influential(case)
        variance = find_unequal_variance(without)
        is_same = case.residuals.is_discrete and influence.where == outliers.where
        is_alone = is_same or find_outliers(without).passed
        rows = [influence, outliers] if is_alone else rows
    others = [variance, *rows, find_miscoverage(case)]
    if lacks_terms and case.residuals.is_discrete:
        # Only the scores were mended, and these checks read the chances of single values.
        return [*_first_cause(dispersion), *(x.as_symptom() for x in (zeros, *others) if x)]
    return _first_cause(zeros, dispersion, *others)


def _findings(case: Case, draws: Values) -> list[Finding]:
    kind, prior = find_wrong_kind(case), find_decisive_prior(case, draws)
    if _is_one_row(case):
        mean, mended = _of_the_mean(without_most_influential(case))[0], case
    else:
        mean, mended = _of_the_mean(case)
    found = [*mean, *_of_the_noise(mended, any(map(_fails, mean)))]
    if kind.passed or kind.where == "amounts":
        symptoms = [x.check for x in found if _fails(x) and x.check in _SYMPTOMS_OF_SCALE]
        symptoms += ["skew"] * (not case.residuals.is_discrete and is_skewed(mended))
        kind = (symptoms and find_wrong_scale(mended, symptoms)) or kind
    if not kind.passed:
        found = [x if x.check.startswith("dependence") else x.as_symptom() for x in found]
    if _fails(intercept := find_missing_intercept(case)):
        kind, found = kind.as_symptom(), [each.as_symptom() for each in found]
    return sorted(
        filter(None, [intercept, kind, *found, prior]), key=lambda each: CHECKS.index(each.check)
    )


def check_model(
    problem: Problem,
    predictor: Predictor,
    draws: Values,
    source: Source | None,
    known: tuple[Finding, ...] | None = None,
) -> ModelCheck:
    """`known` are the findings of a saved fit, whose file lacks the table's unused columns."""
    table = examined(problem, source)
    total = len(next(iter(draws.values())))
    with np.errstate(all="ignore"):
        is_costly = bool(problem.model.row_variables)
        residuals = Residuals.of(predictor, observed(table.rows), total, is_costly)
        frame = residuals.frame(table.index)
        if residuals.count < _LEAST_ROWS:
            return ModelCheck((), frame, unchecked=f"it has fewer than {_LEAST_ROWS} rows")
        if not np.std(frame["observed"] - frame["fitted"]) > 1e-6 * np.std(frame["observed"]) > 0:
            return ModelCheck((), frame, unchecked="the response has no noise to examine")
        findings = known or tuple(_findings(Case.of(problem, table, residuals), draws))
    return ModelCheck(findings, frame, problem.num_rows)
