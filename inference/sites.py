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
    collapsed_gp_model,
    compiled,
    in_threads,
    likelihoods,
    to_numpy,
)

from .modes import Mode, value_and_gradient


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

    def at(self, position: Array) -> Sites:
        # Smooth bounds keep far positions from extrapolating wildly.
        shift = self.reach * jnp.tanh((position - self.centre) / self.reach)
        log_sd = 3 * jnp.tanh(self.log_sd_slopes @ shift / 3)
        value = self.sites.value + self.value_slopes @ shift * jnp.exp(log_sd / 2)
        return Sites(value, self.sites.variance * jnp.exp(2 * log_sd))


def stand_in(process: Process, sites: Sites) -> Process:
    return Process(process.priors, process.data.standing_for(sites))


def follow_hyperparameters(process: Process, sites: Sites, mode: Mode) -> tuple[MovingSites, Mode]:
    """Refit the stand-ins one sd either side of the mode, along each of its axes.

    Also corrects the mode's covariance, which fixed stand-ins make too small.
    """
    size, root = len(mode.position), np.linalg.cholesky(mode.covariance)
    reach = 12 * np.sqrt(mode.covariance.diagonal())
    if not size or process.priors.likelihood is likelihoods.Gaussian:
        still = np.zeros((len(sites.value), size))
        return MovingSites(mode.position, reach, sites, still, still), mode

    def refit(position: np.ndarray) -> tuple[np.ndarray, ...]:
        own = refined_sites(process, sites, position, 8)
        model = FlatModel(collapsed_gp_model, stand_in(process, own))
        return own.value, np.log(own.variance) / 2, to_numpy(value_and_gradient(model, position))[1]

    found = in_threads(refit, mode.position + np.vstack([root.T, -root.T]))
    value, log_sd, gradient = (
        np.nan_to_num(np.subtract(*np.split(np.array(each), 2)).T / 2)
        for each in zip(*found, strict=True)
    )
    curvature = -root.T @ gradient
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    wider = root @ vectors / np.sqrt(np.clip(values, 0.1, 1.5))
    slopes = (np.linalg.solve(root.T, each.T).T for each in (value, log_sd))
    return MovingSites(mode.position, reach, sites, *slopes), mode._replace(
        covariance=wider @ wider.T
    )
