"""`gp()` meets the data: default priors, and a pilot fit that chooses its basis functions."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import linalg

from ..columns import Block
from ..hyperparameters import log_normal
from .basis_process import BasisProcess, visibility
from .pilot import Pilot
from .sine_basis import SineBasis, all_orders

# For one, two and three inputs: the basis functions that the pilot has, and the fewest to keep.
_PILOT_FUNCTIONS = (200, 500, 500)
_FEWEST = (64, 200, 250)
_MOST, _MOST_IF_STATED = 500, 1500
# The posterior may see a function that the pilot all but misses.
_LEAST_VISIBLE = (0.001, 0.02, 0.02)
_LEAST_INFORMED, _MOST_INFORMED = 0.7, 150
_LOG_SDS = 1.0, 1.5  # Of the priors on the amplitude and on a lengthscale, as in GP().


class _Guess(NamedTuple):
    noise: float
    amplitude: float
    lengthscales: np.ndarray


def bound_process(
    block: Block, prefix: str, X: np.ndarray, pilot: Pilot, spread: float
) -> BasisProcess:
    count = len(block.names)
    width, starts = len(block.columns) // count, block.columns[:: len(block.columns) // count]
    half_ranges = np.ptp(block.ranges, axis=1) / 2
    usual = 1.5 * np.sqrt(count) * np.maximum(X[:, list(starts)].std(axis=0), 1e-3)
    others = np.delete(np.arange(X.shape[1]), block.columns)

    def features(basis: SineBasis, rows: np.ndarray) -> np.ndarray:
        return basis.at([rows[:, start : start + width] for start in starts])

    orders = all_orders((width - 1,) * count)
    orders = orders[np.argsort((orders**2).sum(axis=1), kind="stable")]
    first = SineBasis.of(orders[: _PILOT_FUNCTIONS[count - 1]])
    guess = _best_guess(first, pilot.beside(others, features(first, pilot.X)), spread, usual)

    precision = pilot.total_precision / guess.noise**2
    seen = visibility(orders, guess.amplitude, guess.lengthscales, precision)
    # Where the signal is weak, the posterior reaches far shorter lengthscales than its mode.
    seen[: _FEWEST[count - 1]] = np.inf
    size = (
        _MOST_IF_STATED if block.is_sized else min((seen > _LEAST_VISIBLE[count - 1]).sum(), _MOST)
    )
    basis = SineBasis.of(orders[np.argsort(-seen, kind="stable")[:size]])

    sds, rows = (
        guess.amplitude * basis.sds(guess.lengthscales),
        pilot.beside(others, features(basis, pilot.X)),
    )
    rows *= np.sqrt(pilot.total_precision / pilot.precisions.sum())
    # The combinations of weights that the rows determine better than the prior does.
    left, sizes, _ = linalg.svd(rows[:, :-1] * sds / guess.noise, full_matrices=False)
    informed = left[:, : np.clip((sizes > _LEAST_INFORMED).sum(), 4, _MOST_INFORMED)].T @ rows
    informed /= 1.0 if pilot.has_sigma else guess.noise
    parts = np.array_split(X, -(-len(X) // 4096))
    term = BasisProcess(
        log_normal(spread, _LOG_SDS[0]),
        tuple(log_normal(each, _LOG_SDS[1]) for each in usual * half_ranges),
        basis,
        sum(features(basis, part).sum(axis=0) for part in parts) / len(X),
        np.array(block.ranges),
        np.float64(
            pilot.total_precision / (1.0 if pilot.has_sigma else max(guess.noise, 1.0)) ** 2
        ),
        informed[:, :-1],
        informed[:, -1],
        name=block.name,
        prefix=prefix,
        inputs=block.names,
        starts=starts,
        counts=tuple(basis.orders.max(axis=0).tolist()),
    )
    term.require_inside(X)
    return term


def _best_guess(basis: SineBasis, rows: np.ndarray, spread: float, usual: np.ndarray) -> _Guess:
    """The mode of the hyperparameters' logs. `rows` has the basis functions and then y."""
    products = rows.T @ rows
    gram, moments, squares = products[:-1, :-1], products[:-1, -1], products[-1, -1]
    noise = np.sqrt(squares / len(rows)) or spread
    centre = np.log([noise, spread, *usual])
    widths = np.array([3.0, _LOG_SDS[0], *[_LOG_SDS[1]] * len(usual)])

    def loss(logs: np.ndarray) -> float:
        ratios = np.exp(logs[1] - logs[0]) * basis.sds(np.exp(logs[2:]))
        matrix = gram * np.outer(ratios, ratios)
        matrix[np.diag_indices_from(matrix)] += 1 + 1e-13 * matrix.trace()
        root = linalg.cholesky(matrix, lower=True, check_finite=False)
        explained = linalg.solve_triangular(root, ratios * moments, lower=True)
        left = max(squares - explained @ explained, 1e-12 * squares)
        evidence = (
            left / np.exp(2 * logs[0]) / 2 + len(rows) * logs[0] + np.log(root.diagonal()).sum()
        )
        return evidence + (((logs - centre) / widths) ** 2).sum() / 2

    starts = [centre - np.array([drop / 4, 0, *[drop] * len(usual)]) for drop in range(5)]
    start = min(starts, key=loss)
    simplex = start + np.vstack([np.zeros(len(start)), -0.5 * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 0.1, "fatol": 0.3, "maxfev": 200}
    found = np.exp(scipy.optimize.minimize(loss, start, method="Nelder-Mead", options=options).x)
    return _Guess(found[0], found[1], found[2:])
