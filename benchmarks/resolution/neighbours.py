"""Nearest neighbours and inducing points against the exact GP, with one fixed Matérn kernel."""

import numpy as np
from scipy import linalg, stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .. import datasets, tables

SIGMA = 0.3
# The inducing points, the log lengthscales and the log amplitude.
CASES = [
    (500, [1.3, 1.55, 1.75], 1.8),
    (2000, [1.5, 1.75, 2, 2.2, 2.3, 2.5, 2.7, 3.2], 2.1),
]


def whitened(covariance, *others):
    root = linalg.cholesky(covariance, lower=True)
    return [linalg.solve_triangular(root, each, lower=True) for each in others]


def compare(points, log_lengthscales, log_amplitude):
    X, y = datasets.smooth_function(5000, len(log_lengthscales))
    new, new_y = datasets.smooth_function(500, len(log_lengthscales), seed=1)
    truth, variance = datasets.waves(new), np.exp(2 * log_amplitude)
    X, new = (each / np.exp(log_lengthscales) for each in (X, new))

    def kernel(a, b):
        r = np.sqrt(5) * cdist(a, b)
        return variance * (1 + r + r * r / 3) * np.exp(-r)

    def exact(X, y, new):
        white, cross = whitened(kernel(X, X) + SIGMA**2 * np.eye(len(X)), y, kernel(X, new))
        return white @ cross, variance - (cross**2).sum(axis=0)

    def neighbours(count):
        nearest = KDTree(X).query(new, count)[1]
        return np.hstack([exact(X[own], y[own], new[[j]]) for j, own in enumerate(nearest)])

    def inducing():
        Z, eye = X[:points], np.eye(points)
        old, own = whitened(kernel(Z, Z) + 1e-7 * eye, kernel(Z, X), kernel(Z, new))
        white, cross = whitened(eye + old @ old.T / SIGMA**2, old @ y / SIGMA**2, own)
        return white @ cross, variance + (cross**2 - own**2).sum(axis=0)

    def scores(mean, spread):
        density = stats.norm.logpdf(new_y, mean, np.sqrt(spread + SIGMA**2)).mean()
        return f"{density:.3f}, {np.mean(abs(truth - mean) < 1.96 * np.sqrt(spread)):.0%}"

    found = {"exact": exact(X, y, new), "inducing points": inducing()}
    found |= {f"{count} neighbours": neighbours(count) for count in (30, 100)}
    return {"inputs": X.shape[1]} | {name: scores(*each) for name, each in found.items()}


if __name__ == "__main__":
    tables.show("Held-out log density, and coverage", [compare(*case) for case in CASES])
