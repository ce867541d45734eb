"""Blocked Gibbs sampling for linear models whose prior is a scale mixture of Gaussians.

After Park and Casella, "The Bayesian lasso", with any priors on sigma and the scale.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from priorly.models import (
    Array,
    Density,
    FlatBlock,
    Scales,
    Spectrum,
    Values,
    collapsed_model,
    gaussian,
    priors,
)

from ..slicing import UNIFORMS_PER_SLICE, Point, choose, slice_line


class GibbsContext(NamedTuple):
    prior: priors.ScaleMixture
    scales: Scales
    spectrum: Spectrum
    flat_block: FlatBlock
    rows: Array
    gram: Array
    directions: Array  # the brackets along which sigma and the scale are sliced

    def scales_at(self, position: Array) -> tuple[Array, Array]:
        return self.scales.at(Density(Scales.sample, self.scales).values(position))


class GibbsState(NamedTuple):
    position: Array
    weights: Array
    variances: Array  # each weight's prior variance, over scale²
    excess: Array  # for a Gaussian prior: the position's log density over its proposal's


def _scaled_spectrum(context: GibbsContext, local: Array, by_svd: bool) -> Spectrum:
    """The spectrum once each column is multiplied by its local scale."""
    rows, b = context.rows * local, context.spectrum.projected
    if by_svd:
        left, singular, right = jnp.linalg.svd(rows, full_matrices=False)
        return context.spectrum._replace(singular=singular, projected=b @ left, vectors=right.T)
    # Only a square of the rows' size is decomposed, which is what makes p > n fast.
    squares, left = jnp.linalg.eigh(rows @ rows.T, symmetrize_input=False)
    real = squares > 1e-15 * squares[-1]
    singular = jnp.sqrt(jnp.where(real, squares, 1.0))
    vectors = rows.T @ (left * real / singular)
    return context.spectrum._replace(singular=singular * real, projected=b @ left, vectors=vectors)


def _sliced(model: Density, position: Array, directions: Array, uniforms: Array) -> Array:
    def evaluate(at: Array) -> Point:
        return Point(at, model.log_density(at))

    def along(point: Point, each: tuple[Array, Array]) -> tuple[Point, Array]:
        return slice_line(evaluate, point, *each)

    return jax.lax.scan(along, evaluate(position), (directions, uniforms))[0].position


def _trade_global_for_local(
    context: GibbsContext, position: Array, variances: Array, uniforms: Array
) -> tuple[Array, Array]:
    """Slice the global scale with each weight's prior variance held, which only the priors notice.
    Given the local scales alone, the data would hold it nearly still."""
    scales = context.scales
    prior = Density(Scales.sample, scales)
    held = variances * scales.at(prior.values(position))[1] ** 2

    def evaluate(at: Array) -> Point:
        log_prior, values = prior.evaluate(at)
        local = held / scales.at(values)[1] ** 2
        each = context.prior.local().log_prob(jnp.sqrt(local)) + jnp.log(local) / 2
        return Point(at, log_prior + each.sum(), local)

    bracket = 10 / np.sqrt(len(variances)) * np.eye(len(position))[-1]
    point, _ = slice_line(evaluate, evaluate(position), bracket, uniforms)
    return point.position, point.cache


def _scales_given_weights(
    context: GibbsContext, state: GibbsState, noise: Values
) -> tuple[Array, Array]:
    """Metropolis-Hastings, proposing what Jeffreys's priors would give. Returns the position and
    whether it moved."""
    scales, names = context.scales, context.scales.inferred()
    if not names:
        return state.position, jnp.bool(True)

    def excess(position: Array) -> Array:
        """The log density over the proposal's, which has all that the data say of each scale."""
        total, values = Density(Scales.sample, scales).evaluate(position, jacobian=False)
        if names == ["sigma"]:
            total += context.prior.log_density(state.weights, scales.at(values)[1]).sum()
        return total + sum(jnp.log(values[name]) for name in names)

    residual = context.spectrum.projected - context.rows @ state.weights
    squares = context.spectrum.unexplained + residual @ residual
    sigma = jnp.sqrt(squares / noise["chi_square"]) if "sigma" in names else scales.sigma
    scale = context.prior.scale_given(state.weights, noise["gamma"])
    proposed = {"sigma": sigma, "scale": scale, "ratio": scale / sigma}
    position = jnp.array(
        [biject_to(getattr(scales, name).support).inv(proposed[name]) for name in names]
    )
    accepted = jnp.log(noise["accept"]) < excess(position) - excess(state.position)
    return jnp.where(accepted, position, state.position), accepted


