"""Which chains a Gaussian process gets, and what they change to if they mix badly."""

import numpy as np

from ..driver import Run
from ..options import NUTS, Auto, Elliptical, Metropolis, Settings
from .density import DensityRun, Landscape
from .rehearsed import RehearsedRun

# With fewer hyperparameters, jumps from a mixture finish before a network has been trained.
LEAST_REHEARSED = 13
# With fewer still, a network adds nothing to a mixture, and jumps that fail give way to NUTS.
_LEAST_WORTH_LEARNING = 6
# The network has no more units in a layer than this.
_MOST_REHEARSED = 64


def process_run(landscape: Landscape, settings: Settings, rng: np.random.Generator) -> Run:
    sampler, chains = settings.sampler, settings.num_chains
    dimension = len(landscape.modes[0].mean)

    def with_nuts(known: Landscape) -> Run:
        return DensityRun(known, NUTS(), chains, rng)

    def rehearsed(known: Landscape) -> Run:
        return RehearsedRun(known, chains, rng, with_nuts if isinstance(sampler, Auto) else None)

    if isinstance(sampler, Auto) and dimension > _MOST_REHEARSED:
        return with_nuts(landscape)
    if isinstance(sampler, Auto | Metropolis) and LEAST_REHEARSED <= dimension <= _MOST_REHEARSED:
        return rehearsed(landscape)
    if not isinstance(sampler, Auto):
        return DensityRun(landscape, sampler, chains, rng)
    fallback = rehearsed if dimension >= _LEAST_WORTH_LEARNING else with_nuts
    return DensityRun(landscape, Metropolis() if dimension else Elliptical(), chains, rng, fallback)
