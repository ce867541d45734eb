"""Elliptical slice on a fitted Student-t mixture."""

import jax.numpy as jnp
import numpy as np

from priorly.models import Array

from .mixture import DEGREES_OF_FREEDOM, Mixture, pick
from .slicing import UNIFORMS_PER_SLICE, Evaluate, Point, slice_ellipse


def elliptical_noise(rng: np.random.Generator, count: int, dimension: int) -> dict[str, np.ndarray]:
    return {
        "component": rng.random(count),
        "chi_square": rng.chisquare(DEGREES_OF_FREEDOM + dimension, count),
        "deviation": rng.standard_normal((count, dimension)),
        "angles": rng.random((count, UNIFORMS_PER_SLICE)),
    }


def elliptical_move(
    evaluate: Evaluate, current: Point, mixture: Mixture, noise: dict[str, Array]
) -> tuple[Point, Array]:
    """The mixture is a Gaussian given its component and scale, and the target over the mixture
    plays the likelihood. Returns the new point and the number of NaN densities met."""
    chosen = pick(mixture.log_shares(current.position), noise["component"])
    squared = mixture.squared_distances(current.position)[chosen]
    scale = jnp.sqrt((DEGREES_OF_FREEDOM + squared) / noise["chi_square"])

    def over_mixture(point: Point) -> Point:
        return Point(point.position, point.log_density - mixture.log_density(point.position), point)

    moved, invalid = slice_ellipse(
        lambda position: over_mixture(evaluate(position)),
        over_mixture(current),
        mixture.means[chosen],
        scale * mixture.roots[chosen] @ noise["deviation"],
        noise["angles"],
    )
    return moved.cache, invalid
