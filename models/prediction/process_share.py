"""A GP's share of eta: for each draw of the hyperparameters, its closed form."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from scipy.linalg import lapack

from ..errors import InputError
from ..hyperparameters import Values
from ..kernels.binding import find_term
from ..process import WHITE_WEIGHTS, Belief, GPPosterior, kernel_of
from ..runtime import Array, compiled, map_rows, padded_rows, repeat_last_row, to_numpy
from .pathwise import posterior_functions
from .selection import Selection, digest
from .shares import Share

MAX_JOINT_ROWS = 5000


def _belief(
    process: GPPosterior, values: Values, new: Array, term: int | None, joint: bool
) -> Belief:
    kernel, values = process.at(values)
    belief = process.data.belief(kernel, values, new, term, joint)
    return belief._replace(mean=belief.mean + values["mean"]) if term is None else belief


@dataclass(frozen=True)
class _Marginals:
    term: int | None

    def __call__(self, shared: tuple[GPPosterior, Array], values: Values) -> Belief:
        return _belief(shared[0], values, shared[1], self.term, joint=False)


_joint_belief = compiled(functools.partial(_belief, term=None, joint=True))


def _leave_one_out(process: GPPosterior, values: Values) -> Belief:
    return process.data.leave_one_out(*process.at(values))


class ProcessShare(Share):
    """`draws` holds the inferred hyperparameters, and `f` or its weights if they were sampled."""

    rows_at_once = 2048

    def __init__(self, process: GPPosterior, draws: Values) -> None:
        self._process = process
        self._count = len(next(iter(draws.values()))) if draws else 1
        own = [name for name in (*process.model.inferred(), "f", WHITE_WEIGHTS) if name in draws]
        self._draws = {name: draws[name] for name in own} | {"index": np.arange(self._count)}
        if "f" in draws:
            padding = len(process.data.y) - draws["f"].shape[1]
            self._draws["f"] = np.pad(draws["f"], [(0, 0), (0, padding)])

    def _term(self, component: str | None) -> int | None:
        return None if component is None else find_term(kernel_of(self._process.model), component)

    def require_component(self, component: str) -> None:
        self._term(component)

    def require_inside(self, X: np.ndarray) -> None:
        self._process.data.require_inside(X)

    def belief(self, X: np.ndarray, component: str | None) -> Belief:
        marginals, shared = _Marginals(self._term(component)), (self._process, padded_rows(X))
        belief = map_rows(marginals, shared, self._draws, self._process.data.cost)
        return belief.at(slice(len(X)))

    def joint(self, X: np.ndarray) -> Belief:
        """The mean and full covariance of f under the first draw."""
        if len(X) > MAX_JOINT_ROWS:
            raise InputError(
                f"A GP's covariance takes at most {MAX_JOINT_ROWS:,} rows, not {len(X):,}. "
                "Use predict or draws, which take any number."
            )
        if not len(X):
            return Belief(np.zeros(0), np.zeros((0, 0)))
        values = jax.tree.map(lambda each: each[0], self._draws)
        mean, covariance = to_numpy(_joint_belief(self._process, values, repeat_last_row(X)))
        return Belief(mean[: len(X)], covariance[: len(X), : len(X)])

    def joint_draws(self, rng: np.random.Generator, X: np.ndarray, count: int) -> np.ndarray:
        """Independent draws from `joint`, whose covariance may be singular and gets no jitter."""
        mean, covariance = self.joint(X)
        packed, order, rank, _ = lapack.dpstrf(covariance, lower=1)
        root = np.tril(packed)[np.argsort(order), :rank]
        return mean + rng.standard_normal((count, len(X)))[:, :rank] @ root.T

    @functools.cached_property
    def key(self) -> int:
        return digest(*jax.tree.leaves((self._process.data, self._draws)))

    def functions(
        self, selection: Selection, X: np.ndarray, component: str | None
    ) -> tuple[np.ndarray, Values]:
        term = self._term(component)
        return posterior_functions(self._process, self._draws, selection, self.key, X, term), {}

    def left_out(
        self, X: np.ndarray, y: np.ndarray, noise: np.ndarray
    ) -> Callable[[slice], Belief]:
        """An exact GP takes all its rows, and an approximate one any sample of them."""
        data = self._process.data
        if hasattr(data, "leave_one_out"):
            belief = map_rows(_leave_one_out, self._process, self._draws, 3 * data.cost)
        elif WHITE_WEIGHTS in self._draws:
            belief = self.belief(X, None)
        else:
            mean, variance = self.belief(X, None)
            left = np.maximum(1 - variance / noise, 1e-3)
            belief = Belief(y - (y - mean) / left, variance / left)
        return belief.at
