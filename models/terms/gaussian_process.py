"""The Gaussian process term: a function of the inputs, around a constant mean."""

from dataclasses import dataclass, replace
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from .. import gaussian
from ..columns import Columns
from ..hyperparameters import Hyper, Hyperparameter, Role, Values, resolve
from ..kernels import Kernel
from ..likelihoods import Likelihood
from ..model import Labels, Model, Scope, Term
from ..prediction.process_share import ProcessShare
from ..priors.named import NamedPriors, positive_prior
from ..process import WHITE_WEIGHTS, GPPosterior, Solver
from ..reparameterized import Coordinates, Reparameterized
from ..runtime import Array, pytree


@pytree
@dataclass(frozen=True, eq=False)
class GaussianProcess(Term):
    """f ~ GP(mean, kernel). The site `f` is at the fitted rows, and `f_new` at any others."""

    variables, row_variables = (WHITE_WEIGHTS,), ("f",)

    kernel: Kernel
    mean: Hyper

    @property
    def hidden_variables(self) -> tuple[str, ...]:
        return *self.variables, *self.row_variables

    def hyperparameters(self) -> dict[str, Hyperparameter]:
        own = {
            leaf.site(name): Hyperparameter(getattr(leaf, name), _role(name))
            for leaf in self.kernel.leaves()
            for name in leaf.parameters
        }
        return own | {"mean": Hyperparameter(self.mean, "location")}

    def with_priors(self, named: NamedPriors, columns: Columns) -> "GaussianProcess":
        labels, usual = self.labels(columns), self.hyperparameters()
        del usual["mean"]
        own = {k: positive_prior(k, v.prior, labels.get(k, ()), named) for k, v in usual.items()}
        stated = named.get("mean")
        mean = self.mean if stated is None else resolve("mean", stated, positive=False)
        return replace(self, kernel=self.kernel.at(own), mean=mean)

    def sample(self, scope: Scope) -> Array:
        kernel, mean, fitted = self.kernel.at(scope.values), scope.values["mean"], scope.fitted
        real = np.ones(len(fitted.X)) if fitted.real is None else fitted.real
        root = jnp.linalg.cholesky(
            gaussian.with_jitter(kernel.covariance(fitted.X, fitted.X), real)
        )
        prior = dist.MultivariateNormal(
            jnp.full(len(root), mean), scale_tril=root, validate_args=False
        )
        coordinates, draw = _affine(mean, root), prior.sample
        if scope.likelihood.is_gaussian and fitted.y is not None:
            # In these coordinates f is standard normal, so samplers see it integrated out.
            precisions = real * fitted.size / scope.values["sigma"] ** 2
            coordinates = _given_response(root, fitted.y - mean, precisions).then(coordinates)
            if scope.given:
                # A posterior that integrated f out holds no draws of it, but they follow from y.
                def draw(key: Array) -> Array:
                    return coordinates.to_value(jax.random.normal(key, real.shape))

        f = numpyro.sample("f", Reparameterized(prior.log_prob, draw, coordinates, real.shape))
        if scope.rows.X is fitted.X:
            return f
        new = scope.rows.X
        explained = gaussian.whiten(root, kernel.covariance(fitted.X, new))
        left = gaussian.with_jitter(kernel.covariance(new, new), np.ones(len(new)))
        centre = mean + gaussian.whiten(root, f - mean) @ explained
        root = jnp.linalg.cholesky(left - explained.T @ explained)
        return numpyro.sample("f_new", dist.MultivariateNormal(centre, scale_tril=root))

    def share(self, model: Model, draws: Values, solver: Solver | None) -> ProcessShare:
        return ProcessShare(GPPosterior(model, solver), draws)

    def title(self, likelihood: Likelihood) -> str:
        return f"Gaussian process ({self.kernel.outline()}; {likelihood.name} likelihood)"

    def labels(self, columns: Columns) -> Labels:
        return {
            leaf.site(name): tuple(dict.fromkeys(columns.terms[j] for j in leaf.columns))
            for leaf in self.kernel.leaves()
            for name in leaf.for_each_input
            if not leaf.shared
        }

    def float32_problem(self) -> str:
        return "A GP's covariance does not factorise reliably"


def _role(parameter: str) -> Role:
    return cast(Role, parameter) if parameter in ("lengthscale", "amplitude", "period") else "other"


def _affine(mean: Array, root: Array) -> Coordinates:
    return Coordinates(
        lambda white: mean + root @ white,
        lambda f: gaussian.whiten(root, f - mean),
        lambda _: jnp.log(jnp.diagonal(root)).sum(),
        (len(root),),
    )


def _given_response(root: Array, residual: Array, precisions: Array) -> Coordinates:
    """From standard normal numbers to the posterior of f's white noise."""
    weighted = root.T * precisions
    precision, shift = gaussian.weight_space(
        weighted @ root, weighted @ residual, jnp.ones(len(root)), 1.0
    )
    factor = jnp.linalg.cholesky(precision)
    centre = gaussian.whiten(factor, shift)
    return Coordinates(
        lambda free: solve_triangular(factor, centre + free, lower=True, trans=1),
        lambda white: white @ factor - centre,
        lambda _: -jnp.log(jnp.diagonal(factor)).sum(),
        (len(root),),
    )
