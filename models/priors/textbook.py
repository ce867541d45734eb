"""The flat prior, and the other textbook priors on sigma."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist

from ..errors import InputError
from ..hyperparameters import Power, SquareRoot, TextbookPrior
from .base import CoefficientPrior


@jax.tree_util.register_static
@dataclass(frozen=True)
class Flat(CoefficientPrior, TextbookPrior):
    """A constant density: on the coefficients, or on a positive hyperparameter such as sigma."""

    name, mode_name, is_gaussian = "flat", "least squares", True

    def as_distribution(self) -> dist.Distribution:
        return Power(np.float64(0))


@dataclass(frozen=True)
class Jeffreys(TextbookPrior):
    """p(sigma) ∝ 1 / sigma, which is also p(sigma²) ∝ 1 / sigma²."""

    def as_distribution(self) -> dist.Distribution:
        return Power(np.float64(-1))


@dataclass(frozen=True)
class OnSquare(TextbookPrior):
    """A prior on the square, such as `OnSquare(InverseGamma(2, 1))` on the noise variance."""

    distribution: dist.Distribution | TextbookPrior

    def as_distribution(self) -> dist.Distribution:
        square = self.distribution
        if isinstance(square, TextbookPrior):
            square = square.as_distribution()
        if not isinstance(square, dist.Distribution):
            raise InputError(f"OnSquare takes a NumPyro distribution, not {square!r}.")
        return SquareRoot(square)
