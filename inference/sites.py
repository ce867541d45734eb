"""Gaussian stand-ins for a latent GP's observations, by expectation propagation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from priorly.models import (
    Array,
    FlatModel,
    GPPriors,
    Process,
    Sites,
    compiled,
    in_threads,
    likelihoods,
    to_numpy,
)

from .modes import Mode


@compiled
def _refined(process: Process, sites: Sites, position: Array, rounds: Array) -> Sites:
    priors, data = process
    values = priors.completed(FlatModel(GPPriors.sample, priors).values(position))

    def refine(_: int, sites: Sites) -> Sites:
        others = data.standing_for(sites).leave_one_out(priors.kernel.at(values), values)
        new = priors.likelihood.refined(
            others.mean, others.spread, data.y, data.size, sites, values
        )
        usable = (data.real > 0) & jnp.isfinite(new.value * new.variance)
        return jax.tree.map(lambda a, b: jnp.where(usable, a, b), new, sites)

    return jax.lax.fori_loop(0, rounds, refine, sites)


def refined_sites(process: Process, sites: Sites, position: np.ndarray, rounds: int) -> Sites:
    """At the hyperparameters of one unconstrained position."""
    if process.priors.likelihood is likelihoods.Gaussian:
        return sites
    return to_numpy(_refined(process, sites, position, rounds))


class MovingSites(NamedTuple):
    """Stand-ins that follow the hyperparameters.

    Separable classes need this: their function grows with the amplitude, and fixed stand-ins would
    pin both.
    """

    centre: Array
    reach: Array
    sites: Sites
    value_slopes: Array
    log_sd_slopes: Array

    @classmethod
    def around(cls, process: Process, sites: Sites, mode: Mode) -> "MovingSites":
        steps = 1 / np.sqrt(np.linalg.inv(mode.covariance).diagonal())
        positions = mode.position + np.vstack([np.zeros(len(steps)), np.diag(steps)])
        middle, *moved = in_threads(lambda at: refined_sites(process, sites, at, 8), positions)
        both: np.ndarray = np.reshape(moved, (len(steps), 2, len(middle.value)))
        value, variance = both[:, 0].T, both[:, 1].T
        log_sd = np.log(variance / middle.variance[:, None]) / 2
        change = (value - middle.value[:, None]) * np.exp(-log_sd / 2)
        return cls(
            mode.position,
            8 * np.sqrt(mode.covariance.diagonal()),
            middle,
            change / steps,
            log_sd / steps,
        )

    def at(self, position: Array) -> Sites:
        # Smooth bounds keep far positions from extrapolating wildly.
        shift = self.reach * jnp.tanh((position - self.centre) / self.reach)
        log_sd = 3 * jnp.tanh(self.log_sd_slopes @ shift / 3)
        value = self.sites.value + self.value_slopes @ shift * jnp.exp(log_sd / 2)
        return Sites(value, self.sites.variance * jnp.exp(2 * log_sd))
