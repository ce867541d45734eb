"""Residuals that are alike from one time, or one row, to the next."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .advice import TABLE, Advice, Call, column, literal, spelled
from .case import Case
from .findings import Finding
from .inputs import Variable, number
from .structure import Score, score_test

_CHECK = "dependence along time"
_LEAST_AUTOCORRELATION, _LEAST_DRIFT = 0.2, 0.1
_MOST_LAGGED, _LEAST_PAIRS = 8, 10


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


def _along(time: Variable, group: Variable | None) -> _Order | None:
    """None unless nearly every row has a time of its own, and so one row before it."""
    count = len(time.values)
    levels = np.zeros(count) if group is None else group.values
    rows = np.lexsort((np.random.default_rng(0).random(count), time.values, levels))
    same = np.diff(levels[rows]) == 0
    if not same.any() or np.mean(np.diff(time.values[rows])[same] > 0) < 0.9:
        return None
    return _Order(time, group, rows[:-1][same], rows[1:][same])


def _is_sorted_by(y: np.ndarray) -> bool:
    """Wholly, or within a few groups, or with its least value's rows together."""
    steps = np.diff(y)
    few, many = sorted([steps[steps > 0], -steps[steps < 0]], key=len)
    # A trend has small steps against it, and a table sorted within groups has large ones.
    if len(few) <= 0.2 * len(many) and (not len(few) or few.mean() > 2 * many.mean()):
        return True
    is_least = y == y.min()
    return bool(is_least.sum() >= 10 and np.count_nonzero(np.diff(is_least)) <= 2)


def _orders(case: Case) -> Iterator[_Order | None]:
    panels = [x for x in (*case.groups, *case.spare, *case.inputs) if x.is_category]
    for time in (x for x in (*case.inputs, *case.spare) if x.is_time and not x.is_category):
        yield (whole := _along(time, None))
        groups = case.groups if whole else [each for each in panels if not each.is_time]
        yield next(filter(None, (_along(time, group) for group in groups)), None)
    # In a table that was sorted by its response, neighbours are alike whatever the model.
    if case.table.places is not None and not _is_sorted_by(case.residuals.y):
        earlier = np.flatnonzero(np.diff(case.table.places) == 1)
        yield _Order(None, None, earlier, earlier + 1)


def _autocorrelation(case: Case, order: _Order, looks: int) -> Finding:
    score = case.residuals.standardised
    products = score[:, order.earlier] * score[:, order.later]
    variance = max(np.mean(products**2), 1.0) if case.residuals.is_discrete else 1.0
    z = products.mean() * np.sqrt(products.shape[1] / variance)
    size, p_value = min(products.mean(), 0.99), special.ndtr(-z) * looks
    return Finding.of(_CHECK, order.name, size, _LEAST_AUTOCORRELATION, p_value)


def _drift(case: Case, order: _Order) -> Score:
    """The test of a smooth along time, which sees what is too slow and faint for neighbours."""
    time = order.time or number("", "", np.asarray(case.table.places))
    waves = np.arange(1, min(8, max(case.residuals.count // 6, 1), time.distinct - 1) + 1)
    return score_test(case, np.cos(np.pi * (time.ranks()[:, None] + 1) / 2 * waves))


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
    earlier = TABLE
    if order.time is not None and not (order.later > order.earlier).all():
        earlier += f".sort_values({literal(order.time.name)})"
    if order.group is not None:
        by = encoding.schema.formula.groupings.get(order.group.name, (order.group.name,))
        earlier += f".groupby({literal(list(by))})"
    earlier += f"[{literal([*response.sources, *names])}].shift().add_prefix({literal(prefix)})"
    return call.on(f"{TABLE}.join({earlier})", missing='"drop"').advice(
        "try the row before as inputs,"
    )


def _smoothed(case: Case, order: _Order) -> Call:
    call, code = (case.call, order.time.code) if order.time else case.call.numbering_rows()
    return call.adding(code if call.is_process else f"s({code})", code)


def find_autocorrelation(case: Case) -> tuple[Finding | None, Case]:
    orders = [each for each in _orders(case) if each and len(each.later) >= _LEAST_PAIRS]
    if not orders:
        return None, case

    def judged(order: _Order) -> Finding:
        p_value, share, _ = _drift(case, order)
        drift = Finding.of(_CHECK, order.name, share, _LEAST_DRIFT, 3 * len(orders) * p_value)
        steps = _autocorrelation(case, order, len(orders))
        return drift if steps.passed and not drift.passed else steps

    # A named time says more than the order of the rows does.
    finding, order = min(
        ((judged(each), each) for each in orders),
        key=lambda pair: (pair[0].passed, pair[1].time is None, pair[0].rank),
    )
    if finding.passed:
        return finding, case
    drift = _drift(case, order)
    smoothed = case.following(drift.pattern)
    left = _autocorrelation(smoothed, order, 1)
    is_smooth = left.size < min(0.15, finding.size / 2) or finding.limit == _LEAST_DRIFT
    if is_smooth and not (order.time and order.time.curve):
        evidence = (
            f"The residuals drift along {order.name}, which accounts for {drift.share:.0%} of the "
            "unexplained variance"
        )
        return finding.advising(evidence, _smoothed(case, order).advice()), smoothed
    evidence = (
        f"Each residual follows the last along {order.name} (autocorrelation {finding.size:.2f}), "
        "so intervals may be too narrow"
    )
    return finding.advising(evidence, _lagged(case, order)), case
