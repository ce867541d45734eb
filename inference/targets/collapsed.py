"""A GP's hyperparameters, with the function integrated out."""

from dataclasses import dataclass

from priorly.models import Array, Density, GPPosterior, Model, Values, collapsed_gp_model, pytree

from ..slicing import Point
from .base import Target


@pytree
@dataclass(frozen=True)
class CollapsedTarget(Target):
    process: GPPosterior

    def evaluate(self, position: Array, latent: Array) -> Point:
        return Point(position, Density(collapsed_gp_model, self.process).log_density(position))

    def record(self, point: Point, latent: Array) -> Values:
        return Density(Model.sample_hyperparameters, self.process.model).values(point.position)
