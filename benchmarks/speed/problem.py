"""A workload's standardised data, and the priors that every peer is given.

They are priorly's defaults, written out. priorly itself is told nothing, so a change to them
shows as answers that disagree.
"""

from typing import NamedTuple

import numpy as np

from .. import datasets
from .workloads import LINEAR

SEASONS = {"year": 365.25, "week": 7.0}
LATENT_JITTER = 1e-8


class Problem(NamedTuple):
    model: str
    X: np.ndarray
    y: np.ndarray
    input_sds: np.ndarray

    @classmethod
    def of(cls, workload, smoke):
        X, y = getattr(datasets, workload.source[0])(*workload.source[1:])
        if smoke:
            step = -(-len(y) // (500 if workload.model in (*LINEAR, "seasons") else 40))
            X, y = X[::step, :12], y[::step]
        if workload.model not in ("poisson", "bernoulli"):
            y = (y - y.mean()) / y.std()
        return cls(workload.model, np.ascontiguousarray((X - X.mean(0)) / X.std(0)), y, X.std(0))

    @property
    def periods(self):
        return {name: days / self.input_sds[0] for name, days in SEASONS.items()}

    @property
    def ratio_scale(self):
        """sigma ~ Exponential(1), ratio ~ HalfCauchy(this), and coef has scale ratio · sigma."""
        rows, columns = self.X.shape
        nonzero = min(max(1.0, min(columns / 10, rows / 5)), columns / 2)
        horseshoe = nonzero / (columns - nonzero) / np.sqrt(rows)
        return {"horseshoe": horseshoe, "laplace": (2 * columns) ** -0.5}.get(
            self.model, columns**-0.5
        )

    @property
    def is_centred(self):
        """The usual advice: centre the coefficients where the data determine them."""
        return self.model != "horseshoe" and self.X.shape[0] > self.X.shape[1]

    @property
    def target_accept(self):
        return 0.95 if self.model == "horseshoe" else 0.8

    @property
    def hyperpriors(self):
        """A GP's: the centre and sd of a normal prior on `mean`, and on the log of each other."""
        centre, spread = 0.0, 1.0
        if self.model == "poisson":
            centre = np.log((self.y.sum() + 0.5) / len(self.y))
        if self.model == "bernoulli":
            centre, spread = np.log((self.y.sum() + 1) / (len(self.y) - self.y.sum() + 1)), 2.0
        columns = self.X.shape[1]
        kernel = {
            "lengthscale": (np.full(columns, np.log(1.5 * np.sqrt(columns))), 1.5),
            "amplitude": (np.log(spread), 1.0),
        }
        if self.model == "seasons":
            kernel = {f"trend_{name}": prior for name, prior in kernel.items()}
            for name in SEASONS:
                kernel[f"{name}_lengthscale"] = (np.zeros(1), 0.75)
                kernel[f"{name}_amplitude"] = (0.0, 1.0)
        noise = {"sigma": (np.log(0.3), 1.25)} if self.model in ("gp", "seasons") else {}
        return kernel | noise | {"mean": (centre, spread)}

    @property
    def parameters(self):
        """The variables on which everyone is judged."""
        if self.model not in LINEAR:
            return list(self.hyperpriors)
        return ["intercept", "coef", "sigma"] + ["ratio"] * (self.model != "flat")
