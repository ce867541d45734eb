"""Bends and interactions that are left in the residuals, by score tests."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from priorly.inference.approximation.residual_structure import residual_structure

from .advice import Call, column
from .case import Case, Pattern, orthonormal
from .findings import Finding, listed
from .inputs import Variable

# Of the residuals' variance. A response of a few levels says less a row, so less matters.
_LEAST_SHARE, _LEAST_SHARE_OF_LEVELS = 0.02, 0.01
_LEAST_LOCAL_SHARE, _LEAST_EFFECT = 0.05, 0.3
_DEGREE = 6
_MOST_PAIRED, _MOST_PRODUCTS, _MOST_FOUND = 14, 30, 4
_NEIGHBOUR_INPUTS, _NEIGHBOUR_ROWS = 4, 2000


class Candidate(NamedTuple):
    """A bend along one variable, of some degree, or an interaction of two."""

    variables: tuple[Variable, ...]
    degree: int = 0

    @property
    def check(self) -> str:
        return "bends" if self.degree else "interactions"

    @property
    def name(self) -> str:
        return " with ".join(each.name for each in self.variables)

    def columns(self) -> np.ndarray:
        first, last = self.variables[0].indicators(), self.variables[-1].indicators()
        if self.degree > 2:
            return legendre.legvander(self.variables[0].ranks(), self.degree)[:, 1:]
        return (first[:, :, None] * last[:, None, :]).reshape(len(first), -1)


class Score(NamedTuple):
    p_value: float
    share: float
    pattern: Pattern


def score_test(case: Case, columns: np.ndarray) -> Score:
    """Whether the columns would improve the fit.

    Each direction's variance is the larger of the model's and the jackknife's, so that neither
    unequal variance nor one outlier passes for structure.
    """
    residuals = case.residuals
    basis = orthonormal(columns * residuals.slope[:, None], case.span)
    added, sums = basis.shape[1], residuals.mean_score @ basis
    free, pattern = residuals.count - case.span.shape[1] - added, Pattern(columns, basis @ sums)
    if not added or free < 4:
        return Score(1.0, 0.0, pattern)
    left = residuals.mean_score - pattern.explained
    usual = (left @ left + residuals.unsettled.sum()) / (residuals.count - added)
    usual = max(usual, 1.0) if residuals.is_discrete else usual
    jackknife = (
        left / np.maximum(1 - case.leverage - (basis**2).sum(axis=1), 1e-6)
    ) ** 2 @ basis**2
    variances = usual * case.design_effects(basis)
    statistic = np.sum(sums**2 / np.maximum(variances, jackknife))
    share = max(sums @ sums - np.sum(variances), 0) / (residuals.count * usual + sums @ sums)
    return Score(special.fdtrc(added, free, statistic / added), share, pattern)


def find_missing_intercept(case: Case) -> Finding | None:
    if case.problem.encoding.intercept or case.residuals.likelihood.response == "ordered":
        return None
    p_value, share, _ = score_test(case, np.ones((case.residuals.count, 1)))
    evidence = f"The lack of an intercept accounts for {share:.0%} of the unexplained variance"
    call = case.call.stating(intercept=None, mean=None)
    call = call if "intercept" in case.call.options else call.adding("1", "0")
    return Finding.of("intercept", "", share, _LEAST_SHARE, p_value).advising(
        evidence, call.advice()
    )


def _candidates(case: Case) -> Iterator[Candidate]:
    for each in case.inputs:
        if not each.is_category and each.distinct > 2:
            yield Candidate((each,), 2)
            if each.distinct > 3:
                yield Candidate((each,), min(_DEGREE, each.distinct - 1))
    few = [x for x in case.inputs if not x.is_category or x.distinct <= _MOST_PRODUCTS]
    for pair in itertools.combinations(few[:_MOST_PAIRED], 2):
        products = np.prod([each.distinct - 1 if each.is_category else 1 for each in pair])
        if products <= min(_MOST_PRODUCTS, case.residuals.count / 5):
            yield Candidate(pair)


def _rippled(call: Call, each: Variable) -> Call:
    """More knots or, failing a smooth, a process, which is slower but follows more turns."""
    if not each.curve.startswith(("s(", "gp(")):
        return call.adding(f"s({each.code}, k=60)", each.curve or each.code)
    return call.adding(f"gp({each.code})", each.curve * ("by=" not in each.curve))


def _curved(call: Call, each: Variable) -> Call:
    if each.curve.startswith("s(") and each.distinct > 20:
        return _rippled(call, each)
    if each.distinct <= 4 and call.has(each.code) and each.code == column(each.name):
        return call.adding(f"C({each.code})", each.code)
    return call.adding(f"s({each.code})", "" if "gp(" in each.curve else each.curve or each.code)


def _changed(case: Case, found: list[Candidate]) -> Call:
    call = case.call
    if call.is_process:
        return _rougher(call)
    for each in found:
        codes = [variable.code for variable in each.variables]
        call = _curved(call, each.variables[0]) if each.degree else call.adding(":".join(codes))
    return call


def _rougher(call: Call) -> Call:
    """A GP with the default kernel, or if it had that, with a rougher one."""
    if "kernel" in call.unwritten:
        return replace(call, unwritten=())
    return call.stating(kernel="priorly.kernels.Matern(nu=0.5)")


def _evidence(found: list[Candidate], share: float) -> str:
    if found[0].degree:
        what = f"The residuals bend along {listed([each.name for each in found])}"
    else:
        pairs = [" depends on ".join(x.name for x in each.variables) for each in found]
        what = "The effect of " + ", and that of ".join(pairs)
    return f"{what}, which accounts for {share:.0%} of the unexplained variance"


def find_structure(case: Case) -> tuple[list[Finding], Case]:
    """The strongest pattern is taken out before the next is judged, so that each is a cause."""
    candidates = list(_candidates(case))
    looks = {k: sum(x.check == k for x in candidates) for k in ("bends", "interactions")}
    has_levels = case.residuals.likelihood.scores is not None
    limit = case.least(_LEAST_SHARE_OF_LEVELS if has_levels else _LEAST_SHARE, _LEAST_EFFECT)

    def judged(each: Candidate, case: Case) -> Finding:
        p_value, share, _ = score_test(case, each.columns())
        return Finding.of(each.check, each.name, share, limit, p_value * looks[each.check])

    first, worst = case, dict[str, Finding]()
    found: dict[str, list[Candidate]] = {}
    shares, left = dict.fromkeys(looks, 0.0), 1.0
    for _ in range(_MOST_FOUND):
        results = [(judged(each, case), each) for each in candidates]
        results.sort(key=lambda pair: pair[0].rank)
        for finding, _ in results:
            if finding.check not in found:
                worst[finding.check] = next(x for x, _ in results if x.check == finding.check)
        if not results or results[0][0].passed:
            break
        finding, best = results[0]
        found.setdefault(best.check, []).append(best)
        shares[best.check] += left * finding.size
        left *= 1 - finding.size
        # A smooth would follow more than the test's own few columns do.
        whole = Candidate(best.variables, min(_DEGREE, best.variables[0].distinct - 1))
        columns = np.hstack([best.columns(), whole.columns()]) if best.degree else best.columns()
        case = case.following(score_test(case, columns).pattern)
        candidates = [each for each in candidates if each.name != best.name]
    for check, own in found.items():
        advice = _changed(first, own).advice()
        worst[check] = worst[check].advising(_evidence(own, shares[check]), advice)
    return list(worst.values()), case


def find_local_structure(case: Case) -> Finding | None:
    """Ripples and patches, which are too fine for a few columns to follow."""
    inputs = [x for x in case.inputs if not x.is_category and x.distinct > 20][:_NEIGHBOUR_INPUTS]
    if not inputs or case.residuals.count < 50:
        return None
    rows = np.random.default_rng(0).permutation(case.residuals.count)[:_NEIGHBOUR_ROWS]
    X = np.column_stack([each.values[rows] for each in inputs])
    score = np.clip(case.residuals.normal[:, rows].mean(axis=0), -4, 4)
    found = residual_structure(X, score, range(len(inputs)))
    # Structure along one input also shows among any that include it.
    best = min(
        (x for x in found if x.z >= 0.8 * found[0].z),
        key=lambda x: len(x.columns),
        default=found[0],
    )
    own = [inputs[at] for at in best.columns]
    names = listed([each.name for each in own])
    # The statistic's upper tail is heavier than the normal's.
    p_value = special.ndtr(-found[0].z / 1.15) * len(found)
    check = "bends" if len(own) == 1 else "interactions"
    finding = Finding.of(check, names, best.share, _LEAST_LOCAL_SHARE, p_value)
    if case.call.is_process:
        call = _rougher(case.call)
    elif len(own) == 1:
        call = _rippled(case.call, own[0])
    else:
        call = case.call.adding(f"gp({', '.join(each.code for each in own[:3])})")
    evidence = (
        f"Rows that lie close in {names} have like residuals (correlation {best.share:.2f}), "
        "so the model misses a finer pattern"
    )
    return finding.advising(evidence, call.advice())
