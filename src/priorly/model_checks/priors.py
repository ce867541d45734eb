"""Coefficients that their prior decides, from how the posterior follows a power of the prior.

Kallioinen, Paananen, Bürkner and Vehtari, "Detecting and diagnosing prior and likelihood
sensitivity with power-scaling".
"""

from dataclasses import replace

import numpy as np
from scipy import special

from priorly.inference.checks.separation import separation_notes
from priorly.models import Linear, Values
from priorly.models.terms.coefficients import Coefficients

from ..binding import observed
from .advice import Advice, literal
from .case import Case
from .findings import Finding, listed

# The prior's share of a coefficient's precision. One that was stated is meant to have a say.
_LEAST_SHARE, _LEAST_STATED_SHARE = 0.5, 0.8
# The gap between the prior and the data, in sds of their difference.
_LEAST_CONFLICT = 3.0
_MOST_DRAWS, _NAMED = 4000, 3


def _log_prior(term: Coefficients, draws: Values) -> np.ndarray | None:
    """Of the coefficients, up to a constant. None if it is flat, or its scale is learned."""
    scales = term.scales(1.0)
    if term.prior.is_gaussian and not (term.named or scales.inferred()):
        # As the term would give it, without compiling.
        weights = term.weights_of(draws["coef"])[:, term.flats :]
        return -np.sum(weights**2, axis=1) / (2 * scales.at(draws)[1] ** 2)
    parts = [each for name, each in term.log_outermost_prior(draws).items() if name != "intercept"]
    return np.sum(parts, axis=0) if parts else None


def _remedy(case: Case, at: int, is_stated: bool, is_conflict: bool) -> tuple[str, Advice]:
    call, encoding = case.call, case.problem.encoding
    if is_stated:
        call = replace(call, unwritten=()).stating(prior=None, standardize=None)
        return "", call.advice("if that is not meant, compare with")
    if is_conflict:
        freed = call.stating(unpenalized=literal([encoding.terms[at]]))
        return "", freed.advice()
    X = case.table.rows.X[:, : len(encoding.columns)]
    centred = X - X.mean(axis=0)
    others = np.delete(centred, at, axis=1)
    left = centred[:, at] - others @ np.linalg.lstsq(others, centred[:, at])[0]
    if left @ left <= 0.05 * np.sum(centred[:, at] ** 2):
        dropped = call.dropping(encoding.design.columns[at].term)
        return f", since other columns all but repeat {encoding.columns[at]}", dropped.advice()
    unit = np.ptp(X[:, at]) if len(np.unique(X[:, at])) == 2 else X[:, at].std()
    spread = case.residuals.y.std() if case.residuals.likelihood.is_additive else 1.0
    prior = f"numpyro.distributions.Normal(0, {spread / unit:.2g})"
    stated = call.stating(priors=f"{{{literal(f'coef[{encoding.columns[at]}]')}: {prior}}}")
    return ", since the data set few bounds", stated.advice("state what is plausible, as in")


def _are_stated(case: Case, term: Coefficients) -> np.ndarray:
    """For each coefficient, whether the user gave its prior in numbers."""
    spec = case.problem.spec
    named = spec.priors if spec else {}
    is_own = isinstance(spec, Linear) and not getattr(spec.prior, "is_default", True)
    stated = np.array([f"coef[{name}]" in named for name in case.problem.encoding.columns])
    for each in term.named:
        stated[each.rows] = True
    return stated | is_own | ("coef" in named)


def _is_separated(case: Case) -> bool:
    rows = observed(case.table.rows)
    return bool(separation_notes(case.residuals.likelihood, rows, case.problem.columns))


def _share_of_the_rows(case: Case, coef: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Of the chosen coefficients' precision, by the likelihood's curvature."""
    X, slope = case.table.rows.X[:, : coef.shape[1]], case.residuals.slope
    X = X - case.problem.encoding.intercept * np.average(X, axis=0, weights=slope**2 + 1e-300)
    centred = coef - coef.mean(axis=0)
    covariances = centred.T @ centred[:, chosen] / len(coef)
    mean_square = np.mean((slope[:, None] * (X @ covariances)) ** 2, axis=0)
    return case.problem.num_rows * mean_square / centred[:, chosen].var(axis=0)


def find_decisive_prior(case: Case, draws: Values) -> Finding | None:
    term, columns = case.problem.model.terms[0], case.problem.encoding.columns
    if not isinstance(term, Coefficients) or not len(term.centre) or len(draws["coef"]) < 100:
        return None
    draws = {name: each[:: -(-len(each) // _MOST_DRAWS)] for name, each in draws.items()}
    if (log_prior := _log_prior(term, draws)) is None or not np.ptp(log_prior):
        return None
    coef, log_prior, stated = draws["coef"], log_prior - log_prior.mean(), _are_stated(case, term)
    z = (coef - coef.mean(axis=0)) / np.maximum(coef.std(axis=0), 1e-300)
    z *= np.ptp(coef, axis=0) > 0
    # For a normal posterior, these are the prior's share of the precision, and its pull in sds.
    share, pull = -log_prior @ z**2 / len(z), np.abs(log_prior @ z) / len(z)
    # Their Monte Carlo error, allowing for draws that are worth a quarter of their number.
    error = log_prior.std() * np.sqrt(8 / len(z))
    limits, bounded = np.where(stated, _LEAST_STATED_SHARE, _LEAST_SHARE), np.clip(share, 0.1, 0.9)
    is_separated = (share.max() >= _LEAST_SHARE or pull.max() > 0.5) and _is_separated(case)
    # A skewed posterior's tail follows the prior even where its bulk does not. Under separation
    # all of it does, and a stated prior is the remedy.
    doubted = np.flatnonzero((share >= _LEAST_SHARE) & (stated | (not is_separated)))
    share[doubted] = np.minimum(share[doubted], 1 - _share_of_the_rows(case, coef, doubted))
    conflict = pull / np.sqrt(bounded * (1 - bounded))

    def judged(at: int, size: float, limit: float, effect: float) -> Finding:
        p_value = special.ndtr(-effect / error) * len(columns)
        return Finding.of("prior", f"coef[{columns[at]}]", size, float(limit), p_value)

    everyone = range(len(columns))
    dominated = [judged(j, share[j], limits[j], share[j]) for j in everyone]
    contradicted = [judged(j, conflict[j], _LEAST_CONFLICT, pull[j]) for j in everyone]
    is_conflict = all(each.passed for each in dominated)
    found = contradicted if is_conflict else dominated
    if not (failed := [j for j in everyone if not found[j].passed]):
        return max(dominated, key=lambda each: each.size / each.limit)
    # Of columns that repeat each other, the later is the one to drop.
    most = max(found[j].size for j in failed)
    at = max(j for j in failed if found[j].size >= 0.8 * most)
    names = [found[j].where for j in failed]
    subject = listed(names[:_NAMED] + [f"{len(names) - _NAMED} more"] * (len(names) > _NAMED))
    reason, advice = _remedy(case, at, bool(stated[at]), is_conflict and not is_separated)
    given = min(round(share[at], 1), 1)
    evidence = (
        f"The prior decides {subject} against the data, which lie {conflict[at]:.1f} sds from it"
        if is_conflict
        else f"The prior decides {subject}, and gives {given:.0%} of the precision"
    )
    return found[at].advising(evidence + reason, advice)
