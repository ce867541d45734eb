"""A monotone map of the losses, under which a stationary GP fits them better."""

from typing import NamedTuple

import jax.numpy as jnp

from priorly.models import Array

# Beyond the data, the warp is at least this share as steep as it is on average within them.
LEAST_SLOPE = 1 / 3


class Warp(NamedTuple):
    """Box-Cox, ((1 + u / offset)^power - 1) / power, for u from 0 to `worst`.

    It continues in straight lines beyond both ends, so every warped value has an inverse. The
    lines are never so flat that a little doubt would become a vast range of values.
    """

    offset: Array
    power: Array
    worst: Array

    def __call__(self, u: Array) -> Array:
        inside = jnp.clip(u, 0, self.worst)
        return self.curve(inside) + (u - inside) * self.outer_slope(inside)

    def curve(self, u: Array) -> Array:
        """For u from 0 to `worst`."""
        return jnp.expm1(self._power * jnp.log1p(u / self.offset)) / self._power

    def outer_slope(self, end: Array) -> Array:
        average = self.curve(self.worst) / self.worst
        return jnp.maximum(jnp.exp(self.log_slope(end)), LEAST_SLOPE * average)

    def log_slope(self, u: Array) -> Array:
        """For u from 0 to `worst`."""
        return (self.power - 1) * jnp.log1p(u / self.offset) - jnp.log(self.offset)

    def inverse(self, z: Array) -> Array:
        inside = jnp.clip(z, 0, self.curve(self.worst))
        u = self.offset * jnp.expm1(jnp.log1p(self._power * inside) / self._power)
        u = jnp.minimum(u, self.worst)
        return u + (z - inside) / self.outer_slope(u)

    @property
    def _power(self) -> Array:
        return jnp.where(self.power == 0, 1e-12, self.power)
