"""Values of the surrogate's hyperparameters: posterior draws, or one estimate to compare with."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from priorly.inference import UNIFORMS_PER_SLICE, Point, climb, slice_line
from priorly.models import Array, FlatModel, compiled

from .surrogate import DRAWS_PER_CALL, Hyperparameters, Observations, model

WARMUP = 32
BRACKET_IN_PRIOR_SDS = 3.0
# An estimate is sought this many prior sds from the prior's centre: likelihoods are often monotone.
REACH = 5.0


@compiled
def _sweeps(data: Observations, start: Array, uniforms: Array) -> Array:
    """Slice-sample each coordinate in turn, and return the position after each sweep."""
    target = FlatModel(model, data)
    size = len(start)

    def evaluate(position: Array) -> Point:
        return Point(position, target.log_density(position))

    def step(point: Point, inputs: tuple[Array, Array]) -> tuple[Point, Array]:
        point, _ = slice_line(evaluate, point, *inputs)
        return point, point.position

    # The first step has no direction. It finds the density at the start, without a second copy
    # of that code to compile.
    axes = jnp.tile(jnp.diag(BRACKET_IN_PRIOR_SDS * data.prior_sd), (DRAWS_PER_CALL, 1))
    directions = jnp.vstack([jnp.zeros(size), axes])
    _, positions = jax.lax.scan(step, Point(start, -jnp.inf), (directions, uniforms))
    return positions[size::size]


def sampled(
    data: Observations, start: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` draws, a multiple of `DRAWS_PER_CALL`.

    A chain with a `start` has only one more trial to follow. A new one warms up, and is thinned.
    """
    position = data.prior_mean if start is None else start
    warmup, kept = (WARMUP, max(count, WARMUP)) if start is None else (0, count)
    shape = (DRAWS_PER_CALL * len(position) + 1, UNIFORMS_PER_SLICE)
    draws: list[np.ndarray] = []
    while len(draws) < warmup + kept:
        draws.extend(np.asarray(_sweeps(data, position, rng.random(shape))))
        position = draws[-1]
    thinning = kept // count
    return np.array(draws[warmup + thinning - 1 :: thinning])


@compiled
def _value_and_gradient(data: Observations, position: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(FlatModel(model, data).log_density)(position)


def estimated(data: Observations, start: np.ndarray | None, flat_priors: bool) -> np.ndarray:
    """The higher of the modes reached from the prior's centre and from `start`.

    The warp keeps its prior even with `flat_priors`, since its likelihood alone has no maximum.
    """
    reach = REACH * data.prior_sd
    bounds = list(zip(data.prior_mean - reach, data.prior_mean + reach, strict=True))
    if flat_priors:
        widening = Hyperparameters(1e6, 1e6, 1e6, 1.0, 1.0).position(len(reach) - 4)
        data = data._replace(prior_sd=data.prior_sd * widening)
    density = functools.partial(_value_and_gradient, jax.device_put(data))
    starts = [data.prior_mean] if start is None else [data.prior_mean, start]
    modes = [climb(density, each, tolerance=0.01, bounds=bounds) for each in starts]
    return max(modes, key=lambda mode: mode[1])[0]
