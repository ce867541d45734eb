"""Integration over up to two hyperparameters, on a grid that finds the posterior by itself."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy import special

from ..density import Density
from ..errors import InputError
from ..runtime import map_rows

_DEPTH = 24.0  # how far below its peak the log density may be ignored
_REACH = 300.0  # the unconstrained coordinates are logarithms, so this nears float64's range


def _mesh(axes: list[np.ndarray]) -> np.ndarray:
    if not axes:
        return np.zeros((1, 0))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _evaluate(model: Density, positions: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    log_density, values = map_rows(Density.evaluate, model, positions)
    return np.where(np.isfinite(log_density), log_density, -np.inf), values


def require_proper(model: Density, names: list[str], centre: np.ndarray) -> None:
    """Refuse a density that does not fall away in every direction."""
    directions = np.array(list(itertools.product((0, -1, 1), repeat=len(names)))[1:])
    if not len(directions):
        return
    rays = centre + np.concatenate([60 * directions, 80 * directions])
    near, far = _evaluate(model, rays)[0].reshape(2, -1)
    rising = np.isfinite(far) & (far > near - 1e-3)
    if rising.any():
        moving = zip(names, directions[np.argmax(rising)], strict=True)
        where = " and ".join(
            f"{n} goes to {'zero' if d < 0 else 'infinity'}" for n, d in moving if d
        )
        raise InputError(
            f"The posterior is improper: it has infinite mass as {where}. This happens with an "
            "improper prior and too few rows, or when the inputs explain the response exactly. "
            "Fix that hyperparameter, or leave it to its default."
        )


@dataclass(frozen=True, eq=False)
class Region:
    """The box that holds a posterior, with its rough mean and covariance."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    peak: np.ndarray

    @classmethod
    def of(cls, model: Density, names: list[str], centre: np.ndarray) -> "Region":
        """Zoom a coarse grid in and out until the posterior fills it."""
        count, size = len(names), {0: 1, 1: 1000, 2: 31}[len(names)]
        low, high = centre - 30.0, centre + 30.0
        for _ in range(60):
            nodes = _mesh(list(np.linspace(low, high, size).T))
            log_density = _evaluate(model, nodes)[0]
            if not np.isfinite(log_density.max()):
                raise InputError(
                    "The data are impossible under the stated priors. Check their units."
                )
            held = nodes[log_density >= log_density.max() - _DEPTH]
            first, last, width = held.min(axis=0), held.max(axis=0), high - low
            cell = width / max(size - 1, 1)
            cut_below, cut_above = first <= low, last >= high
            low = np.where(cut_below, low - width, first - cell)
            high = np.where(cut_above, high + width, last + cell)
            if not (cut_below | cut_above).any() and (last - first > 0.6 * width).all():
                weights = special.softmax(log_density)
                offsets = nodes - weights @ nodes
                covariance = (offsets.T * weights) @ offsets + np.diag(cell**2 / 12)
                return cls(low, high, weights @ nodes, covariance, nodes[np.argmax(weights)])
            if count and np.abs([low - centre, high - centre]).max() > _REACH:
                break
        raise InputError(
            f"The posterior of {' and '.join(names)} spreads over a hundred orders of magnitude. "
            "Use a less vague prior, or the default."
        )

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.diagonal(self.covariance))


class Quadrature:
    """Nodes and weights of the trapezoid rule, evenly spaced in asinh so that tails are cheap."""

    def __init__(self, model: Density, names: list[str], region: Region, size: int) -> None:
        self.model, self.names, self.region, self.size = model, names, region, size
        ends = np.arcsinh((np.array([region.low, region.high]) - region.peak) / region.sd)
        self._axes = list(np.linspace(ends[0], ends[1], size).T)
        self._steps = (ends[1] - ends[0]) / (size - 1)
        self._nodes = _mesh(self._axes)
        log_density, self.values = _evaluate(model, self._positions(self._nodes))
        log_mass = log_density + np.log(region.sd * np.cosh(self._nodes) * self._steps).sum(axis=1)
        self.log_total = float(special.logsumexp(log_mass))
        self.weights = np.exp(log_mass - self.log_total)

    @classmethod
    def converged(cls, model: Density, names: list[str], region: Region) -> "Quadrature":
        """Refined until every second node gives the same total, which squares the error left."""
        for size in (63, 127, 255, 511, 1023)[2 * (len(names) == 1) :]:
            grid = cls(model, names, region, size)
            halved = grid._cube[(slice(None, None, 2),) * len(names)].sum() * 2 ** len(names)
            if abs(halved - 1) < 1e-3:
                break
        return grid

    def thinned_weights(self) -> np.ndarray:
        """Zero at all but the fewest evenly spaced nodes that give the total to six digits."""
        for stride in (4, 2):
            kept = (slice(None, None, stride),) * len(self.names)
            weights = np.zeros_like(self._cube)
            weights[kept] = self._cube[kept] * stride ** len(self.names)
            if abs(weights.sum() - 1) < 1e-6:
                return weights.ravel() / weights.sum()
        return self.weights

    @property
    def _cube(self) -> np.ndarray:
        return self.weights.reshape((self.size,) * len(self.names))

    def _positions(self, nodes: np.ndarray) -> np.ndarray:
        return self.region.peak + self.region.sd * np.sinh(nodes)

    def _marginal(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A fine table of one hyperparameter's values and their cumulative probabilities."""
        axis = self.names.index(name)
        mass = np.moveaxis(self._cube, axis, 0).reshape(self.size, -1).sum(axis=1)
        fine = np.linspace(self._axes[axis][0], self._axes[axis][-1], 1000)
        cumulative = scipy.interpolate.CubicSpline(self._axes[axis], mass).antiderivative()(fine)
        positions = self._positions(np.repeat(fine[:, None], len(self.names), axis=1))
        values = _evaluate(self.model, positions)[1][name]
        return values, np.maximum.accumulate(cumulative) / cumulative.max()

    def quantile(self, name: str, prob: float | np.ndarray) -> np.ndarray:
        return np.interp(prob, *self._marginal(name)[::-1])

    @cached_property
    def _fine(self) -> "Quadrature":
        size = 4 * self.size if self.size < 256 else self.size
        return Quadrature(self.model, self.names, self.region, size)

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.cumsum(self.weights)

    def propose(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions that are uniform within a weighted choice of cells, and their log densities."""
        cells = np.searchsorted(self._cumulative, rng.random(count) * self._cumulative[-1])
        nodes = self._nodes[cells] + self._steps * rng.uniform(-0.5, 0.5, (count, len(self.names)))
        return self._positions(nodes), np.log(self.weights[cells] / np.cosh(nodes).prod(axis=1))

    def sample(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Independent draws, from a grid so fine that its cells do not matter."""
        return _evaluate(self.model, self._fine.propose(rng, count)[0])[1]
