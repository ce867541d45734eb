"""Whether the chains have converged: ArviZ's rank R-hat, effective sample sizes and BFMI."""

import functools
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from priorly.models import row_blocks

from ..chains import Records
from .verdict import Check

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.005
MIN_BFMI = 0.3

# For a variable with several values, the name of each.
Labels = Mapping[str, Sequence[str]]


def by_parameter(draws: Records, labels: Labels) -> tuple[list[str], np.ndarray]:
    """Names, and an array of parameters by chains by draws."""
    names: list[str] = []
    parts = []
    for name, values in draws.items():
        if values.ndim == 2:
            names.append(name)
            parts.append(values[None])
            continue
        values = values.reshape(*values.shape[:2], np.prod(values.shape[2:]))
        own = labels.get(name, range(values.shape[2]))
        names += [f"{name}[{label}]" for label in own]
        parts.append(np.moveaxis(values, 2, 0))
    # Given no `out`, this would keep the draws' layout, and need a second copy.
    shape = (len(names), *parts[0].shape[1:])
    return names, np.concatenate(parts, out=np.empty(shape, np.result_type(*parts)))


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalise each row, with ties averaged; and the rows sorted.

    ArviZ would rank each parameter three times over, one by one, which takes longer than sampling.
    """
    count = values.shape[1]
    # Entry k is for the average rank k / 2 + 1.
    scores = _half_rank_scores(count)
    result, ordered = np.empty_like(values), np.empty_like(values)
    for row, own, ascending in zip(values, result, ordered, strict=True):
        order = row.argsort()
        row.take(order, out=ascending)
        differs = ascending[1:] != ascending[:-1]
        if differs.all():
            own[order] = scores[::2]
        else:
            ends = np.concatenate([[0], np.flatnonzero(differs) + 1, [count]])
            own[order] = np.repeat(scores[ends[:-1] + ends[1:] - 1], np.diff(ends))
    return result, ordered


@functools.lru_cache(maxsize=4)
def _half_rank_scores(count: int) -> np.ndarray:
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _statistics(values: np.ndarray) -> np.ndarray:
    """Rank R-hat, and the bulk and tail effective sample sizes, of split chains."""
    half = values.shape[2] // 2
    shape = (len(values), 2 * values.shape[1], half)
    split = np.stack([values[:, :, :half], values[:, :, -half:]], axis=2).reshape(len(values), -1)
    scores, ordered = _normal_scores(split)
    count = split.shape[1]
    folded, _ = _normal_scores(
        np.abs(split - ordered[:, count // 2 - 1 : count // 2 + 1].mean(axis=1)[:, None])
    )
    tails = [split <= ordered[:, [int(prob * (count - 1))]] for prob in (0.05, 0.95)]
    with np.errstate(all="ignore"):
        rhats = [array_stats.rhat(z.reshape(shape), method="identity") for z in (scores, folded)]
        sizes = [array_stats.ess(z.reshape(shape), method="identity") for z in (scores, *tails)]
    return np.array([np.maximum(*rhats), sizes[0], np.minimum(sizes[1], sizes[2])])


class Convergence(NamedTuple):
    """One value for each parameter that the draws do not hold exactly constant by design."""

    names: list[str]
    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    stuck: np.ndarray

    @classmethod
    def of(cls, draws: Records, labels: Labels, constants: Container[str] = ()) -> "Convergence":
        names, values = by_parameter(draws, labels)
        # A parameter that cannot be estimated is reported as exactly zero.
        estimated = values.any(axis=(1, 2)) & np.array([name not in constants for name in names])
        if not estimated.all():
            names, values = np.array(names)[estimated].tolist(), values[estimated]
        stuck = ~(np.ptp(values, axis=2) > 0).all(axis=1) | ~np.isfinite(values).all(axis=(1, 2))
        # A few parameters at a time stay in the processor's cache.
        rhat, bulk, tail = np.hstack(
            [_statistics(values[block]) for block in row_blocks(len(values), 8)]
        )
        # ArviZ gives a chain that never moves a full effective sample size.
        return cls(names, np.where(stuck, np.inf, rhat), bulk * ~stuck, tail * ~stuck, stuck)

    def shortfall(self, target_ess: float) -> float:
        """How many times longer the chains seem to need to be. At most 1 when they are enough."""
        with np.errstate(divide="ignore"):
            bulk = target_ess / self.ess_bulk.min()
            tail = max(target_ess / 4, MIN_ESS) / self.ess_tail.min()
        rhat = (self.rhat.max() - 1) / (MAX_RHAT - 1)
        return float(np.nan_to_num(np.max([bulk, tail, rhat]), nan=np.inf))

    def checks(self, advice: str) -> list[Check]:
        worst = int(np.argmax(self.rhat))
        checks = [
            Check.at_most(
                "stuck chains",
                int(self.stuck.sum()),
                0,
                self.names[np.argmax(self.stuck)] if self.stuck.any() else "",
                "A chain never moves or is not finite in {where}. Try another sampler, and check "
                "that the priors suit the units of the data.",
            ),
            Check.at_most(
                "R-hat",
                self.rhat[worst],
                MAX_RHAT,
                self.names[worst],
                f"The chains disagree about {{where}}: R-hat is {{value:.3f}}. {advice}",
            ),
        ]
        for kind, sizes in (("bulk", self.ess_bulk), ("tail", self.ess_tail)):
            worst = int(np.argmin(sizes))
            problem = (
                f"The {kind} of {{where}} rests on only {{value:.0f}} effective draws. {advice}"
            )
            name = f"{kind} effective sample size"
            checks.append(Check.at_least(name, sizes[worst], MIN_ESS, self.names[worst], problem))
        return checks


def hamiltonian_checks(stats: Records) -> list[Check]:
    if "diverging" not in stats:
        return []
    with np.errstate(all="ignore"):
        bfmi = np.min(array_stats.bfmi(stats["energy"]))
    return [
        Check.at_most(
            "share of divergences",
            stats["diverging"].mean(),
            MAX_DIVERGENT_SHARE,
            "",
            "{value:.1%} of the transitions diverged, so part of the posterior may be missed. Pass "
            "sampler=priorly.inference.NUTS(target_accept_prob=0.99), or use sampler='auto'.",
        ),
        Check.at_least(
            "BFMI",
            bfmi,
            MIN_BFMI,
            "",
            "NUTS explores the tails slowly: BFMI is {value:.2f}. Use sampler='auto', or priors "
            "with lighter tails.",
        ),
    ]
