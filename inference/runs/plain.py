"""The last resort: NumPyro's NUTS, with NumPyro's adaptation, on any density.

Hoffman and Gelman, "The No-U-Turn sampler".
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import numpyro.infer
from numpyro.infer.hmc import HMCState

from priorly.models import Array, Density, InputError, Values, compiled, to_numpy

from ..adaptation.modes import Mode
from ..chains import Chains, Records
from ..checks.convergence import MAX_DIVERGENT_SHARE
from ..options import NUTS, Progress, Sampler

_MAX_DENSE_MASS = 100
_USUAL_WARM_UP = 750


def plain_options(sampler: Sampler, target_accept_prob: float = 0.9) -> NUTS:
    """The user's, if they stated any. Without preconditioning, the defaults need more care."""
    is_stated = isinstance(sampler, NUTS) and sampler != NUTS()
    return cast(NUTS, sampler) if is_stated else NUTS(target_accept_prob, 10)


def _keys(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(2**32, size=(*shape, 2), dtype=np.uint32)


@dataclass(frozen=True)
class _Step:
    """Its context is the density, and the acceptance rate to tune for."""

    num_warmup: int
    max_tree_depth: int

    def started(self, context: tuple[Density, Array], position: Array, key: Array) -> tuple:
        kernel = numpyro.infer.NUTS(
            potential_fn=lambda at: -context[0].log_density(at),
            dense_mass=len(position) <= _MAX_DENSE_MASS,
            target_accept_prob=context[1],
            max_tree_depth=self.max_tree_depth,
        )
        return kernel, kernel.init(key, self.num_warmup, position, (), {})

    def noise(self, context: tuple[Density, Array], rng: np.random.Generator, count: int) -> Values:
        return {"key": _keys(rng, count)}

    def __call__(self, context: tuple[Density, Array], state: HMCState, noise: Values) -> tuple:
        kernel, _ = self.started(context, state.z, noise["key"])
        state = kernel.sample(state._replace(rng_key=noise["key"]), (), {})
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
        }
        return state, context[0].values(state.z) | stats


@functools.partial(compiled, static=(0,))
def _start(step: _Step, context: tuple[Density, Array], position: Array, key: Array) -> HMCState:
    return step.started(context, position, key)[1]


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
        self._modes = modes
        self._density, self._options, self._rng = density, options, rng
        self._num_chains, self._dimension = num_chains, density.dimension()
        self.cost = 30 * gradient_cost

    @property
    def _context(self) -> tuple[Density, Array]:
        return self._density, np.float64(self._options.target_accept_prob)

    def _first_state(self, step: _Step, chain: int) -> HMCState:
        for reach in np.geomspace(2, 0.01, 20):
            position = self._rng.uniform(-reach, reach, self._dimension)
            if self._modes:
                mode = self._modes[chain % len(self._modes)]
                position = mode.position + np.linalg.cholesky(mode.covariance) @ position
            state = to_numpy(_start(step, self._context, position, _keys(self._rng)))
            if np.isfinite(state.potential_energy) and np.isfinite(state.z_grad).all():
                return state
        raise InputError("The posterior density is not finite. Check the priors' units.")

    def warm_up(self, count: int | None, progress: Progress) -> int:
        count = _USUAL_WARM_UP if count is None else count
        step = _Step(count, self._options.max_tree_depth)
        states = [self._first_state(step, chain) for chain in range(self._num_chains)]
        self._chains = Chains(step, states, self._rng, self.cost)
        if count:
            self._chains.advance(self._context, 1, "Warming up", progress, count)
        return count

    def draw(self, count: int, thin: int, progress: Progress) -> Records:
        return self._chains.advance(self._context, count, "Sampling", progress, thin)

    def improved(self, records: Records, efficiency: float) -> "PlainRun | None":
        if np.mean(records["diverging"]) <= MAX_DIVERGENT_SHARE:
            return None
        higher = 1 - (1 - self._options.target_accept_prob) / 5
        self._options = replace(self._options, target_accept_prob=higher)
        return self
