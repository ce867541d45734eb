"""Sampling a linear model: which sampler, on which density, and tested against what."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from priorly.models import (
    Array,
    Compressed,
    FlatBlock,
    FlatModel,
    LinearPosterior,
    Region,
    Regression,
    Scales,
    Spectrum,
    locate_scales,
    regression_model,
)

from .chains import Records
from .density_run import DensityRun, Landscape
from .diagnostics import Labels, by_parameter
from .driver import Run, Sampled, sample
from .exact_tests import check_quantiles, check_scores, spaced
from .gibbs_run import GibbsRun
from .mixture import Component
from .samplers import Auto, Exact, Gibbs, Settings
from .slicing import Point
from .target import Target
from .verdict import Check, Verdict


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WhitenedRegression(Target):
    """The NumPyro model's density over every parameter, after a change of variables.

    The coefficients are measured from where a Gaussian prior would put them at the current scales,
    which removes the funnel. A wrong guess there would slow the sampler but not bias it.
    """

    regression: Regression
    stand_in: Spectrum
    flat_block: FlatBlock

    def _unwhitened(self, position: Array) -> tuple[Array, dict[str, Array], Array]:
        scales, sd = self.regression.scales, self.regression.family.stand_in_sd
        count = len(scales.inferred())
        free, flat, white = jnp.split(position, [count, count + len(self.flat_block.base)])
        values = FlatModel(Scales.sample, scales).values(free)
        sigma, scale = scales.at(values)
        weights = sd * self.stand_in.weights(sigma, scale, white)
        working = jnp.concatenate([self.flat_block.draw(weights, sigma, flat), weights])
        log_jacobian = len(flat) * jnp.log(sigma) + len(white) * jnp.log(scale)
        log_jacobian += 0.5 * jnp.log(self.stand_in.shrinkage(sigma, scale)).sum()
        return jnp.concatenate([free, working]), values | {"working": working}, log_jacobian

    def evaluate(self, position: Array, latent: Array) -> Point:
        natural, _, log_jacobian = self._unwhitened(position)
        log_density = FlatModel(regression_model, self.regression).log_density(natural)
        return Point(position, log_density + log_jacobian)

    def record(self, point: Point, latent: Array) -> dict[str, Array]:
        return self._unwhitened(point.position)[1]


def exact_quantiles(exact: LinearPosterior, probs: np.ndarray) -> np.ndarray:
    """Probabilities by parameters, in the order of the posterior's variables."""
    priors = exact.problem.priors
    marginals = exact.marginals(np.eye(1 + len(priors.columns))[1 - priors.intercept :])
    scales = (exact.quadrature.quantile(name, probs) for name in priors.scales.inferred())
    return np.column_stack([np.array([marginals.quantile(prob) for prob in probs]), *scales])


class LinearSubject:
    def __init__(
        self, problem: Compressed, exact: LinearPosterior | None, rng: np.random.Generator
    ) -> None:
        self.problem, self._exact, self._rng = problem, exact, rng
        self.labels: Labels = {"coef": problem.priors.columns}

    def _scales(self, records: Records) -> Records:
        return {name: records[name] for name in self.problem.priors.scales.inferred()}

    def posterior(self, records: Records) -> Records:
        return self.problem.reported(records["working"]) | self._scales(records)

    def exact_checks(self, records: Records, sampler: str) -> list[Check]:
        checks = [] if self._exact is None else [self._against_exact(self._exact, records)]
        # Gibbs shares its algebra with the closed form, so it meets the plain density too.
        if not checks or sampler == "gibbs":
            checks.append(self._against_plain_model(spaced(records, 4000)))
        return checks

    def _against_exact(self, exact: LinearPosterior, records: Records) -> Check:
        table = exact_quantiles(exact, np.array([0.1, 0.5, 0.9]))
        names, values = by_parameter(self.posterior(records), self.labels)
        varies = table[0] < table[2]
        tested = np.array(names)[varies].tolist()
        return check_quantiles(exact.method, tested, values[varies], table[:, varies])

    def _against_plain_model(self, records: Records) -> Check:
        priors, regression = self.problem.priors, self.problem.regression
        sites = self._scales(records)
        coef = records["working"][..., int(priors.intercept) :]
        if priors.intercept:
            sites["intercept"] = records["working"][..., 0]
        if "local" in records:
            scale = np.asarray(priors.scales.at(sites)[1])[..., None]
            # The model gives flat coefficients local scales too, which nothing depends on.
            unused = self._rng.standard_cauchy((*coef.shape[:2], int((~priors.penalized).sum())))
            sites["local"] = np.concatenate([np.abs(unused), records["local"]], axis=2)
            sites["unit"] = coef / (scale * sites["local"]) ** regression.penalized
        else:
            sites["coef"] = coef
        order = np.argsort(priors.penalized, kind="stable")
        names = [priors.columns[np.flatnonzero(priors.basis[:, j])[-1]] for j in order]
        labels = dict.fromkeys(("coef", "local", "unit"), names)
        return check_scores(FlatModel(regression_model, regression), sites, labels)


def _landscape(problem: Compressed, region: Region) -> Landscape:
    size = problem.to_reported.shape[1]
    mean = np.append(region.mean, np.zeros(size))
    shape = Component(1.0, mean, linalg.block_diag(region.covariance, np.eye(size))[-len(mean) :])
    target = WhitenedRegression(problem.regression, problem.stand_in, problem.flat_block)
    return Landscape(target, [shape], density_cost=3e-6 + 1e-9 * size**2)


def linear_samplers(family: str) -> tuple[str, ...]:
    if family == "horseshoe":
        return ("gibbs",)
    return ("gibbs", "nuts", "elliptical", *(() if family == "laplace" else ("exact",)))


def sample_linear(problem: Compressed, settings: Settings) -> Sampled:
    family, sampler, chains = problem.priors.family, settings.sampler, settings.num_chains
    settings.require_one_of(linear_samplers(family), f"a linear model with the {family} prior")
    region, rng = locate_scales(problem), np.random.default_rng(settings.seed)
    exact = LinearPosterior(problem, region, rough=True) if problem.is_gaussian else None
    if exact is not None and isinstance(sampler, Exact):
        count = settings.num_samples or 1000
        draws = exact.sample(rng, chains * count)
        order = [name for name in ("intercept", "coef", *Scales._fields) if name in draws]
        shaped = {
            name: draws[name].reshape(chains, count, *draws[name].shape[1:]) for name in order
        }
        return Sampled(shaped, {}, sampler.name, Verdict(()))
    run: Run
    if isinstance(sampler, Auto | Gibbs):
        run = GibbsRun(problem, region, exact.quadrature if exact else None, chains, rng)
    else:
        run = DensityRun(_landscape(problem, region), sampler, chains, rng)
    return sample(run, LinearSubject(problem, exact, rng), settings)
