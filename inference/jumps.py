"""Metropolis moves that cross between modes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from priorly.models import Array

from .mixture import DEGREES_OF_FREEDOM, Mixture, student_t
from .slicing import Evaluate, Point, choose

# Two draws from the mixture, a redraw of one coordinate from about its prior, and a swap.
_KINDS = np.array([0, 0, 1, 2])


class Jumps(NamedTuple):
    """`rates` is the chance of trying each of the four moves in a transition.

    `partners` has a row for each coordinate: others that it may swap with, or itself.
    """

    rates: Array
    prior_centre: Array
    prior_scale: Array
    partners: Array


def jump_noise(rng: np.random.Generator, count: int, dimension: int) -> dict[str, np.ndarray]:
    return {
        "jump_uniforms": rng.random((count, len(_KINDS), 4)),
        "jump_student": student_t(rng, (count, len(_KINDS), dimension)),
    }


def jump_moves(
    evaluate: Evaluate, current: Point, mixture: Mixture, jumps: Jumps, noise: dict[str, Array]
) -> tuple[Point, Array, Array]:
    """Returns the point, the number of NaN densities met, and the first jump's acceptance."""

    def from_mixture(position: Array, student: Array, u: Array, v: Array) -> tuple[Array, Array]:
        proposal = mixture.propose(u, student)
        return proposal, mixture.log_density(position) - mixture.log_density(proposal)

    def redraw(position: Array, student: Array, u: Array, v: Array) -> tuple[Array, Array]:
        i = (u * len(position)).astype(int)
        old, new = (position[i] - jumps.prior_centre[i]) / jumps.prior_scale[i], student[0]
        ratio = jnp.log((DEGREES_OF_FREEDOM + new**2) / (DEGREES_OF_FREEDOM + old**2))
        proposal = position.at[i].set(jumps.prior_centre[i] + jumps.prior_scale[i] * new)
        return proposal, (DEGREES_OF_FREEDOM + 1) / 2 * ratio

    def swap(position: Array, student: Array, u: Array, v: Array) -> tuple[Array, Array]:
        i = (u * len(position)).astype(int)
        j = jumps.partners[i, (v * len(position)).astype(int)]
        # Each is taken relative to its prior's centre, so that units do not matter.
        gap = (position - jumps.prior_centre)[j] - (position - jumps.prior_centre)[i]
        return position.at[i].add(gap).at[j].add(-gap), jnp.zeros(())

    def attempt(point: Point, kind: Array, student: Array, uniforms: Array) -> tuple:
        proposal, correction = jax.lax.switch(
            kind, (from_mixture, redraw, swap), point.position, student, *uniforms[2:]
        )
        proposed = evaluate(proposal)
        log_ratio = proposed.log_density - point.log_density + correction
        accepted = jnp.log(uniforms[1]) < log_ratio
        return choose(accepted, proposed, point), (jnp.isnan(log_ratio), accepted)

    def maybe(point: Point, move: tuple) -> tuple:
        rate, kind, student, uniforms = move
        skipped = lambda point, *_: (point, (jnp.bool(False), jnp.bool(False)))  # noqa: E731
        return jax.lax.cond(uniforms[0] < rate, attempt, skipped, point, kind, student, uniforms)

    moves = (jumps.rates, _KINDS, noise["jump_student"], noise["jump_uniforms"])
    point, (invalid, accepted) = jax.lax.scan(maybe, current, moves)
    return point, invalid.sum(), accepted[0]
