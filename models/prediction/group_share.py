"""A group term's share of eta: a known level's own effects, and the population's for any other."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..hyperparameters import Values
from ..process import Belief
from .selection import Selection, digest
from .shares import Share

if TYPE_CHECKING:
    from ..terms.group import Group


class GroupShare(Share):
    """`effects` is draws by levels by k, and `roots` has the population's for each draw."""

    def __init__(self, term: "Group", effects: np.ndarray, roots: np.ndarray) -> None:
        self.term, self.effects = term, effects
        self.roots = np.broadcast_to(roots, (len(effects), *roots.shape[-2:]))
        self.rows_at_once = max(400_000 // len(effects), 1)

    def _known(self, X: np.ndarray) -> np.ndarray:
        levels, Z = self.term.design(X)
        return np.einsum("dnk,nk->dn", self.effects[:, levels], Z * (levels >= 0)[:, None])

    def variance(self, X: np.ndarray) -> np.ndarray:
        """Of its share, over the population of groups."""
        return ((self.term.design(X)[1] @ self.roots) ** 2).sum(axis=-1)

    def belief(self, X: np.ndarray, component: str | None) -> Belief:
        is_new = X[:, self.term.index] < 0
        return Belief(self._known(X), self.variance(X) * is_new if is_new.any() else None)

    def functions(
        self, selection: Selection, X: np.ndarray, component: str | None
    ) -> tuple[np.ndarray, Values]:
        chosen, codes = selection.components(len(self.effects)), X[:, self.term.index]
        found, Z, roots = self._known(X)[chosen], self.term.design(X)[1], self.roots[chosen]
        numbers = selection.numbers
        for label in np.unique(codes[codes < 0]):
            rng = np.random.default_rng([selection.seed, self.key, digest(label)])
            white = rng.standard_normal((numbers.max() + 1, Z.shape[1]))[numbers]
            rows = codes == label
            found[:, rows] = np.einsum("dkl,dl->dk", roots, white) @ Z[rows].T
        return found, {}

    @cached_property
    def key(self) -> int:
        return digest(self.effects[0, :8], self.term.index)
