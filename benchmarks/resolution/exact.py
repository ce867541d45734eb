"""The exact GP with priorly's default kernel and priors, written apart from it in SciPy."""

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist


def _matern(a, b):
    """The Matérn 5/2 correlation, and minus twice its slope in the squared distance."""
    r = cdist(np.sqrt(5) * a, np.sqrt(5) * b)
    decay = np.exp(-r)
    first = (1 + r) * decay
    return first + r * r * decay / 3, 5 / 3 * first


class ExactGP:
    """A position is the log lengthscales, log amplitude, log sigma, and the mean over sd(y)."""

    def __init__(self, X, y):
        self.X, self.y = X, y
        inputs, spread = X.shape[1], y.std()
        medians = [*(1.5 * np.sqrt(inputs) * X.std(axis=0)), spread, 0.3 * spread]
        self.prior_centre = np.append(np.log(medians), y.mean() / spread)
        self.prior_sd = np.array([*[1.5] * inputs, 1.0, 1.25, 1.0])

    def _parts(self, position):
        variance, noise = np.exp(2 * position[-3:-1])
        return np.exp(position[:-3]), variance, noise, position[-1] * self.y.std()

    def _factor(self, correlation, variance, noise):
        covariance = variance * correlation
        covariance[np.diag_indices(len(self.y))] += noise + 1e-10 * variance
        return linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)

    def loss(self, position):
        """Minus the log posterior, and its gradient."""
        lengthscale, variance, noise, mean = self._parts(position)
        scaled, residual = self.X / lengthscale, self.y - mean
        correlation, slope = _matern(scaled, scaled)
        factor = self._factor(correlation, variance, noise)
        alpha = linalg.cho_solve((factor, True), residual, check_finite=False)
        z = (position - self.prior_centre) / self.prior_sd
        value = (residual @ alpha + z @ z) / 2 + np.log(factor.diagonal()).sum()
        lower = linalg.lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
        sensitivity = np.outer(alpha, alpha) - lower - lower.T
        sensitivity[np.diag_indices(len(alpha))] += lower.diagonal()
        slope *= sensitivity
        gradient = [
            *variance * (slope.sum(axis=0) @ scaled**2 - (scaled * (slope @ scaled)).sum(axis=0)),
            variance * np.vdot(sensitivity, correlation),
            noise * sensitivity.trace(),
            alpha.sum() * self.y.std(),
        ]
        return value, z / self.prior_sd - gradient

    def start(self, lengthscale, sigma):
        return np.append(np.log([*lengthscale, self.y.std(), sigma]), self.prior_centre[-1])

    def best_mode(self, starts):
        # Sigma is far better determined than the rest, which would slow the climb.
        units = np.array([*[1.0] * (len(self.prior_sd) - 2), 0.1, 2.0]) / 3

        def climb(start):
            def loss(step):
                value, gradient = self.loss(start + units * step)
                return value, units * gradient

            options = {"gtol": 0.05, "maxfun": 60}
            bounds = [(-24, 24)] * len(start)
            end = optimize.minimize(loss, 0 * start, jac=True, bounds=bounds, options=options)
            return end.fun, start + units * end.x

        return min(map(climb, starts), key=lambda end: end[0])[1]

    def predict(self, position, new):
        """The function's mean and sd at `new`, and sigma."""
        lengthscale, variance, noise, mean = self._parts(position)
        scaled = self.X / lengthscale
        factor = self._factor(_matern(scaled, scaled)[0], variance, noise)
        cross = variance * _matern(scaled, new / lengthscale)[0]
        white = linalg.solve_triangular(factor, np.column_stack([self.y - mean, cross]), lower=True)
        sd = np.sqrt(variance - (white[:, 1:] ** 2).sum(axis=0))
        return mean + white[:, 0] @ white[:, 1:], sd, np.sqrt(noise)
