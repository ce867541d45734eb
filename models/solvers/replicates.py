"""A GP's evidence from each distinct input once, where rows repeat their inputs."""

from typing import NamedTuple

import numpy as np

from .. import gaussian
from ..columns import Observed
from ..hyperparameters import Values
from ..kernels import Kernel
from ..runtime import Array
from .covariance import Covariance

_MOST_DISTINCT = 0.85
# In sds of y. Below this, the exact solver's floor on the noise variance could matter.
_LEAST_SCATTER = 0.01


class Replicates(NamedTuple):
    """A `Solver` without predictions. The function meets only the weighted `means` of y, and the
    `squares` of the rows about those speak only of sigma."""

    means: Covariance
    squares: Array
    repeats: Array
    log_jacobian: Array

    @classmethod
    def of(cls, rows: Observed) -> "Replicates | None":
        """None unless it saves time."""
        X, places = np.unique(rows.X, axis=0, return_inverse=True)
        weights, repeats = np.bincount(places, rows.size), len(rows.X) - len(X)
        means = np.bincount(places, rows.size * rows.y) / weights
        squares = rows.size @ (rows.y - means[places]) ** 2
        least = repeats * rows.size.max() * (_LEAST_SCATTER * rows.y.std()) ** 2
        if len(X) > _MOST_DISTINCT * len(rows.X) or squares <= least:
            return None
        log_jacobian = (np.log(rows.size).sum() - np.log(weights).sum()) / 2
        return cls(Covariance.padded(X, means, weights), squares, np.float64(repeats), log_jacobian)

    @property
    def cost(self) -> float:
        return self.means.cost

    def log_evidence(self, kernel: Kernel, values: Values) -> Array:
        within = gaussian.noise_log_density(self.squares, self.repeats, values["sigma"])
        return self.means.log_evidence(kernel, values) + within + self.log_jacobian
