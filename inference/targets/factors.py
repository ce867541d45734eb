"""A model's group terms as index arrays, and which of them are drawn together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from priorly.models import Array, Group, Values, static
from priorly.models.solvers.nested import times_transpose

# Past this many dense columns, one factorisation costs more than a transition of NUTS.
MAX_DENSE = 400


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Factor:
    """`levels` has each row's, and `slopes` has a row for each effect but the intercept.

    The slopes are taken about the term's centre, so that their cross products keep their digits.
    """

    term: Group
    levels: Array
    slopes: Array
    size: int = static()

    @classmethod
    def of(cls, term: Group, X: np.ndarray) -> "Factor":
        levels, Z = term.design(X)
        slopes = np.ascontiguousarray((Z - term.centre)[:, int(term.intercept) :].T)
        return cls(term, levels.astype(np.int32), slopes, Z.shape[1])

    @property
    def count(self) -> int:
        return self.term.num_levels

    @property
    def unknowns(self) -> int:
        return self.count * self.size

    def columns(self, rows: slice = slice(None)) -> list[Array]:
        return [1.0] * self.term.intercept + [each[rows] for each in self.slopes]

    def centred(self, reported: Array) -> Array:
        return self.term.centred(reported)

    def scaling(self, values: Values) -> Array:
        """From white effects to centred ones."""
        return jnp.asarray(self.term.centred_root(values))

    def reported(self, white: Array, values: Values) -> Array:
        return times_transpose(white, self.term.uncentred(self.scaling(values).T).T)

    def share(self, centred: Array) -> Array:
        """Of eta."""
        if self.count == 1:
            return sum(centred[0, j] * each for j, each in enumerate(self.columns()))
        return sum(
            centred[:, j].at[self.levels].get(mode="promise_in_bounds", wrap_negative_indices=False)
            * each
            for j, each in enumerate(self.columns())
        )

    def parents_in(self, outer: "Factor") -> np.ndarray | None:
        """For each level, the one of `outer` that holds all its rows, if there always is one."""
        parents = np.zeros(self.count, dtype=np.int32)
        parents[self.levels] = outer.levels
        return parents if np.array_equal(parents[self.levels], outer.levels) else None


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

    Crossed branches hold each other back, and the dense block holds back none.
    """

    def with_dense(dense: tuple[int, ...]) -> Arrangement:
        others = [each for each in range(len(factors)) if each not in dense]
        width = coefficients + sum(factors[each].unknowns for each in dense)
        return Arrangement(dense, _branches(factors, others), width)

    found = with_dense(tuple(at for at, each in enumerate(factors) if each.count == 1))
    while len(found.branches) > 1:
        candidates = sum(found.branches[1:], ())
        smallest = min(candidates, key=lambda each: factors[each].unknowns)
        wider = with_dense((*found.dense, smallest))
        if wider.width > MAX_DENSE or wider.operations(factors) > operations:
            break
        found = wider
    return found
