"""Covariance functions.

Each hyperparameter is a number (fixed), a NumPyro distribution (inferred) or omitted (a default
that adapts to the data). To add a kernel, subclass `Stationary` and state its `correlation`.
"""

from .base import Elementary, Kernel, Product, Spread, Sum
from .distances import squared_distances
from .dot_product import DotProduct
from .periodic import Periodic
from .stationary import Matern, RationalQuadratic, SquaredExponential, Stationary

__all__ = [
    "DotProduct",
    "Kernel",
    "Matern",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "SquaredExponential",
    "Stationary",
    "Sum",
]
