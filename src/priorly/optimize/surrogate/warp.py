"""A monotone map of the losses, under which a stationary GP fits them better."""

from typing import NamedTuple

import jax.numpy as jnp

from priorly.models import Array


class Warp(NamedTuple):
    """Box-Cox, ((1 + u / offset)^power - 1) / power, for u from 0 to `worst`.

    It continues in straight lines beyond both ends, so every warped value has an inverse.
    """

    offset: Array
    power: Array
    worst: Array

    def __call__(self, u: Array) -> Array:
        inside = jnp.clip(u, 0, self.worst)
        curved = jnp.expm1(self._power * jnp.log1p(inside / self.offset)) / self._power
        return curved + (u - inside) * jnp.exp(self.log_slope(inside))

    def log_slope(self, u: Array) -> Array:
        """For u from 0 to `worst`."""
        return (self.power - 1) * jnp.log1p(u / self.offset) - jnp.log(self.offset)

    def inverse(self, z: Array) -> Array:
        inside = jnp.clip(z, 0, self(self.worst))
        u = self.offset * jnp.expm1(jnp.log1p(self._power * inside) / self._power)
        u = jnp.minimum(u, self.worst)
        return u + (z - inside) * jnp.exp(-self.log_slope(u))

    @property
    def _power(self) -> Array:
        return jnp.where(self.power == 0, 1e-12, self.power)
