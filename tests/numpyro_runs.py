"""Varied NumPyro models, as their users write them, and runs of them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import deterministic, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.infer import HMC, MCMC, NUTS, BarkerMH, DiscreteHMCGibbs

from priorly.inference import EllipticalSlice

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
Y = X @ [1.0, 0.0, -0.5] + rng.normal(size=60)
# Rubin (1981), "Estimation in parallel randomized experiments".
SCHOOLS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18]), np.array([28.0, 8, -3, 7, -1, 1, 18, 12])


def run(kernel, *args, seed=0, chains=4, draws=1000, warmup=500, **kwargs):
    options = {"chain_method": "vectorized", "progress_bar": False}
    mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, num_chains=chains, **options)
    mcmc.run(jax.random.key(seed), *args, **kwargs)
    return mcmc


def regression(X, y=None):
    coef = sample("coef", dist.Normal(0, 2).expand([X.shape[1]]))
    sigma = sample("sigma", dist.HalfNormal(2))
    sample("y", dist.Normal(X @ coef, sigma), obs=y)


def logistic(X, y=None):
    coef = sample("coef", dist.Normal(0, 2).expand([X.shape[1]]))
    sample("y", dist.Bernoulli(logits=X @ coef), obs=y)


def centred_schools(sigma, y=None):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    with plate("school", len(sigma)):
        sample("y", dist.Normal(sample("theta", dist.Normal(mu, tau)), sigma), obs=y)


def noncentred_schools(sigma, y=None):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    with plate("school", len(sigma)):
        theta = deterministic("theta", mu + tau * sample("white", dist.Normal()))
        sample("y", dist.Normal(theta, sigma), obs=y)


def covariance_and_shares(rows, counts):
    root = sample("root", dist.LKJCholesky(3, 2.0))
    scales = sample("scales", dist.LogNormal().expand([3]))
    deterministic("correlation", root @ root.T)
    sample("rows", dist.MultivariateNormal(0, scale_tril=scales[:, None] * root), obs=rows)
    shares = sample("shares", dist.Dirichlet(jnp.ones(4)))
    sample("counts", dist.Multinomial(int(counts.sum()), shares), obs=counts)


def labelled_mixture(y):
    # Their signs are fixed, since swapped labels would be a second mode.
    sizes = sample("sizes", dist.LogNormal(0.7, 0.3).expand([2]).to_event())
    means = jnp.array([-1.0, 1.0]) * sizes
    share = sample("share", dist.Beta(2, 2))
    with plate("row", len(y)):
        sample("y", dist.Normal(means[sample("label", dist.Bernoulli(share))]), obs=y)


def many_means(y):
    sample("y", dist.Normal(sample("mean", dist.Normal().expand(y.shape))), obs=y)


def latent_series(y):
    memory = sample("memory", dist.Uniform(-1, 1))

    def step(level, observed):
        level = sample("level", dist.Normal(memory * level))
        sample("y", dist.Normal(level, 0.5), obs=observed)
        return level, None

    scan(step, jnp.zeros(()), y)


def change_point(counts):
    rates = sample("rates", dist.Gamma(2, 0.5).expand([2]))
    change = sample("change", dist.Uniform(0, len(counts)))
    rate = jnp.where(jnp.arange(len(counts)) < change, rates[0], rates[1])
    sample("counts", dist.Poisson(rate), obs=counts)


def ordered_and_bounded(x, grades):
    cutpoints = sample(
        "cutpoints",
        dist.TransformedDistribution(dist.Normal().expand([2]), dist.transforms.OrderedTransform()),
    )
    most = sample("most", dist.Gamma(4, 2))
    slope = sample("slope", dist.Uniform(0, most))
    offset = numpyro.param("offset", 0.0)
    sample("grades", dist.OrderedLogistic(offset + slope * x, cutpoints), obs=grades)


def nested_potential(z):
    return jnp.sum((z["a"][0] - 1) ** 2) / 2 + jnp.exp(z["a"][1]) - 3 * z["a"][1]


BINARY, MIXED = 1 * (Y > 0), np.append(X[:8, 0] - 2.5, X[8:16, 0] + 2.5)
ONE_CHAIN = {"chains": 1, "draws": 4000}
ENERGY = {"extra_fields": ["energy"]}
START = {"a": (np.zeros((4, 2)), np.zeros(4))}

# For each, the kernel, the model's arguments, and how it is run.
CORRECT = {
    "regression, one chain": lambda: (NUTS(regression), (X, Y), ONE_CHAIN),
    "logistic, HMC": lambda: (
        HMC(logistic, num_steps=2, trajectory_length=None),
        (X, BINARY),
        ENERGY | {"draws": 2000},
    ),
    "logistic, Barker": lambda: (BarkerMH(logistic), (X, BINARY), {"chains": 1, "draws": 16_000}),
    "regression, elliptical": lambda: (EllipticalSlice(regression), (X, Y), {}),
    "non-centred schools": lambda: (NUTS(noncentred_schools), SCHOOLS, ENERGY),
    "matrix and simplex": lambda: (NUTS(covariance_and_shares), (X, np.array([9, 3, 0, 5])), {}),
    "discrete labels": lambda: (DiscreteHMCGibbs(NUTS(labelled_mixture)), (MIXED,), ONE_CHAIN),
    "3,000 parameters": lambda: (
        NUTS(many_means),
        (np.resize(Y, (100, 30)),),
        ENERGY | {"draws": 2000},
    ),
    "scan": lambda: (NUTS(latent_series), (Y[:20],), {}),
    "change point": lambda: (
        NUTS(change_point, max_tree_depth=6),
        (np.array([1, 3, 2, 2, 4, 3, 6, 4, 7, 5]),),
        {"draws": 4000},
    ),
    "ordered, dynamic support": lambda: (
        NUTS(ordered_and_bounded),
        (X[:, 0], np.digitize(Y, [-0.5, 0.7])),
        {},
    ),
    "potential_fn": lambda: (NUTS(potential_fn=nested_potential), (), {"init_params": START}),
}
