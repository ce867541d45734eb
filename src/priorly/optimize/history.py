"""The trials so far, as arrays. This is all that a proposal depends on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from .space import Space

FIRST_POINTS = 5
PENDING, FAILED = np.nan, np.inf
SAME_POINT = 1e-5


@dataclass(frozen=True)
class History:
    """A loss for each point. Lower is better, and it may be `PENDING` or `FAILED`."""

    space: Space
    points: np.ndarray
    losses: np.ndarray

    @classmethod
    def empty(cls, space: Space) -> "History":
        return cls(space, np.empty((0, len(space))), np.empty(0))

    def __len__(self) -> int:
        return len(self.losses)

    def plus(self, point: np.ndarray, loss: float = PENDING) -> "History":
        return replace(
            self, points=np.vstack([self.points, point]), losses=np.r_[self.losses, loss]
        )

    @property
    def finished(self) -> np.ndarray:
        return np.isfinite(self.losses)

    @property
    def pending(self) -> np.ndarray:
        return np.isnan(self.losses)

    @property
    def failed(self) -> np.ndarray:
        return np.isinf(self.losses)

    @property
    def eligible(self) -> np.ndarray:
        """The trials that may count as the best.

        Those outside the constraints, by more than a record's rounding, only inform the model.
        """
        return ~self.failed & self.space.allows(self.points, tolerance=0.005)

    @property
    def supports_model(self) -> bool:
        losses = self.losses[self.finished]
        settled = len(self) - self.pending.sum()
        return bool(settled >= FIRST_POINTS and len(losses) > 2 and losses.min() < losses.max())

    def is_new(self, points: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether each point differs from the trials, or from those that `among` selects."""
        # Steps can be finer than the tolerance for continuous values.
        scale = np.where(self.space.continuous, 1 / SAME_POINT, 1e12)
        distances = cdist(points * scale, self.points[among] * scale, "chebyshev")
        return (distances > 1).all(axis=1)
