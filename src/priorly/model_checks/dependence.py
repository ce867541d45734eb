"""Residuals that are alike within a group, or from one time to the next."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .advice import Advice, Call, column, literal, spelled
from .case import Case, Pattern
from .findings import Finding
from .inputs import Variable, number
from .structure import score_test

_LEAST_CORRELATION_IN_GROUPS, _LEAST_AUTOCORRELATION = 0.04, 0.2
_MOST_SLOPES = 4
_MOST_LAGGED = 8
_LEAST_PAIRS = 10


def _standardised(case: Case) -> np.ndarray:
    score = case.residuals.score
    return score / np.sqrt(np.mean(score**2, axis=1, keepdims=True))


def _within(case: Case, group: Variable, weights: np.ndarray) -> tuple[float, float]:
    """The p-value and the size of the mean product of two residuals in one level.

    This is the score test of a variance component. Its tail is a chi-square's, with the larger of
    the variance that the model gives it and that which the residuals do.
    """

    def pairs(values: np.ndarray) -> np.ndarray:
        return np.bincount(group.values, values) ** 2 - np.bincount(group.values, values**2)

    squares = pairs(weights**2)
    if squares.sum() <= 0:
        return 1.0, 0.0
    weighted = _standardised(case) * weights
    total = np.mean([pairs(each).sum() for each in weighted])
    variance = 2 * max(squares.sum(), np.mean([pairs(each**2).sum() for each in weighted]))
    freedom = squares.sum() ** 3 / np.sum(np.maximum(squares, 0) ** 1.5) ** 2
    p_value = special.chdtrc(freedom, max(freedom + total * np.sqrt(2 * freedom / variance), 0))
    return p_value, min(total / squares.sum() * np.mean(weights**2), 0.99)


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
        for each in [x for x in inputs if not any(name in x.name for name in own)][:_MOST_SLOPES]:
            x, information = each.indicators()[:, 0], slope**2 + 1e-300
            means = np.bincount(group.values, x * information) / np.bincount(
                group.values, information
            )
            if np.std(centred := x - means[group.values]) > 0.1:
                yield _Effect(group, each, centred * slope)


def _follows_response(group: Variable, y: np.ndarray) -> bool:
    """Whether the levels are ranges of the response."""
    order = np.lexsort((group.values, y))
    return bool(np.count_nonzero(np.diff(group.values[order])) < group.distinct)


def find_groups(case: Case) -> tuple[Finding | None, Case]:
    effects = list(_effects(case))
    if not effects:
        return None, case

    def judged(effect: _Effect) -> Finding:
        p_value, size = _within(case, effect.group, effect.weights)
        where = effect.group.name + (f", along {effect.along.name}" if effect.along else "")
        check, limit = "dependence within groups", _LEAST_CORRELATION_IN_GROUPS
        return Finding.of(check, where, size, limit, p_value * len(effects))

    finding, effect = min(((judged(x), x) for x in effects), key=lambda pair: _rank(pair[0]))
    if finding.passed:
        return finding, case
    group, along = effect.group, effect.along
    if along is None:
        evidence = (
            f"Rows with the same {group.name} have like residuals (correlation "
            f"{finding.size:.2f}), so they are not independent and intervals may be too narrow"
        )
        call = case.linear_call.adding(f"(1 | {group.code})")
    else:
        evidence = (
            f"The effect of {along.name} differs from one {group.name} to another, which accounts "
            f"for {finding.size:.0%} of the unexplained variance and makes its interval too narrow"
        )
        plain = f"(1 | {group.code})"
        call = case.call.adding(f"(1 + {along.code} | {group.code})", plain)
        if len(call.right) > len(f"{case.call.right} + {plain}") + len(along.code):
            call = case.call.adding(f"(0 + {along.code} | {group.code})")
    return finding.advising(evidence, call.advice()), case.following(effect.pattern(case))


def _rank(finding: Finding) -> tuple[bool, float]:
    return finding.passed, finding.p_value if finding.passed else -finding.size


class _Order(NamedTuple):
    """The rows along a time or, if that is None, as the table has them; within a group, if any."""

    time: Variable | None
    group: Variable | None
    earlier: np.ndarray
    later: np.ndarray

    @property
    def name(self) -> str:
        along = self.time.name if self.time else "the order of the rows"
        return along + (f" within each {self.group.name}" if self.group else "")


def _orders(case: Case) -> Iterator[_Order]:
    count, places = case.residuals.count, case.table.places
    times = [x for x in (*case.inputs, *case.spare) if x.is_time and not x.is_category]
    panels = [x for x in (*case.groups, *case.spare, *case.inputs) if x.is_category]
    for time in times:
        # Only where each row has a time of its own is there one row before it.
        for group in (
            [None] if time.distinct > 0.9 * count else [x for x in panels if not x.is_time]
        ):
            levels = np.zeros(count) if group is None else group.values
            rows = np.lexsort((np.random.default_rng(0).random(count), time.values, levels))
            same = np.diff(levels[rows]) == 0
            if same.any() and np.mean(np.diff(time.values[rows])[same] > 0) > 0.9:
                yield _Order(time, group, rows[:-1][same], rows[1:][same])
                break
        if time.distinct > 0.9 * count and case.groups:
            levels = case.groups[0].values
            rows = np.lexsort((time.values, levels))
            same = np.diff(levels[rows]) == 0
            yield _Order(time, case.groups[0], rows[:-1][same], rows[1:][same])
    steps = np.diff(case.residuals.y)
    rises, falls = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    # In a table that was sorted by its response, neighbours are alike whatever the model.
    if places is not None and rises > 0.2 * falls and falls > 3:
        earlier = np.flatnonzero(np.diff(places) == 1)
        yield _Order(None, None, earlier, earlier + 1)


def _autocorrelation(case: Case, order: _Order, looks: int) -> Finding:
    score = _standardised(case)
    products = score[:, order.earlier] * score[:, order.later]
    variance = max(np.mean(products**2), 1.0) if case.residuals.is_discrete else 1.0
    z = products.mean() * np.sqrt(products.shape[1] / variance)
    size, p_value = min(products.mean(), 0.99), special.ndtr(-z) * looks
    return Finding.of("dependence along time", order.name, size, _LEAST_AUTOCORRELATION, p_value)


def _drift(case: Case, time: Variable) -> Pattern:
    """What a smooth along time would explain."""
    waves = np.arange(1, min(12, case.residuals.count // 6) + 1)
    return score_test(case, np.cos(np.pi * (time.ranks()[:, None] + 1) / 2 * waves)).pattern


def _lagged(case: Case, order: _Order) -> Advice:
    """Durbin's regression on the row before, which is exact for autoregressive noise."""
    encoding, call = case.problem.encoding, case.call
    prefix = "last_" if not any(name.startswith("last_") for name in call.taken) else "lagged_"
    response = encoding.schema.formula.response
    plain = [
        x for x in case.inputs if x.name in encoding.inputs and not (x.is_category or x.is_time)
    ]
    names = [x.name for x in plain[:_MOST_LAGGED]]

    def renamed(word: re.Match) -> str:
        name = word[0].strip("`")
        return column(prefix + name) if name in response.sources else word[0]

    lag = re.sub(r"`[^`]*`|[\w.]++(?!\()", renamed, spelled(response))
    if case.residuals.likelihood.size_is == "exposure":
        lag = f"log1p({lag})"
    for term in (lag, *(column(prefix + name) for name in names)):
        call = call.adding(term)
    earlier = "{}"
    if order.time is not None and not (order.later > order.earlier).all():
        earlier += f".sort_values({literal(order.time.name)})"
    if order.group is not None:
        by = encoding.schema.formula.groupings.get(order.group.name, (order.group.name,))
        earlier += f".groupby({literal(list(by))})"
    earlier += f"[{literal([*response.sources, *names])}].shift().add_prefix({literal(prefix)})"
    return call.on(f"{{}}.join({earlier})", missing='"drop"').advice(
        "try the row before as inputs,"
    )


def _smoothed(case: Case, order: _Order) -> Call:
    call, code = (case.call, order.time.code) if order.time else case.call.numbering_rows()
    return call.adding(code if call.is_process else f"s({code})", code)


def find_autocorrelation(case: Case) -> tuple[Finding | None, Case]:
    orders = [each for each in _orders(case) if len(each.later) >= _LEAST_PAIRS]
    if not orders:
        return None, case
    judged = [(_autocorrelation(case, each, len(orders)), each) for each in orders]
    # A named time says more than the order of the rows does.
    finding, order = min(judged, key=lambda x: (x[0].passed, x[1].time is None, _rank(x[0])))
    if finding.passed:
        return finding, case
    time = order.time or number("", "", np.asarray(case.table.places))
    smoothed = case.following(_drift(case, time))
    if not time.curve and _autocorrelation(smoothed, order, 1).size < min(0.1, finding.size / 3):
        evidence = f"The residuals drift along {order.name}"
        advice, case = _smoothed(case, order).advice(), smoothed
    else:
        evidence = f"Each residual follows the last along {order.name}"
        advice = _lagged(case, order)
    evidence += f" (autocorrelation {finding.size:.2f}), so intervals may be too narrow"
    return finding.advising(evidence, advice), case
