"""The periodic kernel."""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np

from ..hyperparameters import Hyper, log_normal
from ..runtime import Array, pytree
from .base import Elementary, Spread
from .distances import squared_distances


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class Periodic(Elementary):
    """exp(-2 Σⱼ sin²(π (aⱼ - bⱼ) / periodⱼ) / lengthscaleⱼ²). The lengthscale has no units."""

    parameters = ("lengthscale", "amplitude", "period")
    for_each_input = ("lengthscale", "period")
    period: Hyper = None

    def with_defaults(self, spread: Spread) -> Self:
        cycles = max(len(np.unique(spread.X[:, 0])) / 2, 4)
        own = self.unless_stated(
            lengthscale=log_normal(spread.reach / spread.sds, 0.75),
            period=log_normal(np.sqrt(12 / cycles) * spread.sds, np.log(cycles) / 4),
        )
        return Elementary.with_defaults(own, spread)

    def unit_covariance(self, a: Array, b: Array) -> Array:
        # A squared exponential between points on circles needs n sines rather than n².
        def on_circles(x: Array) -> Array:
            angle = 2 * jnp.pi * (x - a[0]) / self.by_column(self.period)
            return jnp.hstack([jnp.cos(angle), jnp.sin(angle)])

        lengthscale = jnp.broadcast_to(self.by_column(self.lengthscale), a.shape[1:])
        squared = squared_distances(on_circles(a), on_circles(b), jnp.tile(lengthscale, 2))
        return jnp.exp(-0.5 * squared)
