"""Every check in turn, keeping the causes and not their symptoms."""

from typing import TypeGuard

import numpy as np

from priorly.models import Predictor, Values

from ..binding import Problem, observed
from .case import Case
from .dependence import find_autocorrelation, find_groups
from .findings import CHECKS, Finding, ModelCheck
from .noise import find_dispersion, find_miscoverage, find_unequal_variance, find_zeros
from .outliers import find_influence, find_outliers
from .priors import find_decisive_prior
from .residuals import Residuals
from .response import find_wrong_kind, find_wrong_scale, is_skewed
from .source import Source, examined
from .structure import find_local_structure, find_structure

_LEAST_ROWS = 5
_SYMPTOMS_OF_SCALE = ("bends", "interactions", "unequal variance", "outliers", "influential rows")


def _fails(finding: Finding | None) -> TypeGuard[Finding]:
    return finding is not None and not finding.passed


def _first_cause(*findings: Finding | None) -> list[Finding]:
    """Any failure after the first is taken for its symptom."""
    made = [each for each in findings if each is not None]
    first = next(filter(_fails, made), None)
    return [each if each is first else each.as_symptom() for each in made]


def _of_the_mean(case: Case) -> tuple[list[Finding], Case]:
    """What the linear predictor lacks, and the case as it would be with that."""
    # An omitted group would pass for a bend in any input that is constant within it.
    groups, grouped = find_groups(case)
    if _fails(groups):
        _, straightened = find_structure(case)
        if not _fails(again := find_groups(straightened)[0]):
            groups, grouped = again, case
    structure, case = find_structure(grouped)
    order, case = find_autocorrelation(case)
    found = [*structure, *_first_cause(groups, order)]
    if not any(map(_fails, found)) and _fails(local := find_local_structure(case)):
        found = [each for each in found if each.check != local.check] + [local]
    return found, case


def _of_the_noise(case: Case, is_mended: bool) -> list[Finding]:
    """`is_mended` says that the mean lacks something, which chances of single values ignore."""
    dispersion = find_dispersion(case)
    zeros = find_zeros(case, _fails(dispersion) and dispersion.where == "over")
    influence, outliers = find_influence(case), find_outliers(case)
    rows = (
        [influence, outliers]
        if _fails(influence) and influence.where == outliers.where and case.span.shape[1]
        else [outliers, influence]
    )
    found = _first_cause(
        zeros, dispersion, find_unequal_variance(case), *rows, find_miscoverage(case)
    )
    if is_mended and case.residuals.is_discrete:
        return [
            *_first_cause(dispersion),
            *(x.as_symptom() for x in found if x.check != "dispersion"),
        ]
    return found


def _findings(case: Case, draws: Values) -> list[Finding]:
    kind, prior = find_wrong_kind(case), find_decisive_prior(case, draws)
    mean, mended = _of_the_mean(case)
    found = [*mean, *_of_the_noise(mended, any(map(_fails, mean)))]
    if kind.passed or kind.where == "amounts":
        symptoms = [x.check for x in found if _fails(x) and x.check in _SYMPTOMS_OF_SCALE]
        symptoms += ["skew"] * (not case.residuals.is_discrete and is_skewed(mended))
        kind = (symptoms and find_wrong_scale(mended, symptoms)) or kind
    if not kind.passed:
        found = [x if x.check.startswith("dependence") else x.as_symptom() for x in found]
    return sorted(filter(None, [kind, *found, prior]), key=lambda each: CHECKS.index(each.check))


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
        findings = known or tuple(_findings(Case.of(problem, table, residuals), draws))
    return ModelCheck(findings, frame, problem.num_rows)
