"""Averages over rows under each draw, in time that the rows times the draws do not multiply.

A small table is averaged in full. A large one is averaged in full under a few draws, and a sample
of its rows says how each draw departs from those: the difference estimator of survey sampling.
Where only a sample of the rows is at hand, its sampling error is added to the draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from priorly.data import Rows
from priorly.models import Selection, in_threads, row_blocks

from .expectations import CELLS, PROCESS_CELLS

# Quantities by draws by rows.
Quantities = Callable[[Selection, Rows], np.ndarray]

_FEW_DRAWS, _MOST_FEW_DRAWS = 8, 128
# Budgets, in evaluations of a mean: under all the draws, and under the few.
_DEEP, _WIDE = 60_000_000, 100_000_000
# A calibration is quadratic in the columns, and needs several rows for each.
_MAX_CALIBRATED = 300


@dataclass(frozen=True)
class Population:
    """Rows, with the weight of each and the number of its subset, from 0.

    They are a sample if `share` is below 1. `means` are then those of X's first columns over the
    whole table, if they are known. `columns` are those of X that hold numbers.
    """

    rows: Rows
    weights: np.ndarray
    subsets: np.ndarray
    columns: np.ndarray
    share: float = 1.0
    means: np.ndarray | None = None

    @property
    def count(self) -> int:
        return int(self.subsets.max()) + 1

    def _at(self, chosen: np.ndarray) -> "Population":
        weights, subsets = self.weights[chosen], self.subsets[chosen]
        return replace(self, rows=self.rows.at(chosen), weights=weights, subsets=subsets)

    def first_row(self) -> "Population":
        """For a quantity that is the same in all of them."""
        return replace(self._at(np.arange(1)), share=1.0, means=None)

    def thinned(self, size: int, along: np.ndarray | None = None) -> "Population":
        """About `size` rows in the order of their subsets, drawn in proportion to their weights,
        and spread evenly `along` a value."""
        order = np.lexsort((self.subsets,) if along is None else (along, self.subsets))
        if len(self.weights) <= size:
            return self if self.count == 1 else self._at(order)
        weights, subsets = self.weights[order], self.subsets[order]
        sizes, totals = np.bincount(subsets), np.bincount(subsets, weights)
        quota = max(size // self.count, 10)
        large = np.flatnonzero(sizes > quota)[:, None]
        # One from each of `quota` equal stretches of a subset's weight.
        jitter = np.random.default_rng(0).uniform(1e-3, 1 - 1e-3, (len(large), quota))
        places = large + (np.arange(quota) + jitter) / quota
        drawn = np.searchsorted(np.cumsum(weights / totals[subsets]), places.ravel())
        times = np.bincount(drawn, minlength=len(weights))
        weights = np.where(sizes[subsets] > quota, times * totals[subsets] / quota, weights)
        kept = np.flatnonzero(weights)
        means = self.means
        if self.share == 1 and len(self.columns) <= _MAX_CALIBRATED:
            means = (self.weights @ self.rows.X / self.weights.sum())[self.columns]
        share = self.share * len(kept) / len(weights)
        return replace(self._at(order[kept]), weights=weights[kept], share=share, means=means)

    def calibrated(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights that sum to 1 in each subset, and under which the columns have their known means
        (the regression estimator); and an orthonormal basis of the columns so matched."""
        weights, basis = self.weights / self.weights.sum(), np.empty((len(self.weights), 0))
        if self.means is not None and 0 < len(self.means) <= min(len(basis) / 4, _MAX_CALIBRATED):
            X = self.rows.X[:, self.columns[: len(self.means)]]
            centre, root = weights @ X, np.sqrt(weights)
            units = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
            left, values, right = np.linalg.svd((X - centre) / units * root[:, None], False)
            kept = values > 1e-6
            shift = left[:, kept] @ (right[kept] @ ((self.means - centre) / units) / values[kept])
            if (shift > -root).all():
                weights, basis = weights + root * shift, left[:, kept]
        return weights / np.bincount(self.subsets, weights)[self.subsets], basis


