"""One transition for any density: jumps between modes, then a local move."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from priorly.models import Array

from .elliptical import elliptical_move, elliptical_noise
from .jumps import Jumps, jump_moves, jump_noise
from .mixture import Mixture
from .nuts import nuts_move, nuts_noise
from .samplers import NUTS, Elliptical, Sampler, Surrogate
from .slicing import Point
from .surrogate import surrogate_move, surrogate_noise
from .target import Target


class Context(NamedTuple):
    target: Target
    proposal: Mixture  # covers every mode, and the prior
    local: Mixture  # follows the posterior closely
    jumps: Jumps | None
    adaptation_rate: Array


class State(NamedTuple):
    point: Point
    latent: Any
    log_step_size: Array


@dataclass(frozen=True)
class Transition:
    sampler: Sampler

    def noise(self, context: Context, rng: np.random.Generator, count: int) -> dict:
        dimension = context.local.means.shape[1]
        noise = context.target.latent_noise(rng, count)
        if context.jumps is not None:
            noise |= jump_noise(rng, count, dimension, context.jumps)
        if isinstance(self.sampler, NUTS):
            noise |= nuts_noise(rng, count, dimension + len(context.target.first_latent()))
        elif isinstance(self.sampler, Elliptical):
            noise |= elliptical_noise(rng, count, dimension)
        elif isinstance(self.sampler, Surrogate):
            rows = len(context.target.first_latent()) // 2
            noise |= surrogate_noise(rng, count, dimension, rows, self.sampler.function_steps)
        return noise

    def __call__(self, context: Context, state: State, noise: dict) -> tuple[State, dict]:
        target, local, log_step_size = context.target, context.local, state.log_step_size
        point, latent = target.move_latent(state.point, state.latent, noise)
        stats: dict[str, Array] = {}
        invalid = more = 0

        def evaluate(position: Array) -> Point:
            return target.evaluate(position, latent)

        if context.jumps is not None:
            point, invalid, stats = jump_moves(
                evaluate, point, context.proposal, context.jumps, noise
            )
        if isinstance(self.sampler, NUTS):
            position, latent, log_density, trajectory = nuts_move(
                lambda at, latent_at: target.evaluate(at, latent_at).log_density,
                point.position,
                latent,
                local,
                jnp.exp(log_step_size),
                self.sampler.max_tree_depth,
                noise,
            )
            point = (
                evaluate(position) if jax.tree.leaves(point.cache) else Point(position, log_density)
            )
            excess = trajectory["acceptance_rate"] - self.sampler.target_accept_prob
            log_step_size += context.adaptation_rate * excess
            stats |= trajectory
        elif isinstance(self.sampler, Elliptical) and len(point.position):
            point, more = elliptical_move(evaluate, point, local, noise)
        elif isinstance(self.sampler, Surrogate):
            point, latent, more = surrogate_move(target, point, local, noise)
        stats |= {"position": point.position, "invalid_proposals": invalid + more}
        return State(point, latent, log_step_size), target.record(point, latent) | stats
