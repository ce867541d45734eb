"""The Laplace prior, with the mixture form of Park and Casella, "The Bayesian lasso"."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ..runtime import Array, pytree
from .base import ScaleMixture


@pytree
@dataclass(frozen=True, eq=False)
class Laplace(ScaleMixture):
    """p(coef) ∝ exp(-|coef| / scale). Its mode is the lasso."""

    name, title, mode_name, sd = "laplace", "Laplace", "the lasso", 2**0.5

    def unit(self) -> dist.Distribution:
        return dist.Laplace(0.0, 1.0, validate_args=False)

    def mixing_noise(self, rng: np.random.Generator, count: int, size: int) -> np.ndarray:
        return np.stack([rng.standard_normal((count, size)), rng.random((count, size))], 1)

    def mixing_variances(self, magnitudes: Array, old: Array, noise: Array) -> Array:
        """1 / variance ~ InverseGaussian(1 / magnitude, 1), in a form that is stable near 0."""
        square = noise[0] ** 2
        root = magnitudes + square / 2 + jnp.sqrt(square**2 / 4 + magnitudes * square)
        return jnp.where(noise[1] * (root + magnitudes) < root, root, magnitudes**2 / root)

    def scale_given(self, weights: Array, gamma: Array) -> Array:
        return abs(weights).sum() / gamma

    def alpha(self, sigma: float, scale: float, rows: float) -> float:
        return sigma**2 / (rows * scale)

    def mode(self, A: np.ndarray, b: np.ndarray, sigma: float, scale: float) -> np.ndarray:
        from sklearn.linear_model import lasso_path

        unit = np.linalg.norm(b) or 1.0
        alpha = self.alpha(sigma, scale, len(b)) / unit
        # Warm starts along a path converge where one cold start on correlated columns crawls.
        path = np.geomspace(max(np.abs(A.T @ b).max() / unit / len(b), alpha), alpha, 8)
        return unit * lasso_path(A, b / unit, alphas=path, tol=1e-13, max_iter=1_000_000)[1][:, -1]
