"""Priors on the coefficients of a linear model, and textbook priors on sigma.

To add a prior, subclass `ScaledPrior` and state its `unit` distribution.
"""

from .base import CoefficientPrior, ScaledPrior, ScaleMixture, Units
from .gaussian import Gaussian, Weak
from .horseshoe import Horseshoe
from .laplace import Laplace
from .textbook import Flat, Jeffreys, OnSquare

__all__ = [
    "Flat",
    "Gaussian",
    "Horseshoe",
    "Jeffreys",
    "Laplace",
    "OnSquare",
    "ScaleMixture",
    "ScaledPrior",
    "Weak",
]

PRIORS: dict[str, type[CoefficientPrior]] = {
    each.name: each for each in (Weak, Gaussian, Laplace, Horseshoe, Flat)
}
