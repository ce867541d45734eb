"""A GP sampler's own density against NumPyro's multivariate normal on all the rows."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from priorly.models import Array, GPPosterior, Values

from ..chains import Records
from .exact import map_draws
from .verdict import Check


def _gap(processes: tuple[GPPosterior, GPPosterior], values: Values) -> Array:
    sampled, whole = processes
    data, (kernel, values) = whole.data, whole.at(values)
    residual = (data.y - values["mean"]) * data.real
    plain = dist.MultivariateNormal(
        jnp.zeros(len(residual)), data.covariance(kernel, values), validate_args=False
    )
    # That sees each padded row as a standard normal value.
    padding = (1 - data.real).sum() * np.log(2 * np.pi) / 2
    return sampled.log_evidence(values) - plain.log_prob(residual) - padding


def check_density_gap(sampled: GPPosterior, whole: GPPosterior, draws: Records) -> Check:
    """The scores use the sampler's analytic gradient, so the density behind it is tested too."""
    gap = np.abs(map_draws(_gap, (sampled, whole), draws, cost=1.0)).max()
    problem = "The sampler's log density is {value:.2g} from the plain model's. Please report this."
    return Check.at_most("gap to the plain density", gap, 0.01, "", problem)
