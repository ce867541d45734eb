"""A model's groups and curves as index arrays, and which of them are drawn together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from priorly.models import Array, Curve, Group, Values, pytree, static
from priorly.models.solvers.nested import times_transpose

# Past this many dense columns, one factorisation costs more than a transition of NUTS.
MAX_DENSE = 400
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


@pytree
@dataclass(frozen=True, eq=False)
class Factor:
    """`levels` has each row's, and `slopes` has a row for each effect but the intercept.

    The slopes are taken about the term's centre, so that their cross products keep their digits.
    `name` is the effects' site, and each of `count` levels has `size` of them.
    """

    term: Group | Curve
    levels: Array
    slopes: Array
    name: str = static()
    size: int = static()
    count: int = static(1)
    intercept: bool = static(False)
    correlated: bool = static(False)

    @classmethod
    def of(cls, term: Group | Curve, X: np.ndarray) -> "Factor":
        """A curve is a factor with one level."""
        if isinstance(term, Curve):
            features = np.ascontiguousarray(term.features(X).T)
            return cls(term, np.zeros(len(X), np.int32), features, term.weights_name, len(features))
        levels, Z = term.design(X)
        slopes = np.ascontiguousarray((Z - term.centre)[:, int(term.intercept) :].T)
        shape = (len(term.sd_names), term.num_levels, term.intercept, term.correlated)
        return cls(term, levels.astype(np.int32), slopes, term.effects_name, *shape)

    @property
    def unknowns(self) -> int:
        return self.count * self.size

    def columns(self, rows: slice = slice(None)) -> list[Array]:
        return [1.0] * self.intercept + [each[rows] for each in self.slopes]

    def scaling(self, values: Values) -> Array:
        """From white effects to centred ones."""
        if isinstance(self.term, Curve):
            return jnp.diag(self.sds(values))
        return jnp.asarray(self.term.centred_root(values))

    def sds(self, values: Values) -> Array:
        """The diagonal of `scaling`, which is all of it unless the effects are correlated."""
        if isinstance(self.term, Curve):
            return self.term.weight_sds(values)
        return jnp.diagonal(self.scaling(values))

    def effects(self, white: Array, values: Values) -> Array:
        """On the centred slopes."""
        if self.correlated:
            return times_transpose(white, self.scaling(values))
        return white * self.sds(values)

    def reported(self, effects: Array) -> Array:
        """As their site has them."""
        if isinstance(self.term, Curve):
            return effects[0]
        return self.term.uncentred(effects) if self.correlated else effects

    def centred(self, reported: Array) -> Array:
        return reported[None] if isinstance(self.term, Curve) else self.term.centred(reported)

    def share(self, effects: Array) -> Array:
        """Of eta."""
        if self.count == 1 and not self.intercept:
            return effects[0] @ self.slopes
        pairs = zip(effects.T, self.columns(), strict=True)
        return sum(own.at[self.levels].get(**IN_BOUNDS) * column for own, column in pairs)

    def parents_in(self, outer: "Factor") -> np.ndarray | None:
        """For each level, the one of `outer` that holds all its rows, if there always is one."""
        parents = np.zeros(self.count, dtype=np.int32)
        parents[self.levels] = outer.levels
        return parents if np.array_equal(parents[self.levels], outer.levels) else None


class Bundles(NamedTuple):
    """The `rows` in columns that each lie within one of a factor's `levels`, padded with -1, and
    all the `factors` at those rows. XLA adds up such columns much faster than it scatters rows."""

    rows: Array
    levels: Array
    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, by: Factor, factors: Sequence[Factor]) -> "Bundles":
        sizes = np.bincount(by.levels, minlength=by.count)
        height = int(np.clip(sizes.mean() // 3, 1, 8))
        counts, order = -(-sizes // height), np.argsort(by.levels, kind="stable")
        padding = counts * height - sizes
        rows = np.full(counts.sum() * height, -1, dtype=np.int32)
        rows[np.arange(len(order)) + np.repeat(padding.cumsum() - padding, sizes)] = order
        rows = np.ascontiguousarray(rows.reshape(-1, height).T)
        own = (replace(k, levels=k.levels[rows], slopes=k.slopes[:, rows]) for k in factors)
        return cls(rows, by.levels[rows[0]], tuple(own))


class Arrangement(NamedTuple):
    """Factors by their positions. The `dense` ones join the coefficients, in `width` columns.

    Each of the `branches` is nested, finest first, and is drawn with the dense block in its turn.
    """

    dense: tuple[int, ...]
    branches: tuple[tuple[int, ...], ...]
    width: int

    def operations(self, factors: Sequence[Factor]) -> float:
        """Roughly, to factorise every branch once."""
        total = 0.0
        for branch in self.branches:
            depth = sum(factors[each].size for each in branch)
            unknowns = sum(factors[each].unknowns for each in branch)
            total += unknowns * (self.width + depth + 4) ** 2 + self.width**3 / 3
        return total


def _branches(factors: Sequence[Factor], chosen: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    branches: list[tuple[int, ...]] = []
    for each in sorted(chosen, key=lambda each: -factors[each].count):
        for at, branch in enumerate(branches):
            if factors[branch[-1]].parents_in(factors[each]) is not None:
                branches[at] += (each,)
                break
        else:
            branches.append((each,))
    return tuple(branches) or ((),)


def arranged(factors: Sequence[Factor], coefficients: int, operations: float) -> Arrangement:
    """With as few branches as a factorisation of about this many `operations` allows.

    Crossed branches hold each other back, and the dense block holds back none. So with no limit,
    it takes whatever fits, even where a branch remains.
    """

    def with_dense(dense: tuple[int, ...]) -> Arrangement:
        others = [each for each in range(len(factors)) if each not in dense]
        width = coefficients + sum(factors[each].unknowns for each in dense)
        return Arrangement(dense, _branches(factors, others), width)

    found = wider = with_dense(tuple(at for at, each in enumerate(factors) if each.count == 1))
    while len(wider.branches) > 1:
        smallest = min(sum(wider.branches[1:], ()), key=lambda each: factors[each].unknowns)
        wider = with_dense((*wider.dense, smallest))
        if wider.width > MAX_DENSE or wider.operations(factors) > operations:
            break
        if len(wider.branches) < len(found.branches) or operations == np.inf:
            found = wider
    return found