def _mixing_variances(
    context: GibbsContext, state: GibbsState, scale: Array, noise: Values
) -> Array:
    magnitudes = jnp.abs(state.weights) / scale
    return context.prior.mixing_variances(magnitudes, state.variances, noise["local"])


@dataclass(frozen=True)
class _Gibbs:
    """A sweep moves sigma and the scale, and then draws all the weights at once."""

    def noise(self, context: GibbsContext, rng: np.random.Generator, count: int) -> Values:
        size = context.rows.shape[1]
        noise = {
            "weights": rng.standard_normal((count, size)),
            "flat": rng.standard_normal((count, len(context.flat_block.base))),
            "accept": rng.random(count),
        }
        return noise | self._own_noise(context, rng, count, size)

    def _own_noise(
        self, context: GibbsContext, rng: np.random.Generator, count: int, size: int
    ) -> Values:
        return {}

    def _sweep(self, context: GibbsContext, state: GibbsState, noise: Values) -> tuple:
        """The next state, and statistics."""
        raise NotImplementedError

    def __call__(self, context: GibbsContext, state: GibbsState, noise: Values) -> tuple:
        state, record = self._sweep(context, state, noise)
        values = Density(Scales.sample, context.scales).values(state.position)
        flat = context.flat_block.draw(state.weights, context.scales.at(values)[0], noise["flat"])
        if context.prior.local() is not None:
            record["local"] = jnp.sqrt(state.variances)
        return state, record | values | {"coef": jnp.concatenate([flat, state.weights])}


class GaussianGibbs(_Gibbs):
    """Under a Gaussian prior: the scales are proposed from a grid, with the weights integrated
    out."""

    def _sweep(self, context: GibbsContext, state: GibbsState, noise: Values) -> tuple:
        model = Density(collapsed_model, (context.scales, context.spectrum))
        proposed = model.log_density(noise["proposal"]) - noise["proposal_density"]
        accepted = jnp.log(noise["accept"]) < proposed - state.excess
        position, excess = choose(
            accepted, (noise["proposal"], proposed), (state.position, state.excess)
        )
        weights = context.spectrum.weights(*context.scales_at(position), noise["weights"])
        return GibbsState(position, weights, state.variances, excess), {}


class ConditionalGibbs(_Gibbs):
    """The scales move given the weights, which is fastest when the data determine those."""

    def _own_noise(
        self, context: GibbsContext, rng: np.random.Generator, count: int, size: int
    ) -> Values:
        return {
            "chi_square": rng.chisquare(float(context.spectrum.freedom), count),
            "gamma": rng.standard_gamma(size, count),
            "local": context.prior.mixing_noise(rng, count, size),
        }

    def _sweep(self, context: GibbsContext, state: GibbsState, noise: Values) -> tuple:
        position, accepted = _scales_given_weights(context, state, noise)
        sigma, scale = context.scales_at(position)
        variances = _mixing_variances(context, state, scale, noise)
        sds, projected = scale * jnp.sqrt(variances), context.spectrum.projected @ context.rows
        precision, shift = gaussian.weight_space(context.gram, projected, sds, sigma)
        weights = sds * gaussian.draw_by_precision(precision, shift, noise["weights"])
        return GibbsState(position, weights, variances, state.excess), {"accepted": accepted}


@dataclass(frozen=True)
class CollapsedGibbs(_Gibbs):
    """The scales are sliced with the weights integrated out. `by_svd` keeps the digits that
    squaring badly conditioned rows would lose."""

    by_svd: bool

    def _own_noise(
        self, context: GibbsContext, rng: np.random.Generator, count: int, size: int
    ) -> Values:
        noise = {
            "slices": rng.random((count, len(context.directions), UNIFORMS_PER_SLICE)),
            "local": context.prior.mixing_noise(rng, count, size),
        }
        if context.prior.local() is not None:
            noise["trade"] = rng.random((count, UNIFORMS_PER_SLICE))
        return noise

    def _sweep(self, context: GibbsContext, state: GibbsState, noise: Values) -> tuple:
        position = state.position
        variances = _mixing_variances(context, state, context.scales_at(position)[1], noise)
        if "trade" in noise and context.scales.inferred() not in ([], ["sigma"]):
            position, variances = _trade_global_for_local(
                context, position, variances, noise["trade"]
            )
        spectrum = _scaled_spectrum(context, jnp.sqrt(variances), self.by_svd)
        model = Density(collapsed_model, (context.scales, spectrum))
        position = _sliced(model, position, context.directions, noise["slices"])
        weights = spectrum.weights(*context.scales_at(position), noise["weights"])
        return GibbsState(position, jnp.sqrt(variances) * weights, variances, state.excess), {}
