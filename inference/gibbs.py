"""Blocked Gibbs sampling for linear models whose prior is a scale mixture of Gaussians."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import biject_to

from priorly.models import (
    Array,
    FlatBlock,
    FlatModel,
    Scales,
    Spectrum,
    collapsed_model,
    gaussian,
    log_likelihood,
)

from .slicing import UNIFORMS_PER_SLICE, Point, choose, slice_line

Solver = Literal["cholesky", "eigh", "svd", "fixed"]


class GibbsContext(NamedTuple):
    scales: Scales
    spectrum: Spectrum
    flat_block: FlatBlock
    rows: Array
    gram: Array
    directions: Array  # the brackets along which sigma and the scale are sliced


class GibbsState(NamedTuple):
    position: Array
    weights: Array
    variances: Array  # each weight's prior variance, over scale²
    excess: Array  # for a Gaussian prior: the position's log density over its proposal's


def _laplace_variances(size: Array, variances: Array, noise: Array) -> Array:
    """1 / variance ~ InverseGaussian(1 / size, 1), in a form that is stable as size → 0."""
    square = noise[0] ** 2
    root = size + square / 2 + jnp.sqrt(square**2 / 4 + size * square)
    return jnp.where(noise[1] * (root + size) < root, root, size**2 / root)


def _horseshoe_variances(size: Array, variances: Array, noise: Array) -> Array:
    """A half-Cauchy's square is an inverse-gamma mixture of inverse gammas. Alternate the two."""
    for first, second in noise.reshape(len(noise) // 2, 2, -1):
        variances = (first * variances / (1 + variances) + size**2 / 2) / second
    return variances


def _given_laplace_weights(problem: tuple[Scales, Array, Array, Array, int]) -> None:
    scales, squares, freedom, absolute_sum, count = problem
    sigma, scale = scales.sample()
    numpyro.factor("y", log_likelihood(squares, freedom, sigma))
    numpyro.factor("weights", -absolute_sum / scale - count * jnp.log(scale))


def _scaled_spectrum(context: GibbsContext, local: Array, solver: Solver) -> Spectrum:
    """The spectrum once each column is multiplied by its local scale."""
    rows, b = context.rows * local, context.spectrum.projected
    if solver == "svd":
        left, singular, right = jnp.linalg.svd(rows, full_matrices=False)
        return context.spectrum._replace(singular=singular, projected=b @ left, vectors=right.T)
    # Only a square of the rows' size is decomposed, which is what makes p > n fast.
    squares, left = jnp.linalg.eigh(rows @ rows.T, symmetrize_input=False)
    real = squares > 1e-15 * squares[-1]
    singular = jnp.sqrt(jnp.where(real, squares, 1.0))
    vectors = rows.T @ (left * real / singular)
    return context.spectrum._replace(singular=singular * real, projected=b @ left, vectors=vectors)


def _sliced(model: FlatModel, position: Array, directions: Array, uniforms: Array) -> Array:
    def evaluate(at: Array) -> Point:
        return Point(at, model.log_density(at))

    def along(point: Point, each: tuple[Array, Array]) -> tuple[Point, Array]:
        return slice_line(evaluate, point, *each)

    return jax.lax.scan(along, evaluate(position), (directions, uniforms))[0].position


def _trade_global_for_local(
    scales: Scales, position: Array, variances: Array, uniforms: Array
) -> tuple[Array, Array]:
    """Slice the horseshoe's global scale with each weight's prior variance held, which only the
    priors notice. Given the local scales alone, the data would hold it nearly still."""
    prior = FlatModel(Scales.sample, scales)
    held = variances * scales.at(prior.values(position))[1] ** 2

    def evaluate(at: Array) -> Point:
        log_prior, values = prior.evaluate(at)
        local = held / scales.at(values)[1] ** 2
        return Point(at, log_prior + (jnp.log(local) / 2 - jnp.log1p(local)).sum(), local)

    bracket = 10 / np.sqrt(len(variances)) * np.eye(len(position))[-1]
    point, _ = slice_line(evaluate, evaluate(position), bracket, uniforms)
    return point.position, point.cache


def _scales_given_weights(
    context: GibbsContext, state: GibbsState, noise: dict
) -> tuple[Array, Array]:
    """Metropolis-Hastings, proposing what Jeffreys's priors would give. Returns the position and
    whether it moved."""
    scales, freedom, count = context.scales, context.spectrum.freedom, len(state.weights)
    residual = context.spectrum.projected - context.rows @ state.weights
    squares, absolute = (
        context.spectrum.unexplained + residual @ residual,
        jnp.abs(state.weights).sum(),
    )
    model = FlatModel(_given_laplace_weights, (scales, squares, freedom, absolute, count))
    names = scales.inferred()
    if not names:
        return state.position, jnp.bool(True)

    def excess(position: Array) -> Array:
        log_density, values = model.evaluate(position, jacobian=False)
        sigma, scale = scales.at(values)
        for_scale = -absolute / scale - count * jnp.log(scale)
        proposal = {
            "sigma": log_likelihood(squares, freedom, sigma),
            "scale": for_scale,
            "ratio": for_scale,
        }
        return log_density - sum(proposal[name] - jnp.log(values[name]) for name in names)

    sigma = jnp.sqrt(squares / noise["chi_square"]) if "sigma" in names else scales.sigma
    scale = absolute / noise["gamma"]
    proposed = {"sigma": sigma, "scale": scale, "ratio": scale / sigma}
    position = jnp.array(
        [biject_to(getattr(scales, name).support).inv(proposed[name]) for name in names]
    )
    accepted = jnp.log(noise["accept"]) < excess(position) - excess(state.position)
    return jnp.where(accepted, position, state.position), accepted


@dataclass(frozen=True)
class GibbsStep:
    """With "cholesky", sigma and the scale move given the weights, which is fastest when the data
    determine those. The other solvers integrate the weights out of that move."""

    family: str
    solver: Solver

    def noise(self, context: GibbsContext, rng: np.random.Generator, count: int) -> dict:
        size = context.rows.shape[1]
        noise = {
            "weights": rng.standard_normal((count, size)),
            "flat": rng.standard_normal((count, len(context.flat_block.base))),
            "accept": rng.random(count),
        }
        if self.solver == "cholesky":
            noise["chi_square"] = rng.chisquare(float(context.spectrum.freedom), count)
            noise["gamma"] = rng.standard_gamma(size, count)
        elif self.solver != "fixed":
            noise["slices"] = rng.random((count, len(context.directions), UNIFORMS_PER_SLICE))
        if self.family == "laplace":
            noise["local"] = np.stack(
                [rng.standard_normal((count, size)), rng.random((count, size))], 1
            )
        elif self.family == "horseshoe":
            noise["local"] = rng.standard_exponential((count, 6, size))
            noise["trade"] = rng.random((count, UNIFORMS_PER_SLICE))
        return noise

    def _variances(self, state: GibbsState, scale: Array, noise: dict) -> Array:
        update = _laplace_variances if self.family == "laplace" else _horseshoe_variances
        return update(jnp.abs(state.weights) / scale, state.variances, noise["local"])

    def __call__(self, context: GibbsContext, state: GibbsState, noise: dict) -> tuple:
        scales, spectrum, record = context.scales, context.spectrum, {}
        position, variances, excess = state.position, state.variances, state.excess
        prior = FlatModel(Scales.sample, scales)
        if self.solver == "cholesky":
            position, record["accepted"] = _scales_given_weights(context, state, noise)
        elif self.solver == "fixed":
            proposed = FlatModel(collapsed_model, (scales, spectrum)).log_density(noise["proposal"])
            proposed -= noise["proposal_density"]
            accepted = jnp.log(noise["accept"]) < proposed - excess
            position, excess = choose(accepted, (noise["proposal"], proposed), (position, excess))
        else:
            variances = self._variances(state, scales.at(prior.values(position))[1], noise)
            if self.family == "horseshoe" and scales.inferred() not in ([], ["sigma"]):
                position, variances = _trade_global_for_local(
                    scales, position, variances, noise["trade"]
                )
            spectrum = _scaled_spectrum(context, jnp.sqrt(variances), self.solver)
            model = FlatModel(collapsed_model, (scales, spectrum))
            position = _sliced(model, position, context.directions, noise["slices"])
        values = prior.values(position)
        sigma, scale = scales.at(values)

        if self.solver == "cholesky":
            variances = self._variances(state, scale, noise)
            precision = context.gram + jnp.diag((sigma / scale) ** 2 / variances)
            shift = spectrum.projected @ context.rows
            weights = gaussian.draw_by_precision(precision, shift, sigma * noise["weights"])
        else:
            weights = jnp.sqrt(variances) * spectrum.weights(sigma, scale, noise["weights"])
        flat = context.flat_block.draw(weights, sigma, noise["flat"])
        record |= values | {"working": jnp.concatenate([flat, weights])}
        if self.family == "horseshoe":
            record["local"] = jnp.sqrt(variances)
        return GibbsState(position, weights, variances, excess), record