@dataclass(frozen=True)
class Averaging:
    """`quantities` evaluates a row `width` times, and each time costs `cost` plain means."""

    quantities: Quantities
    selection: Selection
    width: int
    cost: float
    is_process: bool

    def over(self, population: Population) -> np.ndarray:
        """As quantities by draws by subsets."""
        each_row = self.width * self.cost
        depth = max(int(_DEEP / (each_row * self.selection.num_draws)), 200)
        encoding = self.width * population.rows.X.shape[1] / 8
        wide = population.thinned(max(int(_WIDE / (each_row * _FEW_DRAWS + encoding)), depth))
        weights, basis = wide.calibrated()
        if wide.share == 1 and len(weights) <= depth:
            return self._totals(wide, weights, self.selection)
        spare = 0 if self.is_process else _WIDE / 10 / (each_row * len(weights))
        few = self.selection._replace(num_draws=int(np.clip(spare, _FEW_DRAWS, _MOST_FEW_DRAWS)))
        values = self._under(few, wide)
        means = np.array([np.bincount(wide.subsets, weights * each) for each in values])
        deep = wide.thinned(depth, values[0])
        weights = deep.calibrated()[0]
        sampled = self._totals(deep, weights, few).mean(axis=1)
        totals = self._totals(deep, weights, self.selection) + (means - sampled)[:, None]
        return totals if wide.share == 1 else totals + self._sampling_errors(wide, values, basis)

    def _blocks(self, population: Population, draws: int) -> list[slice]:
        cells = PROCESS_CELLS if self.is_process else CELLS
        by_columns = 4_000_000 // (self.width * max(population.rows.X.shape[1], 1))
        by_draws = max(cells // (self.width * draws), 4)
        return row_blocks(
            len(population.weights),
            min(by_draws, by_columns, 2000 if population.count > 1 else by_draws),
        )

    def _totals(self, population: Population, weights: np.ndarray, draws: Selection) -> np.ndarray:
        def part(block: slice) -> np.ndarray:
            subsets = population.subsets[block]
            is_in = subsets[:, None] == np.arange(subsets[0], subsets[-1] + 1)
            found = self.quantities(draws, population.rows.at(block))
            return found @ (is_in * weights[block, None])

        blocks, totals = self._blocks(population, draws.num_draws), None
        for some in row_blocks(len(blocks), 1 if self.is_process else 8):
            for block, found in zip(blocks[some], in_threads(part, blocks[some]), strict=True):
                if totals is None:
                    totals = np.zeros((*found.shape[:2], population.count))
                first = population.subsets[block.start]
                totals[:, :, first : first + found.shape[2]] += found
        assert totals is not None
        return totals

    def _under(self, few: Selection, population: Population) -> np.ndarray:
        """Each row's quantities, averaged over the few draws."""

        def part(block: slice) -> np.ndarray:
            return self.quantities(few, population.rows.at(block)).mean(axis=1)

        return np.hstack(in_threads(part, self._blocks(population, few.num_draws)))

    def _sampling_errors(
        self, sample: Population, values: np.ndarray, basis: np.ndarray
    ) -> np.ndarray:
        """Draws of the error in each subset's mean `values`, which calibration has left to their
        residuals from a regression on `basis`."""
        rng, found = np.random.default_rng(self.selection.seed), []
        weights, starts = sample.weights / sample.weights.sum(), np.diff(sample.subsets)
        gram = basis.T * weights @ basis
        for rows in np.split(np.arange(len(weights)), np.flatnonzero(starts) + 1):
            own, total = weights[rows], weights[rows].sum()
            centred = values[:, rows] - (values[:, rows] @ own / total)[:, None]
            scaled = centred * np.sqrt(own) / total
            fitted = scaled @ basis[rows]
            cross = scaled * own @ basis[rows] @ fitted.T
            cov = scaled * own @ scaled.T - cross - cross.T + fitted @ gram @ fitted.T
            variances, axes = np.linalg.eigh(cov * (1 - sample.share))
            white = rng.standard_normal((len(values), self.selection.num_draws))
            white -= white.mean(axis=1, keepdims=True)
            found.append(axes * np.sqrt(np.maximum(variances, 0)) @ white)
        return np.stack(found, axis=-1)
