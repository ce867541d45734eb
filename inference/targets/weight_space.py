"""A latent GP on many rows, as eta = mean + features · weights.

The features are fixed, and the hyperparameters set only the weights' prior. Gaussian pseudo-data
give the weights a Gaussian posterior, in which they are written as white noise. That is only a
change of variables: the density is the true likelihood's, so poor pseudo-data add no bias.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from priorly.models import (
    WHITE_WEIGHTS,
    Array,
    Density,
    GPPosterior,
    Model,
    Values,
    gaussian,
    pytree,
    static,
)

from ..slicing import UNIFORMS_PER_SLICE, Point, slice_ellipse
from .base import Target


def coloured(root: Array, white: Array) -> Array:
    """`white` has a vector in each row. A `root` with one axis is a diagonal matrix."""
    return white * root if root.ndim == 1 else white @ root.T


class Quadratic(NamedTuple):
    """The pseudo-data's log likelihood, shift · c - ½ c · gram · c, for c = (mean, weights)."""

    gram: Array
    shift: Array


class Conditional(NamedTuple):
    """The weights' own white noise given the pseudo-data: its `centre`, and its precision's
    Cholesky `factor`. The weights are `root` times that noise."""

    log_prior: Array
    values: Values
    root: Array
    factor: Array
    centre: Array
    log_evidence: Array

    @classmethod
    def at(cls, process: GPPosterior, pseudo: Quadratic, position: Array) -> "Conditional":
        log_prior, values = Density(Model.sample_hyperparameters, process.model).evaluate(position)
        kernel, values = process.at(values)
        root, mean, (gram, shift) = process.data.prior_root(kernel), values["mean"], pseudo
        seen = coloured(root.T, coloured(root.T, gram[1:, 1:]).T)
        factor = gaussian.cholesky(jnp.eye(len(root)) + seen)
        pull = gaussian.whiten(factor, coloured(root.T, shift[1:] - mean * gram[0, 1:]))
        log_evidence = mean * shift[0] - mean**2 * gram[0, 0] / 2 + pull @ pull / 2
        log_evidence -= jnp.log(jnp.diagonal(factor)).sum()
        centre = solve_triangular(factor, pull, lower=True, trans=1)
        return cls(log_prior, values, root, factor, centre, log_evidence)

    def deviation(self, white: Array) -> Array:
        return solve_triangular(self.factor, white.T, lower=True, trans=1).T


class FeatureRows(NamedTuple):
    """`features` is weights by rows."""

    process: GPPosterior
    features: Array
    y: Array
    size: Array

    def function(self, weights: Array) -> Array:
        return (weights.astype(self.features.dtype) @ self.features).astype(float)

    def log_likelihood(self, eta: Array, values: Values) -> Array:
        return self.process.model.likelihood.log_density(eta, self.y, self.size, values).sum()


def weight_space_model(rows: FeatureRows) -> None:
    """The plain model of the same features, which knows nothing of pseudo-data."""
    kernel, values = rows.process.at(rows.process.model.sample_hyperparameters())
    root = rows.process.data.prior_root(kernel)
    white = numpyro.sample(WHITE_WEIGHTS, dist.Normal().expand([len(root)]).to_event(1))
    eta = values["mean"] + rows.function(coloured(root, white))
    numpyro.factor("y", rows.log_likelihood(eta, values))


@pytree
@dataclass(frozen=True)
class WeightSpaceTarget(Target):
    """Each transition takes `steps` of elliptical slice, which share one pass over the features."""

    rows: FeatureRows
    pseudo: Quadratic
    steps: int = static(3)

    @property
    def cost(self) -> float:
        """Rough seconds for a density, and its share of the elliptical slices."""
        count, rows = self.rows.features.shape
        reading = 2e-10 * count * rows + 1e-8 * rows * self.steps
        return 1e-4 + reading + 3 * self.rows.process.data.cost

    def _correction(self, conditional: Conditional, white: Array, own: Array, eta: Array) -> Array:
        """The log posterior over that under the pseudo-data, up to a constant for each position."""
        return self.rows.log_likelihood(eta, conditional.values) + (white @ white - own @ own) / 2

    def _point(self, position: Array, conditional: Conditional, own: Array, eta: Array) -> Point:
        log_density = conditional.log_prior - jnp.log(jnp.diagonal(conditional.factor)).sum()
        log_density += self.rows.log_likelihood(eta, conditional.values) - own @ own / 2
        return Point(position, log_density, (conditional, own, eta))

    def evaluate(self, position: Array, latent: Array) -> Point:
        conditional = Conditional.at(self.rows.process, self.pseudo, position)
        own = conditional.centre + conditional.deviation(latent)
        eta = conditional.values["mean"] + self.rows.function(coloured(conditional.root, own))
        return self._point(position, conditional, own, eta)

    def record(self, point: Point, latent: Array) -> Values:
        conditional, own, _ = point.cache
        inferred = self.rows.process.model.inferred()
        return {name: conditional.values[name] for name in inferred} | {WHITE_WEIGHTS: own}

    def first_latent(self) -> Array:
        return np.zeros(len(self.rows.features))

    def latent_noise(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        return {
            "white": rng.standard_normal((count, self.steps, len(self.rows.features))),
            "white_angles": rng.random((count, self.steps, UNIFORMS_PER_SLICE)),
        }

    def move_latent(self, point: Point, latent: Array, noise: Values) -> tuple[Point, Array]:
        conditional, own, eta = point.cache
        ends = len(latent), 2 * len(latent)
        # The weights and eta are affine in the white noise, so all three go round one ellipse.
        owns = jnp.vstack([conditional.centre, conditional.deviation(noise["white"])])
        etas = self.rows.function(coloured(conditional.root, owns))
        centre = jnp.concatenate([0 * latent, owns[0], conditional.values["mean"] + etas[0]])
        deviations = jnp.hstack([noise["white"], owns[1:], etas[1:]])

        def evaluate(triple: Array) -> Point:
            return Point(triple, self._correction(conditional, *jnp.split(triple, ends)))

        def step(current: Point, each: tuple[Array, Array]) -> tuple[Point, Array]:
            return slice_ellipse(evaluate, current, centre, *each)

        start = evaluate(jnp.concatenate([latent, own, eta]))
        moved, _ = jax.lax.scan(step, start, (deviations, noise["white_angles"]))
        latent, own, eta = jnp.split(moved.position, ends)
        return self._point(point.position, conditional, own, eta), latent
