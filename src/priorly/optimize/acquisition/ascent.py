"""Climbing from several starts at once, each with its own curvature and its own steps."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from ..space.polytope import Polytope

# From rows of points to a value and a gradient for each.
Slopes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# A start is done once its next step promises less than this, in the log of the acquisition.
ENOUGH = 1e-3


def within_box(
    slopes: Slopes, starts: np.ndarray, widths: np.ndarray, box: np.ndarray, evaluations: int
) -> np.ndarray:
    """BFGS in a trust region, in units of `widths`. A width of 0 holds a coordinate.

    A rejected step updates the curvature too, so the cliff at a limit is learned by one fall.
    """
    points, identity = starts, np.eye(starts.shape[1])
    values, gradient = slopes(points)
    curvature, radius = np.tile(identity, (len(points), 1, 1)), np.ones((len(points), 1))
    for _ in range(evaluations - 1):
        blocked = np.where(gradient > 0, points >= box[1], points <= box[0])
        free = (widths > 0) & ~blocked
        pull = gradient * widths * free
        reduced = np.where(free[:, :, None] & free[:, None], curvature, identity)
        step = np.linalg.solve(reduced * (1 + 1e-10 * identity), pull[..., None])[..., 0]
        step *= radius / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), radius)
        if not ((step * pull).sum(axis=1) > ENOUGH).any():
            break
        tried = (points + step * widths).clip(*box)
        new_values, new_gradient = slopes(tried)
        step = (tried - points) / np.where(widths > 0, widths, 1)
        curvature = _updated(curvature, step, np.nan_to_num((gradient - new_gradient) * widths))
        better = (new_values > values)[:, None]
        length = np.linalg.norm(step, axis=1, keepdims=True)
        radius = np.where(better, np.maximum(radius, 2.5 * length), 0.4 * length + 1e-12)
        points, gradient = np.where(better, tried, points), np.where(better, new_gradient, gradient)
        values = np.fmax(values, new_values)
    return points


def _updated(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update, damped so that the curvature stays positive where the function's is not."""
    expected = (curvature @ step[..., None])[..., 0]
    assumed, found = ((step * each).sum(axis=1, keepdims=True) for each in (expected, change))
    trust = np.where(found >= 0.2 * assumed, 1, 0.8 * assumed / (np.abs(assumed - found) + 1e-300))
    change = trust * change + (1 - trust) * expected

    def outer(vector: np.ndarray) -> np.ndarray:
        size = np.maximum((step * vector).sum(axis=1), 1e-30)
        return vector[:, :, None] * vector[:, None] / size[:, None, None]

    return curvature + outer(change) - outer(expected)


def within_polytope(
    slopes: Slopes,
    starts: np.ndarray,
    widths: np.ndarray,
    box: np.ndarray,
    polytope: Polytope,
    iterations: int,
) -> np.ndarray:
    """As `within_box`, by SLSQP on the sum over the starts."""
    free = widths > 0

    def points_at(moves: np.ndarray) -> np.ndarray:
        points = starts.copy()
        points[free] += moves * widths[free]
        return points

    def objective(moves: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradient = slopes(points_at(moves))
        return -values.sum(), -(gradient * widths)[free]

    matrix = (np.kron(np.eye(len(starts)), polytope.matrix) * widths.ravel())[:, free.ravel()]
    sums = starts @ polytope.matrix.T
    lower, upper = (polytope.lower - sums).ravel(), (polytope.upper - sums).ravel()
    # SLSQP wants equalities apart from inequalities, and no row that cannot bind.
    binding = matrix.any(axis=1) & (np.isfinite(lower) | np.isfinite(upper))
    kinds = [rows & binding for rows in (lower == upper, lower != upper)]
    solution = optimize.minimize(
        objective,
        np.zeros(free.sum()),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(*((end - starts)[free] / widths[free] for end in box)),
        constraints=[
            optimize.LinearConstraint(matrix[k], lower[k], upper[k]) for k in kinds if k.any()
        ],
        options={"maxiter": iterations},
    )
    return points_at(solution.x)
