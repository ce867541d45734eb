"""How a Gaussian process is observed."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from .errors import InputError
from .runtime import Array

__all__ = ["Bernoulli", "Gaussian", "Poisson", "StudentT"]

Values = dict[str, Array]


class Sites(NamedTuple):
    """Gaussian observations of f that stand in for the real ones.

    Where the likelihood has a sigma, `variance` is in units of sigma².
    """

    value: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`size` is each row's weight (a precision) or its exposure, as `size_is` says."""

    name: ClassVar[str]
    has_sigma: ClassVar[bool] = False
    size_is: ClassVar[str | None] = None

    @staticmethod
    def distribution(f: Array, size: Array, values: Values) -> dist.Distribution:
        raise NotImplementedError

    @staticmethod
    def sample(rng: np.random.Generator, f: Array, size: Array, values: Values) -> np.ndarray:
        raise NotImplementedError

    @staticmethod
    def mean(f: Array, size: Array) -> np.ndarray:
        """The mean of an observation, which increases with f."""
        return f

    @staticmethod
    def variance(f: Array, size: Array, values: Values) -> np.ndarray:
        raise NotImplementedError

    @staticmethod
    def sites(y: Array, size: Array) -> Sites:
        """Roughly what each row says about f by itself."""
        return Sites(y, 1 / size)

    @staticmethod
    def typical(y: np.ndarray, size: np.ndarray) -> tuple[float, float]:
        """A centre and a spread for f, to which the default priors adapt."""
        return float(y.mean()), float(y.std()) if np.ptp(y) else 0.0

    @staticmethod
    def check(y: np.ndarray) -> None:
        """Refuse a response that this likelihood cannot give."""

    @classmethod
    def tilted(
        cls, mean: Array, variance: Array, y: Array, size: Array, values: Values
    ) -> tuple[Array, Array, Array]:
        """For Normal(f; mean, variance) p(y | f): its log total, mean and variance, row by row."""
        site = cls.sites(y, size)
        site_sd, sd = jnp.sqrt(site.variance) * values.get("sigma", 1.0), jnp.sqrt(variance)
        # Nodes crowd around the narrower factor and thin out towards the broader one.
        centre, unit = jnp.where(site_sd < sd, site.value, mean), jnp.minimum(site_sd, sd)
        steps = np.linspace(-6, 6, 97)[:, None]
        f = centre + unit * np.sinh(steps)
        log_mass = dist.Normal(mean, sd, validate_args=False).log_prob(f)
        log_mass += cls.distribution(f, size, values).log_prob(y)
        log_mass = jnp.nan_to_num(log_mass, nan=-jnp.inf) + jnp.log(unit * np.cosh(steps) / 8)
        weights = jax.nn.softmax(log_mass, axis=0)
        first = (weights * f).sum(axis=0)
        return jax.nn.logsumexp(log_mass, axis=0), first, (weights * (f - first) ** 2).sum(axis=0)

    @classmethod
    def refined(
        cls, mean: Array, variance: Array, y: Array, size: Array, old: Sites, values: Values
    ) -> Sites:
        """One damped step of expectation propagation, given f's moments from the other rows."""
        _, new_mean, new_variance = cls.tilted(mean, variance, y, size, values)
        precision = jnp.maximum(1 / new_variance - 1 / variance, 1e-4 / variance)
        shift = new_mean * (precision + 1 / variance) - mean / variance
        precision, shift = precision + 1 / old.variance, shift + old.value / old.variance
        return Sites(shift / precision, 2 / precision)


def _require(good: np.ndarray, y: np.ndarray, wanted: str) -> None:
    if not good.all():
        row = int(np.argmin(good))
        raise InputError(f"The response must be {wanted}, but row {row + 1} has {y[row]:g}.")


@dataclass(frozen=True, eq=False)
class Gaussian(Likelihood):
    """y ~ Normal(f, sigma)."""

    name, has_sigma, size_is = "gaussian", True, "weights"

    @staticmethod
    def distribution(f: Array, size: Array, values: Values) -> dist.Distribution:
        return dist.Normal(f, values["sigma"] / jnp.sqrt(size), validate_args=False)

    @staticmethod
    def sample(rng: np.random.Generator, f: Array, size: Array, values: Values) -> np.ndarray:
        return f + values["sigma"] / np.sqrt(size) * rng.standard_normal(f.shape)

    @staticmethod
    def variance(f: Array, size: Array, values: Values) -> np.ndarray:
        return values["sigma"] ** 2 / size


