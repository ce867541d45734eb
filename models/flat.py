"""A NumPyro model seen as a density on one flat, unconstrained vector."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density

from .runtime import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FlatModel:
    """`model(problem)`, whose sample sites take their coordinates from the vector in order."""

    model: Callable[[Any], Any] = field(metadata={"static": True})
    problem: Any

    def evaluate(self, position: Array, jacobian: bool = True) -> tuple[Array, dict[str, Array]]:
        """The log density, and the value of each site that is not observed."""
        sizes: list[int] = []
        log_jacobians = []

        def constrain(site: dict) -> Array:
            if site["type"] != "sample" or site["is_observed"]:
                return None
            shape = site["fn"].shape()
            start = sum(sizes)
            sizes.append(math.prod(shape))
            free = position[start : start + sizes[-1]].reshape(shape)
            transform = biject_to(site["fn"].support)
            value = transform(free)
            log_jacobians.append(jnp.sum(transform.log_abs_det_jacobian(free, value)))
            return value

        model = handlers.substitute(self.model, substitute_fn=constrain)
        with handlers.block():
            log_joint, sites = log_density(model, (self.problem,), {}, {})
        values = {name: site["value"] for name, site in sites.items() if _is_unknown(site)}
        return jnp.asarray(log_joint + jacobian * sum(log_jacobians), dtype=float), values

    def log_density(self, position: Array) -> Array:
        return self.evaluate(position)[0]

    def values(self, position: Array) -> dict[str, Array]:
        return self.evaluate(position)[1]


def _is_unknown(site: dict) -> bool:
    return site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"])
