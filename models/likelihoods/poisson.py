"""Counts whose variance is their mean."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ..hyperparameters import Values
from ..runtime import Array
from .base import Likelihood, PseudoData, require


class _PoissonLogRate(dist.Poisson):
    """NumPyro's own density passes through the rate, which underflows far in the tail."""

    pytree_data_fields = ("log_rate",)

    def __init__(self, log_rate: Array) -> None:
        self.log_rate = log_rate
        super().__init__(jnp.exp(log_rate), validate_args=False)

    def log_prob(self, value: Array) -> Array:
        return value * self.log_rate - self.rate - jax.scipy.special.gammaln(value + 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    """y ~ Poisson(exposure · exp(eta))."""

    name, size_is, response = "poisson", "exposure", "count"

    def distribution(self, eta: Array, size: Array, values: Values) -> dist.Distribution:
        return _PoissonLogRate(eta + jnp.log(size))

    def check(self, y: np.ndarray) -> None:
        require((y >= 0) & (y == np.round(y)), y, "whole counts under the Poisson likelihood")

    def sample(self, rng: np.random.Generator, eta: Array, size: Array, values: Values) -> Array:
        return rng.poisson(np.minimum(self.mean(eta, size, values), 1e18)).astype(float)

    def mean(self, eta: Array, size: Array, values: Values) -> np.ndarray:
        return size * np.exp(np.minimum(eta, 300))

    def variance(self, eta: Array, size: Array, values: Values) -> np.ndarray:
        return self.mean(eta, size, values)

    def pseudo_data(self, y: Array, size: Array) -> PseudoData:
        return PseudoData(y.__array_namespace__().log((y + 0.5) / size), 1 / (y + 0.5))

    def typical(self, y: np.ndarray, size: np.ndarray) -> tuple[float, float]:
        return float(np.log((y.sum() + 0.5) / size.sum())), 1.0

    def unbounded_side(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return -1.0 * (y == 0)