@dataclass(frozen=True, eq=False)
class StudentT(Likelihood):
    """y ~ f + sigma · StudentT(df): noise with outliers. The default prior on `df` is
    Pareto(2.5, 1)."""

    name, has_sigma, size_is = "student_t", True, "weights"
    df: Any = None

    @staticmethod
    def distribution(f: Array, size: Array, values: Values) -> dist.Distribution:
        scale = values["sigma"] / jnp.sqrt(size)
        return dist.StudentT(values["df"], f, scale, validate_args=False)

    @staticmethod
    def sample(rng: np.random.Generator, f: Array, size: Array, values: Values) -> np.ndarray:
        return f + values["sigma"] / np.sqrt(size) * rng.standard_t(values["df"], f.shape)

    @staticmethod
    def variance(f: Array, size: Array, values: Values) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return values["sigma"] ** 2 / size * values["df"] / np.maximum(values["df"] - 2, 0)

    @staticmethod
    def typical(y: np.ndarray, size: np.ndarray) -> tuple[float, float]:
        low, median, high = np.quantile(y, [0.1, 0.5, 0.9])
        return float(median), float(high - low) / 2.56 or Likelihood.typical(y, size)[1]

    @classmethod
    def refined(
        cls, mean: Array, variance: Array, y: Array, size: Array, old: Sites, values: Values
    ) -> Sites:
        # Outliers would need negative site variances, so they are only given less weight.
        _, new_mean, new_variance = cls.tilted(mean, variance, y, size, values)
        squared = ((y - new_mean) ** 2 + new_variance) * size / values["sigma"] ** 2
        return Sites(
            y, jnp.sqrt(old.variance * (values["df"] + squared) / (values["df"] + 1) / size)
        )


@dataclass(frozen=True, eq=False)
class Bernoulli(Likelihood):
    """y is 1 with probability 1 / (1 + exp(-f))."""

    name = "bernoulli"

    @staticmethod
    def distribution(f: Array, size: Array, values: Values) -> dist.Distribution:
        return dist.BernoulliLogits(f, validate_args=False)

    @staticmethod
    def sample(rng: np.random.Generator, f: Array, size: Array, values: Values) -> np.ndarray:
        return (rng.random(f.shape) < special.expit(f)).astype(float)

    @staticmethod
    def mean(f: Array, size: Array) -> np.ndarray:
        return special.expit(f)

    @staticmethod
    def variance(f: Array, size: Array, values: Values) -> np.ndarray:
        return special.expit(f) * special.expit(-f)

    @staticmethod
    def sites(y: Array, size: Array) -> Sites:
        return Sites(4 * y - 2, 4 * size)

    @staticmethod
    def typical(y: np.ndarray, size: np.ndarray) -> tuple[float, float]:
        return float(special.logit((y.sum() + 1) / (len(y) + 2))), 2.0

    @staticmethod
    def check(y: np.ndarray) -> None:
        _require((y == 0) | (y == 1), y, "0 or 1 under the Bernoulli likelihood")


class _PoissonLogRate(dist.Poisson):
    """NumPyro's own density passes through the rate, which underflows far in the tail."""

    pytree_data_fields = ("log_rate",)

    def __init__(self, log_rate: Array) -> None:
        self.log_rate = log_rate
        super().__init__(jnp.exp(log_rate), validate_args=False)

    def log_prob(self, value: Array) -> Array:
        return value * self.log_rate - self.rate - jax.scipy.special.gammaln(value + 1)


@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    """y ~ Poisson(exposure · exp(f))."""

    name, size_is = "poisson", "exposure"

    @staticmethod
    def distribution(f: Array, size: Array, values: Values) -> dist.Distribution:
        return _PoissonLogRate(f + jnp.log(size))

    @staticmethod
    def sample(rng: np.random.Generator, f: Array, size: Array, values: Values) -> np.ndarray:
        return rng.poisson(np.minimum(Poisson.mean(f, size), 1e18)).astype(float)

    @staticmethod
    def mean(f: Array, size: Array) -> np.ndarray:
        return size * np.exp(np.minimum(f, 300))

    @staticmethod
    def variance(f: Array, size: Array, values: Values) -> np.ndarray:
        return Poisson.mean(f, size)

    @staticmethod
    def sites(y: Array, size: Array) -> Sites:
        return Sites(y.__array_namespace__().log((y + 0.5) / size), 1 / (y + 0.5))

    @staticmethod
    def typical(y: np.ndarray, size: np.ndarray) -> tuple[float, float]:
        return float(np.log((y.sum() + 0.5) / size.sum())), 1.0

    @staticmethod
    def check(y: np.ndarray) -> None:
        _require((y >= 0) & (y == np.round(y)), y, "whole counts under the Poisson likelihood")


LIKELIHOODS = {each.name: each for each in (Gaussian, Bernoulli, Poisson, StudentT)}
