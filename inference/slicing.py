"""Slice sampling transitions: along a line and around an ellipse.

Each is a pure function of a row of uniform random numbers, whose length caps its loop. At the cap
the point stays where it was, which keeps the target. A NaN density is outside the slice.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from priorly.models import Array

UNIFORMS_PER_SLICE = 64


class Point(NamedTuple):
    """A position with its log density, and whatever was worth keeping from computing that."""

    position: Array
    log_density: Array
    cache: Any = ()


Evaluate = Callable[[Array], Point]


def choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _shrink(
    along: Evaluate, current: Point, width: Array, first: Array, uniforms: Array
) -> tuple[Point, Array]:
    """Shrink a bracket around offset 0 until `along(offset)` is in the slice."""
    level = current.log_density + jnp.log(uniforms[0])
    low = -width * uniforms[1]

    def outside(carry: tuple) -> Array:
        count, _, _, _, _, point = carry
        return (count == 2) | (~(point.log_density > level) & (count < len(uniforms)))

    def propose(carry: tuple) -> tuple:
        count, invalid, low, high, offset, _ = carry
        point = along(offset)
        low, high = jnp.where(offset < 0, offset, low), jnp.where(offset < 0, high, offset)
        invalid += jnp.isnan(point.log_density)
        return count + 1, invalid, low, high, low + (high - low) * uniforms[count], point

    start = (2, 0, low, low + width, low + width * first, current)
    _, invalid, _, _, _, point = jax.lax.while_loop(outside, propose, start)
    return choose(point.log_density > level, point, current), invalid


def slice_line(
    evaluate: Evaluate, current: Point, direction: Array, uniforms: Array
) -> tuple[Point, Array]:
    """One step on a bracket as long as `direction`, which should span several posterior sds.

    Returns the new point and the number of NaN densities met.
    """

    def along(offset: Array) -> Point:
        return evaluate(current.position + offset * direction)

    return _shrink(along, current, 1.0, uniforms[0], uniforms[1:])


def slice_ellipse(
    evaluate: Evaluate, current: Point, centre: Array, deviation: Array, uniforms: Array
) -> tuple[Point, Array]:
    """One step for a target that is a Gaussian around `centre` times the density of `evaluate`.

    `deviation` is a zero-mean draw from that Gaussian. Returns as `slice_line` does.
    """

    def along(angle: Array) -> Point:
        offset = (current.position - centre) * jnp.cos(angle) + deviation * jnp.sin(angle)
        return evaluate(centre + offset)

    # The first angle is an end of the bracket, so rejecting it removes none of the ellipse.
    return _shrink(along, current, 2 * jnp.pi, 1.0, uniforms)
