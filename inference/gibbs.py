"""Blocked Gibbs sampling for linear models whose prior is a scale mixture of Gaussians."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.linalg import solve_triangular

from priorly.models import (
    Array,
    Compressed,
    FlatBlock,
    FlatModel,
    Region,
    Scales,
    Spectrum,
    collapsed_model,
    gaussian,
    log_likelihood,
    map_rows,
)

from .chains import Chains, Records
from .samplers import Progress
from .slicing import UNIFORMS_PER_SLICE, Point, slice_line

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


@dataclass(frozen=True)
class GibbsStep:
    """With "cholesky", sigma and the scale move given the weights, which is fastest when the data
    determine those. The other solvers integrate the weights out of that move."""

    family: str
    solver: Solver

    def noise(self, context: GibbsContext, rng: np.random.Generator, count: int) -> dict:
        size = context.rows.shape[1]
        noise = {
            "slices": rng.random((count, len(context.directions), UNIFORMS_PER_SLICE)),
            "weights": rng.standard_normal((count, size)),
            "flat": rng.standard_normal((count, len(context.flat_block.base))),
        }
        if self.family == "laplace":
            noise["local"] = np.stack(
                [rng.standard_normal((count, size)), rng.random((count, size))], 1
            )
        elif self.family == "horseshoe":
            noise["local"] = rng.standard_exponential((count, 6, size))
        return noise

    def _move_scales(
        self, model: FlatModel, position: Array, directions: Array, noise: dict
    ) -> Array:
        def evaluate(at: Array) -> Point:
            return Point(at, model.log_density(at))

        def along(point: Point, each: tuple[Array, Array]) -> tuple[Point, Array]:
            return slice_line(evaluate, point, *each)

        return jax.lax.scan(along, evaluate(position), (directions, noise["slices"]))[0].position

    def _variances(self, state: GibbsState, scale: Array, noise: dict) -> Array:
        update = _laplace_variances if self.family == "laplace" else _horseshoe_variances
        return update(jnp.abs(state.weights) / scale, state.variances, noise["local"])

    def __call__(self, context: GibbsContext, state: GibbsState, noise: dict) -> tuple:
        scales, spectrum, variances = context.scales, context.spectrum, state.variances
        if self.solver == "cholesky":
            residual = spectrum.projected - context.rows @ state.weights
            squares, absolute = spectrum.unexplained + residual @ residual, jnp.abs(state.weights)
            given = (scales, squares, spectrum.freedom, absolute.sum(), len(absolute))
            model = FlatModel(_given_laplace_weights, given)
        else:
            if self.solver != "fixed":
                old = FlatModel(Scales.sample, scales).values(state.position)
                variances = self._variances(state, scales.at(old)[1], noise)
                spectrum = _scaled_spectrum(context, jnp.sqrt(variances), self.solver)
            model = FlatModel(collapsed_model, (scales, spectrum))
        position = self._move_scales(model, state.position, context.directions, noise)
        values = model.values(position)
        sigma, scale = scales.at(values)

        if self.solver == "cholesky":
            variances = self._variances(state, scale, noise)
            root = gaussian.cholesky(context.gram + jnp.diag((sigma / scale) ** 2 / variances))
            white = gaussian.whiten(root, spectrum.projected @ context.rows)
            weights = solve_triangular(root, white + sigma * noise["weights"], lower=True, trans=1)
        else:
            weights = jnp.sqrt(variances) * spectrum.weights(sigma, scale, noise["weights"])
        flat = context.flat_block.draw(weights, sigma, noise["flat"])
        record = values | {"working": jnp.concatenate([flat, weights])}
        if self.family == "horseshoe":
            record["local"] = jnp.sqrt(variances)
        return GibbsState(position, weights, variances), record


def _directions(problem: Compressed, region: Region, solver: Solver) -> np.ndarray:
    names = problem.priors.scales.inferred()
    counts = {"sigma": 2 * problem.spectrum.freedom}
    least = np.array([counts.get(name, len(problem.spectrum.vectors)) for name in names])
    widths = 8 * np.maximum(region.sd, 1 / np.sqrt(least + 1))
    if len(names) < 2 or solver == "cholesky":
        return np.diag(widths)
    # With few rows the data fix the scale, and sigma and the ratio trade off along a ridge.
    ridge = widths.max() * np.array([1.0, -1.0 if "ratio" in names else 1.0])
    return np.vstack([np.diag(widths), ridge])


class GibbsRun:
    name = "gibbs"

    def __init__(
        self,
        problem: Compressed,
        region: Region,
        num_chains: int,
        rng: np.random.Generator,
        collapse: bool = False,
    ) -> None:
        self._arguments = (problem, region, num_chains, rng)
        spectrum, scales, family = problem.spectrum, problem.priors.scales, problem.priors.family
        shifts = (
            rng.normal(size=(num_chains, len(region.mean)))
            @ np.linalg.cholesky(region.covariance).T
        )
        positions = np.clip(region.mean + shifts, region.low, region.high)
        _, values = map_rows(FlatModel.evaluate, problem.collapsed, positions)
        sigma, scale = (np.broadcast_to(each, num_chains)[:, None] for each in scales.at(values))
        size, rank = spectrum.vectors.shape
        weights = spectrum.weights(sigma, scale, rng.normal(size=(num_chains, size)))

        self.solver: Solver = "fixed"
        self.cost = 1e-5 + 2e-9 * size * rank
        if not problem.is_gaussian:
            shrinkage = spectrum.shrinkage(sigma, scale)
            determined = (1 - shrinkage).sum(
                axis=1
            ).min() > 0.6 * size and spectrum.freedom > 4 * size
            # Squaring the rows loses the digits that their condition number takes.
            if (
                determined
                and family == "laplace"
                and not collapse
                and np.ptp(np.log10(shrinkage)) < 8
            ):
                self.solver, self.cost = "cholesky", self.cost + 2e-11 * size**3
            else:
                signal = spectrum.projected @ spectrum.projected / sigma.min() ** 2
                self.solver = "eigh" if max(1 / shrinkage.min(), signal) < 1e8 else "svd"
                self.cost += 1e-7 * rank**2 + 1e-10 * rank**2 * (rank + size)

        # Checking a draw costs as much as a cheap sweep, so two sweeps make each draw count.
        self._sweeps = 2 if self.solver == "cholesky" and size < 100 else 1
        self.cost *= self._sweeps
        rows = spectrum.rows
        gram = rows.T @ rows if self.solver == "cholesky" else np.zeros(0)
        directions = _directions(problem, region, self.solver)
        self._context = GibbsContext(scales, spectrum, problem.flat_block, rows, gram, directions)
        states = [GibbsState(*each, np.ones(size)) for each in zip(positions, weights, strict=True)]
        self._chains = Chains(GibbsStep(family, self.solver), states, rng, self.cost)

    def warm_up(self, count: int | None, progress: Progress) -> int:
        if count is None:
            count = 500 if self._arguments[0].priors.family == "horseshoe" else 250
        if count:
            self._chains.advance(self._context, 1, "Warming up", progress, thin=count)
        return count

    def draw(self, count: int, thin: int, progress: Progress) -> Records:
        return self._chains.advance(self._context, count, "Sampling", progress, thin * self._sweeps)

    def improved(self, records: Records) -> "GibbsRun | None":
        return GibbsRun(*self._arguments, collapse=True) if self.solver == "cholesky" else None
