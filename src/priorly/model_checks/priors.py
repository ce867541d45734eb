"""Coefficients that their prior decides, from how the posterior follows a power of the prior.

Kallioinen, Paananen, Bürkner and Vehtari, "Detecting and diagnosing prior and likelihood
sensitivity with power-scaling".
"""

from dataclasses import replace

import numpy as np
from scipy import special

from priorly.models import Linear, Values
from priorly.models.terms.coefficients import Coefficients

from .advice import Advice, literal
from .case import Case
from .findings import Finding, listed

# The prior's share of a coefficient's precision. One that was stated is meant to have a say.
_LEAST_SHARE, _LEAST_STATED_SHARE = 0.5, 0.8
# How many posterior sds it may pull a coefficient from where the data would have it.
_LEAST_PULL = 2.0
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


def _remedy(case: Case, at: int, is_stated: bool) -> tuple[str, Advice]:
    call, encoding = case.call, case.problem.encoding
    if is_stated:
        call = replace(call, unwritten=()).stating(prior=None, standardize=None)
        return "", call.advice("if that is not meant, compare with")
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
    return ", since the data hardly bound it", stated.advice("state what is plausible, as in")


def find_decisive_prior(case: Case, draws: Values) -> Finding | None:
    term, spec = case.problem.model.terms[0], case.problem.spec
    if not isinstance(term, Coefficients) or not len(term.centre) or len(draws["coef"]) < 100:
        return None
    draws = {name: each[:: -(-len(each) // _MOST_DRAWS)] for name, each in draws.items()}
    if (log_prior := _log_prior(term, draws)) is None or not np.ptp(log_prior):
        return None
    coef, log_prior = draws["coef"], log_prior - log_prior.mean()
    z = (coef - coef.mean(axis=0)) / np.maximum(coef.std(axis=0), 1e-300)
    z *= np.ptp(coef, axis=0) > 0
    # For a normal posterior, these are the prior's share of the precision, and its pull in sds.
    share, pull = -log_prior @ z**2 / len(z), np.abs(log_prior @ z) / len(z)
    # Their Monte Carlo error, allowing for draws that are worth a quarter of their number.
    error = log_prior.std() * np.sqrt(8 / len(z))
    is_own = isinstance(spec, Linear) and not getattr(spec.prior, "is_default", True)
    is_stated = np.full(coef.shape[1], is_own)
    for each in term.named:
        is_stated[each.rows] = True
    is_stated |= [
        f"coef[{name}]" in (spec.priors if spec else ()) for name in case.problem.encoding.columns
    ]
    limits = np.where(is_stated, _LEAST_STATED_SHARE, _LEAST_SHARE)
    excess = np.maximum(share / limits, pull / _LEAST_PULL)
    # Of columns that repeat each other, the later is the one to drop.
    decided = np.flatnonzero(excess >= max(1, 0.8 * excess.max()))
    at = decided[-1] if len(decided) else int(np.argmax(excess))
    is_pulled = pull[at] / _LEAST_PULL > share[at] / limits[at]
    size, limit = (pull[at], _LEAST_PULL) if is_pulled else (share[at], limits[at])
    names = [
        f"coef[{case.problem.encoding.columns[j]}]" for j in (decided if len(decided) else [at])
    ]
    finding = Finding.of(
        "prior", names[-1], size, float(limit), special.ndtr(-size / error) * len(share)
    )
    if finding.passed:
        return finding
    reason, advice = _remedy(case, at, bool(is_stated[at]))
    more = [f"{len(names) - _NAMED} more"] * (len(names) > _NAMED)
    how = (
        f"it pulls against the data by at least {size:.0f} sds"
        if is_pulled
        else f"it gives about {min(round(size, 1), 1):.0%} of the precision"
    )
    return finding.advising(
        f"The prior decides {listed(names[-_NAMED:] + more)} ({how}){reason}", advice
    )
