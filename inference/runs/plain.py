"""The last resort: NUTS on any density, with a step size and a metric that it learns in stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import dual_averaging

from priorly.models import Array, Density, InputError, Values, to_numpy

from ..adaptation.metric import Metric
from ..adaptation.modes import Mode, value_and_gradient
from ..chains import Chains, Records
from ..checks.convergence import MAX_DIVERGENT_SHARE
from ..moves.nuts import trajectory, trajectory_noise
from ..options import NUTS, Progress, Sampler
from ..slicing import choose

# The usual lengths of the warm-up's stages. The metric is refitted between them.
_STAGES = np.array([10, 10, 15, 25, 50, 100, 90])
# Until it has a metric, a chain gains more from many short trajectories than from a few long ones.
_EARLY_STAGES, _EARLY_DEPTH = 3, 6
# Records for the metric, under names that no site can have.
_TRAIL = ("(position)", "(gradient)")
_average = dual_averaging()[1]


def plain_options(sampler: Sampler, target_accept_prob: float = 0.9) -> NUTS:
    """The user's, if they stated any. Without preconditioning, the defaults need more care."""
    is_stated = isinstance(sampler, NUTS) and sampler != NUTS()
    return cast(NUTS, sampler) if is_stated else NUTS(target_accept_prob, 10)


class _Context(NamedTuple):
    density: Density
    metric: Metric
    target_accept_prob: Array
    depth: Array
    adapts: Array


class _State(NamedTuple):
    """`averaging` starts with the log of the step size to try, and that of the one to settle on."""

    position: Array
    log_density: Array
    gradient: Array
    averaging: tuple


def _averaging_from(log_step_size: float) -> tuple:
    own = np.float64(log_step_size)
    return own, own, np.float64(0), np.int64(0), own + np.log(2)


@dataclass(frozen=True)
class _Step:
    max_tree_depth: int

    def noise(self, context: _Context, rng: np.random.Generator, count: int) -> Values:
        return trajectory_noise(rng, count, len(context.metric.scales))

    def __call__(self, context: _Context, state: _State, noise: Values) -> tuple[_State, Values]:
        density, metric = context.density, context.metric
        (white, potential, slope), stats = trajectory(
            lambda white: -density.log_density(state.position + metric.step(white)),
            (0 * state.position, -state.log_density, -metric.white_gradient(state.gradient)),
            jnp.exp(jnp.where(context.adapts, state.averaging[0], state.averaging[1])),
            (context.depth, self.max_tree_depth),
            noise,
        )
        position, gradient = state.position + metric.step(white), -metric.plain_gradient(slope)
        tuned = _average(context.target_accept_prob - stats["acceptance_rate"], state.averaging)
        state = _State(
            position, -potential, gradient, choose(context.adapts, tuned, state.averaging)
        )
        trail = dict(zip(_TRAIL, (position, gradient), strict=True))
        return state, density.values(position) | stats | trail


class PlainRun:
    """`gradient_cost` is rough seconds for one gradient. Chains start at random, or in turn near
    each of any `modes`."""

    name = "nuts"

    def __init__(
        self,
        density: Density,
        options: NUTS,
        gradient_cost: float,
        num_chains: int,
        rng: np.random.Generator,
        modes: Sequence[Mode] = (),
    ) -> None:
        self._density, self._options, self._rng = density, options, rng
        self._metric, self.cost = Metric.unit(density.dimension()), 30 * gradient_cost
        near = [modes[chain % len(modes)] if modes else None for chain in range(num_chains)]
        states = [self._first_state(each) for each in near]
        self._chains = Chains(_Step(options.max_tree_depth), states, rng, self.cost)

    def _first_state(self, mode: Mode | None) -> _State:
        for reach in np.geomspace(2, 0.01, 20):
            position = self._rng.uniform(-reach, reach, len(self._metric.scales))
            if mode is not None:
                position = mode.position + np.linalg.cholesky(mode.covariance) @ position
            height, gradient = to_numpy(value_and_gradient(self._density, position))
            if np.isfinite(height) and np.isfinite(gradient).all():
                return _State(position, height, gradient, _averaging_from(np.log(0.1)))
        raise InputError("The posterior density is not finite. Check the priors' units.")

    def _context(self, adapts: bool, depth: float = np.inf) -> _Context:
        target, depth = self._options.target_accept_prob, min(depth, self._options.max_tree_depth)
        return _Context(
            self._density, self._metric, np.float64(target), np.int64(depth), np.bool_(adapts)
        )

    def _pool_step_sizes(self) -> None:
        states = self._chains.states
        pooled = _averaging_from(np.median([each.averaging[1] for each in states]))
        self._chains.states = [each._replace(averaging=pooled) for each in states]

    def warm_up(self, count: int | None, progress: Progress) -> int:
        count = int(_STAGES.sum()) if count is None else count
        lengths = np.diff(np.cumsum(_STAGES) * count // _STAGES.sum(), prepend=0)
        for stage, length in enumerate(lengths):
            if not length:
                continue
            context = self._context(True, _EARLY_DEPTH if stage < _EARLY_STAGES else np.inf)
            records = self._chains.advance(context, length, "Warming up", progress)
            if stage < len(lengths) - 1 and length >= 5:
                later = (records[name][:, length // 4 :] for name in _TRAIL)
                self._metric = self._metric.refitted(*later)
            self._pool_step_sizes()
        return count

    def draw(self, count: int, thin: int, progress: Progress) -> Records:
        context = self._context(adapts=False)
        return self._chains.advance(context, count, "Sampling", progress, thin, _TRAIL)

    def improved(self, records: Records, efficiency: float) -> "PlainRun | None":
        if np.mean(records["diverging"]) <= MAX_DIVERGENT_SHARE:
            return None
        higher = 1 - (1 - self._options.target_accept_prob) / 5
        self._options = replace(self._options, target_accept_prob=higher)
        return self
