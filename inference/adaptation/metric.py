"""A change of variables that makes a posterior round, fitted to draws and their gradients.

For a Gaussian, the draws' covariance and the inverse of the gradients' are the same matrix. Their
geometric mean finds it from far fewer draws than either, even from chains that are still arriving.
This is the idea of nutpie's low-rank adaptation.
"""

from typing import NamedTuple

import numpy as np

from priorly.models import Array

_MAX_RANK, _MAX_DRAWS = 64, 400
_RIDGE = 0.01  # as a share of the mean variance


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent @ vectors.T


def _spreads(x: np.ndarray, g: np.ndarray, otherwise: Array) -> np.ndarray:
    """Of each column alone, where the chains moved."""
    with np.errstate(all="ignore"):
        found = np.sqrt(x.std(axis=0) / g.std(axis=0))
    return np.where(np.isfinite(found) & (found > 0), found, otherwise)


def _principal_directions(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    """The geometric mean's eigenvectors, as rows, within the span of the draws and gradients."""
    span = np.linalg.qr(np.vstack([x, g]).T)[0]
    spread, steepness = (each.T @ each for each in (x @ span, g @ span))
    ridge = _RIDGE * (np.trace(spread) / len(spread) or 1.0) * np.eye(len(spread))
    root, inverse_root = (_power(steepness + ridge, each) for each in (0.5, -0.5))
    mean = inverse_root @ _power(root @ (spread + ridge) @ root, 0.5) @ inverse_root
    return (span @ np.linalg.eigh(mean)[1]).T


class Metric(NamedTuple):
    """White coordinates are stretched along orthonormal `directions`, and then by `scales`."""

    scales: Array
    directions: Array
    stretches: Array

    @classmethod
    def unit(cls, dimension: int) -> "Metric":
        rank = min(dimension, _MAX_RANK)
        return cls(np.ones(dimension), np.zeros((rank, dimension)), np.ones(rank))

    def _stretched(self, white: Array, by: Array) -> Array:
        return white + ((by - 1) * (self.directions @ white)) @ self.directions

    def step(self, white: Array) -> Array:
        return self.scales * self._stretched(white, self.stretches)

    def white_gradient(self, gradient: Array) -> Array:
        return self._stretched(self.scales * gradient, self.stretches)

    def plain_gradient(self, white_gradient: Array) -> Array:
        return self._stretched(white_gradient, 1 / self.stretches) / self.scales

    def refitted(self, positions: np.ndarray, gradients: np.ndarray) -> "Metric":
        """From arrays of chains by draws. Each chain is centred apart, since it may be in a mode
        of its own."""
        x, g = (np.concatenate(k - k.mean(axis=1, keepdims=True)) for k in (positions, gradients))
        scales = _spreads(x, g, self.scales)
        x, g = x[-_MAX_DRAWS:] / scales, g[-_MAX_DRAWS:] * scales
        # Some directions look extreme by chance, so other draws measure them.
        is_held_out = np.arange(len(x)) % 3 == 0
        directions = _principal_directions(x[~is_held_out], g[~is_held_out])
        stretches = _spreads(x[is_held_out] @ directions.T, g[is_held_out] @ directions.T, 1.0)
        metric = self.unit(len(scales))._replace(scales=scales)
        kept = np.argsort(-np.abs(np.log(stretches)))[: len(metric.stretches)]
        metric.directions[: len(kept)] = directions[kept]
        metric.stretches[: len(kept)] = stretches[kept]
        return metric
