"""What a sampler needs to know of a posterior."""

from typing import Any

import numpy as np

from priorly.models import Array

from ..slicing import Point


class Target:
    """A density on a vector, as a pytree. Some also have latent variables of their own to move."""

    def evaluate(self, position: Array, latent: Any) -> Point:
        raise NotImplementedError

    def record(self, point: Point, latent: Any) -> dict[str, Array]:
        """The model's variables at a point."""
        raise NotImplementedError

    def log_density(self, position: Array) -> Array:
        return self.evaluate(position, self.first_latent()).log_density

    def log_marginal(self, position: Array) -> Array:
        """With any latent variables integrated out, if only roughly."""
        return self.log_density(position)

    def first_latent(self) -> Any:
        return np.zeros(0)

    def latent_noise(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        return {}

    def move_latent(self, point: Point, latent: Any, noise: dict[str, Array]) -> tuple[Point, Any]:
        return point, latent
