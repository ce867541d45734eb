"""Gaussian effects of nested factors, and a dense block of weights, given Gaussian data.

The factors are eliminated from the finest to the coarsest. A level then meets only its ancestors
and the dense block, so the Cholesky factor has no fill, and its cost is linear in the levels.

Every unknown is in units of its prior: the effects of a level are `scaling @ white`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..gaussian import back_substitute, factor_and_whiten
from ..runtime import Array


class DensePrior(NamedTuple):
    """Each white weight has the log prior `shift · white - precision · white² / 2`.

    `scaling` is a matrix, or its diagonal.
    """

    scaling: Array
    precision: Array
    shift: Array

    def weights(self, white: Array) -> Array:
        return self.scaling * white if self.scaling.ndim == 1 else self.scaling @ white

    def scaled_rows(self, rows: Array) -> Array:
        return self.scaling[:, None] * rows if self.scaling.ndim == 1 else self.scaling.T @ rows


def _combined(matrix: Array, rows: Array) -> Array:
    """`matrix.T @ rows` for each level. XLA would make one call for each tiny product."""
    return sum(matrix[..., j, :, None] * rows[:, j, None, :] for j in range(rows.shape[1]))


def _triangularized(rows: Array) -> Array:
    """For each level's rows [A | B], the rows [U | U⁻ᵀ B], where A = Uᵀ U."""
    size, done = rows.shape[1], []
    for j in range(size):
        done.append(rows[:, 0] * jax.lax.rsqrt(rows[:, 0, j : j + 1]))
        rows = rows[:, 1:] - done[-1][:, j + 1 : size, None] * done[-1][:, None, :]
    return jnp.stack(done, axis=1)


def _back_substituted(rows: Array, given: Array) -> Array:
    found: dict[int, Array] = {}
    for j in reversed(range(given.shape[1])):
        later = sum(rows[:, j, i] * each for i, each in found.items())
        found[j] = (given[:, j] - later) / rows[:, j, j]
    return jnp.stack([found[j] for j in sorted(found)], axis=1)


def times_transpose(white: Array, scaling: Array) -> Array:
    """`white @ scaling.T`, in a form that XLA fuses."""
    return sum(white[:, j, None] * scaling[:, j] for j in range(len(scaling)))


class Nested(NamedTuple):
    """The posterior of the white unknowns, as a factor of its precision.

    `squares` is the least penalised sum of squares, and `log_determinant` is the factor's, so the
    log evidence is `-squares / 2 - log_determinant` and a constant.
    """

    rows: tuple[Array, ...]
    scalings: tuple[Array, ...]
    prior: DensePrior
    lower: Array
    projected: Array
    squares: Array
    log_determinant: Array

    @classmethod
    def of(
        cls,
        by_level: Array,
        dense: Array,
        parents: tuple[Array, ...],
        counts: tuple[int, ...],
        scalings: tuple[Array, ...],
        prior: DensePrior,
    ) -> "Nested":
        """From the weighted cross products of [each factor's columns | dense columns | response].

        `by_level` has the factors' rows of them for each finest level, and `dense` has the others.
        `counts` are the factors' numbers of levels, and `parents` map each to the next factor's.
        """
        eliminated = []
        log_determinant: Array = 0.0
        for depth, scaling in enumerate(scalings):
            if depth:
                by_level = jax.ops.segment_sum(by_level, parents[depth - 1], counts[depth])
            size, rest = len(scaling), by_level.shape[1] - len(scaling)
            own = _combined(scaling, by_level[:, :size])
            square = _combined(scaling, own[:, :, :size].swapaxes(1, 2)) + jnp.eye(size)
            rows = _triangularized(jnp.concatenate([square, own[:, :, size:]], axis=2))
            eliminated.append(rows)
            log_determinant += sum(jnp.log(rows[:, j, j]).sum() for j in range(size))
            shared = rows[:, :, size + rest :].reshape(-1, len(dense))
            dense = dense - shared.T @ shared
            by_level = by_level[:, size:, size:] - _combined(
                rows[:, :, size : size + rest], rows[:, :, size:]
            )
        scaled = prior.scaled_rows(dense[:-1])
        precision = prior.scaled_rows(scaled[:, :-1].T) + jnp.diag(prior.precision)
        lower, projected = factor_and_whiten(precision, scaled[:, -1] + prior.shift)
        squares = dense[-1, -1] - projected @ projected
        log_determinant += jnp.log((lower * jnp.eye(len(lower))).sum(axis=0)).sum()
        return cls(tuple(eliminated), scalings, prior, lower, projected, squares, log_determinant)

    def _centre(self, depth: int, ancestors: Array, weights: Array) -> Array:
        """What the factor's triangle times its white effects would be, with no noise."""
        rows = self.rows[depth][:, :, len(self.scalings[depth]) :]
        rest = ancestors.shape[1]
        inherited = sum(rows[:, :, j] * ancestors[:, j, None] for j in range(rest))
        return rows[:, :, rest:] @ jnp.append(-weights, 1.0) - inherited

    def _descend(
        self, parents: tuple[Array, ...], dense: Array, given: list[Array], is_noise: bool
    ) -> list[Array]:
        weights, found = self.prior.weights(dense), list(given)
        ancestors = jnp.zeros((len(given[-1]) if given else 0, 0))
        for depth, rows in reversed(list(enumerate(self.rows))):
            centre, white = self._centre(depth, ancestors, weights), given[depth]
            if is_noise:
                found[depth] = white = _back_substituted(rows, centre + given[depth])
            else:
                triangle = jnp.triu(rows[:, :, : white.shape[1]])
                found[depth] = (triangle * white[:, None, :]).sum(axis=2) - centre
            if depth:
                effects = times_transpose(white, self.scalings[depth])
                ancestors = jnp.hstack([effects, ancestors])[parents[depth - 1]]
        return found

    def draw(self, parents: tuple[Array, ...], noise: Array) -> tuple[Array, list[Array]]:
        """The white weights and each factor's white effects, from standard normal numbers."""
        start = len(self.lower)
        dense = back_substitute(self.lower, self.projected + noise[:start])
        parts = []
        for count, size, _ in map(jnp.shape, self.rows):
            parts.append(noise[start : start + count * size].reshape(count, size))
            start += count * size
        return dense, self._descend(parents, dense, parts, is_noise=True)

    def noise_of(self, parents: tuple[Array, ...], dense: Array, effects: list[Array]) -> Array:
        """The inverse of `draw`."""
        parts = self._descend(parents, dense, effects, is_noise=False)
        return jnp.concatenate([dense @ self.lower - self.projected, *map(jnp.ravel, parts)])
