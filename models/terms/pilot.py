"""Rows as Gaussian observations of eta, for the rough fits that precondition a term's sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..columns import Observed
from ..likelihoods import Likelihood

_MOST_ROWS, _MOST_COLUMNS = 5000, 500


@dataclass(frozen=True, eq=False)
class Pilot:
    """`X`, `y` and `precisions` are of evenly spaced rows. Precisions are at a sigma of 1."""

    X: np.ndarray
    y: np.ndarray
    precisions: np.ndarray
    all_precisions: np.ndarray
    has_sigma: bool

    @classmethod
    def of(cls, rows: Observed, offset: np.ndarray, likelihood: Likelihood) -> "Pilot":
        y, variance = likelihood.pseudo_data(0 * rows.size if rows.y is None else rows.y, rows.size)
        precisions = (1.0 if rows.counts is None else rows.counts) / variance
        some = np.linspace(0, len(y) - 1, min(len(y), _MOST_ROWS)).astype(int)
        return cls(
            rows.X[some], (y - offset)[some], precisions[some], precisions, likelihood.has_sigma
        )

    @property
    def total_precision(self) -> float:
        return float(self.all_precisions.sum())

    def beside(self, columns: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Weighted `features` and then y, less what a constant and these columns of X explain."""
        roots = np.sqrt(self.precisions)[:, None]
        is_tall = len(columns) <= min(len(self.y) // 2, _MOST_COLUMNS)
        others = self.X[:, columns if is_tall else []]
        others = others - others.mean(axis=0)
        others = roots * np.column_stack([np.ones(len(others)), others])
        span = linalg.orth(others / np.maximum(np.linalg.norm(others, axis=0), 1e-300))
        rows = roots * np.column_stack([features, self.y - self.y.mean()])
        return rows - span @ (span.T @ rows)

    @cached_property
    def precisions_at_noise(self) -> np.ndarray:
        """Of all the rows, at the sigma that least squares leaves."""
        if not self.has_sigma:
            return self.all_precisions
        left = self.beside(np.arange(self.X.shape[1]), self.X[:, :0])
        return self.all_precisions / max(np.mean(left**2), 1e-200)
