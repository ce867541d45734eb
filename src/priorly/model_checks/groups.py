"""Residuals that are alike within a group, or whose slope differs between groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from .case import Case, Pattern
from .findings import Finding
from .inputs import Variable

_LEAST_CORRELATION, _LEAST_EFFECT = 0.04, 0.4
_MOST_SLOPES = 4


class _Effect(NamedTuple):
    """A group's intercepts, or its slopes along an input."""

    group: Variable
    along: Variable | None
    weights: np.ndarray

    def pattern(self, case: Case) -> Pattern:
        """What each level's own effect would explain, shrunk to leave noise of the usual size."""
        levels, score = self.group.values, case.residuals.mean_score
        information = np.bincount(levels, self.weights**2) + 1e-300
        sums = np.bincount(levels, self.weights * score)
        kept = 1 - np.sqrt(min(np.mean(score**2) / np.mean(sums**2 / information), 1))
        explained = kept * (sums / information)[levels] * self.weights
        return Pattern((explained / np.maximum(case.residuals.slope, 1e-300))[:, None], explained)


def _effects(case: Case) -> Iterator[_Effect]:
    slope, y = case.residuals.slope, case.residuals.y
    for group in (each for each in case.spare if each.is_category):
        # Labels that were made from the response are no groups.
        if not _follows_response(group, y):
            yield _Effect(group, None, slope)
    blocks = case.problem.encoding.blocks
    for group in case.groups:
        own = {x for each in blocks if each.name == group.name for x in each.sources}
        inputs = [x for x in case.inputs if x.distinct == 2 or not x.is_category]
        for each in [x for x in inputs if x.sources.isdisjoint(own)][:_MOST_SLOPES]:
            x, information = each.indicators()[:, 0], slope**2 + 1e-300
            totals = np.bincount(group.values, information)
            means = np.bincount(group.values, x * information) / totals
            if np.std(centred := x - means[group.values]) > 0.1:
                yield _Effect(group, each, centred * slope)


def _follows_response(group: Variable, y: np.ndarray) -> bool:
    """Whether the levels are ranges of the response."""
    order = np.lexsort((group.values, y))
    return bool(np.count_nonzero(np.diff(group.values[order])) < group.distinct)


def _variance_within(case: Case, effect: _Effect) -> tuple[float, int]:
    """Of the standardised scores around each level's own effect, and its degrees of freedom."""
    own, levels = case.residuals, effect.group.values
    information = np.bincount(levels, effect.weights**2) + 1e-300
    sums = np.array([np.bincount(levels, each * effect.weights) for each in own.standardised])
    free = max(own.count - effect.group.distinct, 1)
    within = (own.count - np.mean(sums**2, axis=0) @ (1 / information)) / free
    # A likelihood of counts or levels has a variance of its own.
    return max(within, min(1 / np.mean(own.score**2), 1) if own.is_discrete else 1e-9), free


def _judged(case: Case, effect: _Effect, looks: int) -> Finding:
    """The mean product of two residuals in one level: the score test of a variance component.

    Its tail is an F's, with the larger of the variance that the model gives it and that
    which the residuals do once the effects are taken out.
    """
    group, along, weights = effect

    def pairs(values: np.ndarray) -> np.ndarray:
        return np.bincount(group.values, values) ** 2 - np.bincount(group.values, values**2)

    squares, weighted = pairs(weights**2), case.residuals.standardised * weights
    left = case.residuals.less(effect.pattern(case).explained).standardised * weights
    total = np.mean([pairs(each).sum() for each in weighted])
    variance = 2 * max(squares.sum(), np.mean([pairs(each**2).sum() for each in left]))
    freedom = squares.sum() ** 3 / np.sum(np.maximum(squares, 0) ** 1.5) ** 2
    within, free = _variance_within(case, effect)
    p_value = special.fdtrc(
        freedom, free, max(1 + total / within * np.sqrt(2 / freedom / variance), 0)
    )
    return Finding.of(
        "dependence within groups",
        group.name + (f", along {along.name}" if along else ""),
        min(total / squares.sum() * np.mean(weights**2), 0.99),
        case.least(_LEAST_CORRELATION, _LEAST_EFFECT),
        p_value * looks,
    )


class Grouped(NamedTuple):
    """The worst of the effects that the model lacks."""

    finding: Finding
    effect: _Effect

    def allowed_for(self, case: Case) -> Case:
        """The case in which tests know that the rows of a level are alike."""
        if self.finding.passed or self.effect.along is not None:
            return case
        return replace(case, clusters=(self.effect.group.values, self.finding.size))

    def taken_out(self, case: Case) -> Case:
        if self.finding.passed:
            return case
        return replace(case.following(self.effect.pattern(case)), clusters=None)


def find_groups(case: Case) -> Grouped | None:
    effects = list(_effects(case))
    if not effects:
        return None
    judged = (Grouped(_judged(case, each, len(effects)), each) for each in effects)
    finding, effect = min(judged, key=lambda each: each.finding.rank)
    group, along, intercepts = effect.group, effect.along, f"(1 | {effect.group.code})"
    if along is None:
        evidence = (
            f"Rows with the same {group.name} have like residuals (correlation "
            f"{finding.size:.2f}), so they are not independent and intervals may be too narrow"
        )
        call = case.linear_call.adding(intercepts)
    else:
        evidence = (
            f"The effect of {along.name} differs from one {group.name} to another, which accounts "
            f"for {finding.size:.0%} of the unexplained variance and makes its interval too narrow"
        )
        own = f"({int(case.call.has(intercepts))} + {along.code} | {group.code})"
        call = case.call.adding(own, intercepts)
    return Grouped(finding.advising(evidence, call.advice()), effect)
