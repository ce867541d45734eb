"""A response of yes or no."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..hyperparameters import Values
from ..runtime import Array
from .base import Likelihood, PseudoData, require


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Bernoulli(Likelihood):
    """y is 1 with probability 1 / (1 + exp(-eta))."""

    name, response = "bernoulli", "binary"

    def distribution(self, eta: Array, size: Array, values: Values) -> dist.Distribution:
        return dist.BernoulliLogits(eta, validate_args=False)

    def check(self, y: np.ndarray) -> None:
        require((y == 0) | (y == 1), y, "0 or 1 under the Bernoulli likelihood")

    def sample(self, rng: np.random.Generator, eta: Array, size: Array, values: Values) -> Array:
        return (rng.random(eta.shape) < special.expit(eta)).astype(float)

    def mean(self, eta: Array, size: Array, values: Values) -> np.ndarray:
        return special.expit(eta)

    def variance(self, eta: Array, size: Array, values: Values) -> np.ndarray:
        return special.expit(eta) * special.expit(-eta)

    def pseudo_data(self, y: Array, size: Array) -> PseudoData:
        return PseudoData(4 * y - 2, 4 * size)

    def typical(self, y: np.ndarray, size: np.ndarray) -> tuple[float, float]:
        return float(special.logit((y.sum() + 1) / (len(y) + 2))), 2.0

    def unbounded_side(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return 2 * y - 1
