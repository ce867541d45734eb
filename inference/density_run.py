"""Chains on any density, with the warm-up that fits their mixture and step size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorly.models import Array, InputError, compiled, to_numpy

from .chains import Chains, Records
from .diagnostics import Convergence
from .jumps import Jumps
from .mixture import Component, Mixture, refit, reweighted
from .samplers import NUTS, Metropolis, Progress, Sampler
from .slicing import Point
from .target import Target
from .transition import Context, State, Transition

MAX_MODES = 16
_MAX_FITTED = 16
_EXPLORING = np.array([1.0, 1.0, 0.5, 0.5])
# Where a density is costly, one jump a draw gives the most effective draws a second.
_THRIFTY = np.array([1.0, 0.0, 0.05, 0.05])


@dataclass(frozen=True)
class Landscape:
    """A target with what is known of its shape. With `jumps`, it may have several modes."""

    target: Target
    modes: list[Component]
    density_cost: float
    jumps: Jumps | None = None


@compiled
def _evaluate(target: Target, position: Array, latent: Any) -> Point:
    return target.evaluate(position, latent)


class DensityRun:
    """`fallback` makes the run to change to if this one mixes badly, from what this one learned."""

    def __init__(
        self,
        landscape: Landscape,
        sampler: Sampler,
        num_chains: int,
        rng: np.random.Generator,
        fallback: Callable[[Landscape], "DensityRun"] | None = None,
    ) -> None:
        self.landscape, self.name, self._fallback = landscape, sampler.name, fallback
        self._fitted, self._refits, self._jump_rate = landscape.modes, 0, 1.0
        self._sampler = sampler
        dimension = len(landscape.modes[0].mean)
        evaluations = {NUTS: 20 + dimension**0.5, Metropolis: 1.5}.get(type(sampler), 5)
        self.cost = landscape.density_cost * evaluations
        states = [self._start(rng) for _ in range(num_chains)]
        self._chains = Chains(Transition(sampler), states, rng, self.cost)

    def _start(self, rng: np.random.Generator) -> State:
        target, modes = self.landscape.target, self.landscape.modes
        _, mean, covariance = modes[rng.choice(len(modes), p=[each.weight for each in modes])]
        offset, latent = (
            np.linalg.cholesky(covariance) @ rng.normal(size=len(mean)),
            target.first_latent(),
        )
        for reach in (1.0, 0.3, 0.0):
            point = to_numpy(_evaluate(target, mean + reach * offset, latent))
            if np.isfinite(point.log_density):
                size = len(mean) + len(latent)
                return State(point, latent, np.log(1.1 * max(size, 2) ** -0.25))
        raise InputError("The posterior density is not finite. Check the priors' units.")

    def _context(self, rates: np.ndarray, adaptation_rate: float = 0.0) -> Context:
        target, jumps, rate = (
            self.landscape.target,
            self.landscape.jumps,
            np.float64(adaptation_rate),
        )
        if jumps is None:
            single = Mixture.of(self._fitted)
            return Context(target, single, single, None, rate)
        prior = Component(0.05, jumps.prior_centre, np.diag(jumps.prior_scale**2))
        wide = [*reweighted(self._fitted, 0.85), *reweighted(self.landscape.modes, 0.1), prior]
        proposal = Mixture.of(wide, _MAX_FITTED + MAX_MODES + 1)
        local = Mixture.of(self._fitted, _MAX_FITTED)
        return Context(target, proposal, local, jumps._replace(rates=rates), rate)

    def _refit(self, positions: np.ndarray) -> None:
        if not positions.size or positions.shape[1] < 10:
            return
        sizes = Convergence.of({"position": positions[:, :, :20]}, {}).ess_bulk
        effective = max(float(np.median(sizes)), 10.0)
        draws = positions.reshape(-1, positions.shape[2])
        if self.landscape.jumps is None:
            self._fitted = refit(self._fitted, draws, effective, most=1)
            return
        # A broad component lets the fit take in draws from where no mode was found.
        broad = np.cov(draws.T).reshape(2 * [draws.shape[1]]) + self._fitted[0].covariance / 10
        start = [*reweighted(self._fitted, 0.9), Component(0.1, draws.mean(axis=0), broad)]
        self._fitted = refit(start, draws, effective, _MAX_FITTED)

    def warm_up(self, count: int | None, progress: Progress) -> int:
        is_cheap = self.landscape.density_cost < 1e-4
        if count is None:
            count = 400 if is_cheap else 250 if self.cost < 2e-2 else 120
            count = count // 4 if self._refits else count
        # After a restart the mixture is already fitted to more draws than these.
        stages = ((0.2, 0.3, True), (0.6, 0.1, True), (0.2, 0.03, False))
        if not isinstance(self._sampler, NUTS):
            stages = ((0.2, 0.0, True), (0.8, 0.0, True))
        for share, adaptation_rate, learns in stages:
            if round(share * count):
                rates = _EXPLORING if is_cheap or share < 0.5 else _THRIFTY
                context = self._context(rates, adaptation_rate)
                records = self._chains.advance(
                    context, round(share * count), "Warming up", progress
                )
                self._jump_rate = float(np.mean(records.get("jumped", 1.0)))
                if learns and not self._refits:
                    self._refit(records["position"][:, round(share * count) // 5 :])
        pooled = np.mean([state.log_step_size for state in self._chains.states])
        self._chains.states = [
            state._replace(log_step_size=pooled) for state in self._chains.states
        ]
        return count

    def draw(self, count: int, thin: int, progress: Progress) -> Records:
        generous = self.landscape.density_cost < 1e-4 or not isinstance(self._sampler, Metropolis)
        context = self._context(_EXPLORING if generous else _THRIFTY)
        return self._chains.advance(context, count, "Sampling", progress, thin)

    def improved(self, records: Records) -> "DensityRun | None":
        self._refit(records["position"])
        self._refits += 1
        hopeless = np.mean(records.get("jumped", 1.0)) < 0.1 or self._refits > 2
        if self._fallback is not None and hopeless:
            heaviest = sorted(self._fitted, key=lambda each: -each.weight)[: MAX_MODES // 2]
            known = reweighted(heaviest, 0.8) + reweighted(
                self.landscape.modes[: MAX_MODES // 2], 0.2
            )
            return self._fallback(replace(self.landscape, modes=known))
        return self if self._refits <= 2 else None
