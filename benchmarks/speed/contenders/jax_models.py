"""Each posterior as a NumPyro textbook would write it."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..problem import LATENT_JITTER


def linear(problem):
    zeros = np.zeros(problem.X.shape[1])
    sigma = numpyro.sample("sigma", dist.Exponential(1.0))
    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    if problem.model == "flat":
        coef = numpyro.sample("coef", flat.expand(zeros.shape))
    else:
        scale = sigma * numpyro.sample("ratio", dist.HalfCauchy(problem.ratio_scale))
        family = dist.Laplace if problem.model == "laplace" else dist.Normal
        if problem.model == "horseshoe":
            scale *= numpyro.sample("local", dist.HalfCauchy(zeros + 1))
        if problem.is_centred:
            coef = numpyro.sample("coef", family(zeros, scale))
        else:
            coef = numpyro.deterministic("coef", scale * numpyro.sample("unit", family(zeros)))
    level = numpyro.sample("intercept", flat) + problem.X @ coef
    numpyro.sample("y", dist.Normal(level, sigma), obs=problem.y)


def _matern(X):
    norms = (X**2).sum(axis=1)
    r = jnp.sqrt(5 * jnp.maximum(norms[:, None] + norms - 2 * X @ X.T, 1e-12))
    return (1 + r + r**2 / 3) * jnp.exp(-r)


def gp_observations(problem, values):
    """The distribution of y, given the hyperparameters and, for a latent GP, `white`."""
    correlation, eye = _matern(problem.X / values["lengthscale"]), jnp.eye(len(problem.y))
    if problem.model == "gp":
        covariance = values["amplitude"] ** 2 * correlation + values["sigma"] ** 2 * eye
        return dist.MultivariateNormal(values["mean"], covariance, validate_args=False)
    root = jnp.linalg.cholesky(correlation + LATENT_JITTER * eye)
    f = values["mean"] + values["amplitude"] * (root @ values["white"])
    if problem.model == "poisson":
        return dist.Poisson(jnp.exp(f), validate_args=False)
    return dist.BernoulliLogits(f, validate_args=False)


def gp_normals(problem):
    """The hyperpriors, and that of `white` if there is one."""
    white = {} if problem.model == "gp" else {"white": (np.zeros(len(problem.y)), 1.0)}
    return problem.hyperpriors | white


def is_logged(name):
    return name not in ("mean", "white")


def gp(problem):
    values = {
        name: numpyro.sample(name, (dist.LogNormal if is_logged(name) else dist.Normal)(*prior))
        for name, prior in gp_normals(problem).items()
    }
    numpyro.sample("y", gp_observations(problem, values), obs=problem.y)
