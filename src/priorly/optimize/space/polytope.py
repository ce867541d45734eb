"""The part of the unit cube that the constraints leave."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp

from priorly.models import InputError

from .choice import Choice
from .constraints import Constraint
from .parameters import Levels, Numeric

ROUNDING = 1e-9
# A sum that was weighed and written down may be off by this share of its range.
RECORD_TOLERANCE = 0.005
_INFEASIBLE = 2


class _Sparse(NamedTuple):
    """At most `most` of `columns` may lie above `zeros`."""

    row: int
    columns: np.ndarray
    zeros: np.ndarray
    most: int


def _constrainable(parameters: Mapping[str, Numeric | Choice], name: str) -> Numeric:
    parameter = parameters.get(name)
    if parameter is None:
        raise InputError(f"A constraint names {name!r}, but the parameters are {list(parameters)}.")
    if isinstance(parameter, Choice) or parameter.log or parameter.when:
        raise InputError(
            f"A constraint names {name!r}. They take only numbers, and none that is conditional or "
            "on a log scale."
        )
    return parameter


class Polytope:
    """The points with lower ≤ matrix · point ≤ upper, and few enough ingredients.

    Only `columns` are involved. Proposals also lie between the rows `least` and `most`.
    """

    def __init__(
        self,
        parameters: Mapping[str, Numeric | Choice],
        constraints: Sequence[Constraint],
        least: np.ndarray,
        most: np.ndarray,
    ) -> None:
        named = {
            name: _constrainable(parameters, name) for each in constraints for name in each.weights
        }
        self._parameters, self._least, self._most = list(named.values()), least, most
        self.columns = [list(parameters).index(name) for name in named]
        start, end = np.transpose([each.edges for each in named.values()])
        weights = np.array([[each.weights.get(name, 0) for name in named] for each in constraints])
        # Each row is scaled so that its sum ranges over about 1, whatever the units.
        reach = np.abs(weights) @ (end - start)
        self.matrix = np.zeros((len(constraints), len(parameters)))
        self.matrix[:, self.columns] = weights * (end - start) / reach[:, None]
        self.lower = ([each.at_least for each in constraints] - weights @ start) / reach
        self.upper = ([each.at_most for each in constraints] - weights @ start) / reach
        self._equal = self.lower == self.upper
        self._rounding = 4e-15 * np.abs(weights) @ (np.abs(start) + np.abs(end)) / reach
        self._sparse = []
        for row, each in enumerate(constraints):
            if each.max_nonzero is not None:
                if any(named[name].limits[0] < 0 for name in each.weights):
                    raise InputError(f"max_nonzero counts amounts, none negative: see {each}.")
                columns = np.array([list(parameters).index(name) for name in each.weights])
                zeros = np.array([named[name].to_unit(0) for name in each.weights])
                self._sparse.append(_Sparse(row, columns, zeros, each.max_nonzero))
        if self._solve((least + most) / 2)[0].status == _INFEASIBLE:
            raise InputError(
                "No point satisfies the constraints within the parameters' ranges, steps and fixed "
                "values."
            )

    def broken(
        self, points: np.ndarray, equalities: float = ROUNDING, inequalities: float = 0.0
    ) -> np.ndarray:
        """For each point, whether it misses each constraint by more than those tolerances."""
        slack = np.where(self._equal, equalities, inequalities) + self._rounding
        sums = points @ self.matrix.T
        broken = (sums < self.lower - slack) | (sums > self.upper + slack)
        for row, columns, zeros, count in self._sparse:
            broken[:, row] |= (points[:, columns] > zeros + 1e-12).sum(axis=1) > count
        return broken

    def may_complete(self, partial: np.ndarray) -> np.ndarray:
        """False for rows of leading coordinates that no other coordinates can make allowed."""
        known, rest = np.hsplit(self.matrix, [partial.shape[1]])
        sums = partial @ known.T
        least, most = sums + rest.clip(max=0).sum(axis=1), sums + rest.clip(min=0).sum(axis=1)
        possible = ((most >= self.lower - ROUNDING) & (least <= self.upper + ROUNDING)).all(axis=1)
        for _, columns, zeros, count in self._sparse:
            seen = columns < partial.shape[1]
            possible &= (partial[:, columns[seen]] > zeros[seen] + 1e-12).sum(axis=1) <= count
        return possible

    def left_out(self, points: np.ndarray) -> np.ndarray:
        """The coordinates that must be zero if each point keeps its largest ingredients."""
        absent = np.zeros(points.shape, dtype=bool)
        for _, columns, zeros, count in self._sparse:
            required = self._least[columns] > zeros + ROUNDING
            amounts = np.where(absent[:, columns], 0, points[:, columns] - zeros) + 2 * required
            absent[:, columns] |= (-amounts).argsort(axis=1).argsort(axis=1) >= count
        return absent

    def project(self, points: np.ndarray, movable: np.ndarray) -> np.ndarray:
        """Points moved towards the polytope along `movable` columns. Most end within it.

        They stop just short of an inequality, so that it holds however its sum is rounded.
        """
        absent = self.left_out(points)
        points = np.where(absent, self._least, points).clip(self._least, self._most)
        free = movable & ~absent & (self._least < self._most)
        margin = np.where(self._equal, 0, 1e-11 + 4 * self._rounding)
        aims = np.full((len(points), len(self.matrix)), np.nan)
        for _ in range(len(self.columns) + len(self.matrix)):
            sums = points @ self.matrix.T
            inside = sums.clip(self.lower + margin, self.upper - margin)
            # A wall that a point has met goes on holding it, as a bound does.
            aims = np.where(np.isnan(aims) & ((inside != sums) | self._equal), inside, aims)
            walls = self.matrix * free[:, None] * ~np.isnan(aims)[..., None]
            moves = (np.linalg.pinv(walls) @ np.nan_to_num(aims - sums)[..., None])[..., 0] * free
            free &= (points + moves >= self._least) & (points + moves <= self._most)
            points = (points + moves).clip(self._least, self._most)
            if np.abs(moves).max(initial=0) < 1e-14:
                break
        return points

    def swapped(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where ingredients are limited in number, half of the points exchange two of them."""
        points = points.copy()
        for sparse in self._sparse:
            rows = np.flatnonzero(rng.random(len(points)) < 0.5)[:, None]
            pairs = rng.choice(sparse.columns, (len(rows), 2))
            points[rows, pairs] = points[rows, pairs[:, ::-1]]
        return points

    def nearest(self, point: np.ndarray) -> np.ndarray | None:
        """The allowed point on the steps with the least total change, unless the solver fails."""
        solution, strides = self._solve(point)
        if solution.x is None:
            return None
        moved = point.copy()
        moved[self.columns] = self._least[self.columns] + strides @ solution.x[: strides.shape[1]]
        return moved

    def _strides(self, parameter: Numeric, column: int) -> tuple[np.ndarray, float, bool]:
        """How a coordinate rises from its least: strides, how many in all, and whether whole."""
        least, most = self._least[column], self._most[column]
        if least == most or parameter.size == np.inf:
            return np.ones(1), most - least, False
        if isinstance(parameter, Levels):
            return parameter.levels()[1:] - least, 1, True
        return np.array([(most - least) / (parameter.size - 1)]), parameter.size - 1, True

    def _solve(self, point: np.ndarray) -> tuple[OptimizeResult, np.ndarray]:
        """The unknowns are counts of strides, absolute changes, and whether each column is used."""
        sizes, totals, whole = zip(*map(self._strides, self._parameters, self.columns), strict=True)
        count, lengths = len(self.columns), [len(each) for each in sizes]
        strides = block_diag(*sizes)
        taken, change, used = np.split(
            np.eye(sum(lengths) + 2 * count), [sum(lengths), sum(lengths) + count]
        )
        rise, least = strides @ taken, self._least[self.columns]
        matrix, target = self.matrix[:, self.columns], point[self.columns] - least
        rules = [
            LinearConstraint(
                matrix @ rise, self.lower - matrix @ least, self.upper - matrix @ least
            ),
            LinearConstraint(np.vstack([change + rise, change - rise]), np.r_[target, -target]),
            LinearConstraint((strides != 0) @ taken, 0, totals),
        ]
        for _, columns, zeros, most in self._sparse:
            rows = [self.columns.index(column) for column in columns]
            room = (1 - zeros)[:, None] * used[rows] - rise[rows]
            rules.append(LinearConstraint(room, least[rows] - zeros))
            rules.append(LinearConstraint(used[rows].sum(axis=0), 0, most))
        solution = milp(
            change.sum(axis=0),
            integrality=np.r_[np.repeat(whole, lengths), np.zeros(count), np.ones(count)],
            bounds=Bounds(
                0, np.r_[np.repeat(totals, lengths), np.full(count, np.inf), [1] * count]
            ),
            constraints=rules,
        )
        return solution, strides

    @functools.cached_property
    def spread(self) -> np.ndarray:
        """Rows of the involved coordinates, near uniform over the sums' polytope, ignoring steps.

        Hit-and-run along differences of vertices, which keeps equalities and suits thin shapes.
        """
        rng = np.random.default_rng(0)
        count = len(self.columns)
        matrix = np.vstack([self.matrix[:, self.columns], np.eye(count)])
        lower = np.r_[self.lower, self._least[self.columns]]
        upper = np.r_[self.upper, self._most[self.columns]]
        walls = LinearConstraint(matrix, lower, upper)
        slopes = np.vstack([np.eye(count), rng.normal(size=(count, count))])
        found = [milp(slope, constraints=walls, bounds=Bounds()).x for slope in [*slopes, *-slopes]]
        vertices = np.array([vertex for vertex in found if vertex is not None])
        points = np.tile(vertices.mean(axis=0), (2048, 1))
        for _ in range(10 * count):
            direction = np.subtract(*rng.choice(vertices, (2, len(points))))
            sums, rates = points @ matrix.T, direction @ matrix.T
            moving = np.abs(rates) > ROUNDING
            rates = np.where(moving, rates, 1.0)
            ends = np.sort([(lower - sums) / rates, (upper - sums) / rates], axis=0)
            back = ends[0].max(axis=1, where=moving, initial=-1e3)
            ahead = ends[1].min(axis=1, where=moving, initial=1e3)
            points += (back + (ahead - back) * rng.random(len(points)))[:, None] * direction
        return points
