"""Linear constraints, and the part of the unit cube that they leave."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from priorly.models import InputError

from .parameters import Parameter, Real, is_number

ROUNDING = 1e-9


@dataclass(frozen=True, init=False)
class Constraint:
    """A limit on a weighted sum of parameters, in their own units.

    `Constraint(["flour", "water"], equals=1)` or `Constraint({"a": 2, "b": -1}, at_most=0)`.
    """

    weights: dict[str, float]
    at_least: float
    at_most: float

    def __init__(
        self,
        weights: Mapping[str, float] | Iterable[str],
        *,
        equals: float | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        if isinstance(weights, str) or not isinstance(weights, Iterable):
            raise InputError(
                "A constraint sums a list of parameters' names, or a mapping from name to "
                f"weight, not {weights!r}."
            )
        named = (
            dict(weights) if isinstance(weights, Mapping) else dict.fromkeys(map(str, weights), 1)
        )
        stated = [limit for limit in (equals, at_least, at_most) if limit is not None]
        subject = f"The constraint on {list(named)}"
        if not stated or (equals is not None and len(stated) > 1):
            raise InputError(f"{subject} needs either equals, or at_least, at_most or both.")
        if not all(map(is_number, [*named.values(), *stated])) or not any(named.values()):
            raise InputError(f"{subject} needs finite numbers, and a weight other than 0.")
        if equals is not None:
            at_least = at_most = equals
        object.__setattr__(self, "weights", named)
        object.__setattr__(self, "at_least", -np.inf if at_least is None else at_least)
        object.__setattr__(self, "at_most", np.inf if at_most is None else at_most)


def _constrainable(parameters: Mapping[str, Parameter], name: str) -> Real:
    parameter = parameters.get(name)
    if parameter is None:
        raise InputError(f"A constraint names {name!r}, but the parameters are {list(parameters)}.")
    if not isinstance(parameter, Real) or parameter.log:
        raise InputError(
            f"A constraint names {name!r}. They take only numbers, and none on a log scale."
        )
    return parameter


class Polytope:
    """The points with lower ≤ matrix · point ≤ upper. Only `columns` are involved."""

    def __init__(
        self, parameters: Mapping[str, Parameter], constraints: Sequence[Constraint]
    ) -> None:
        named = {
            name: _constrainable(parameters, name) for each in constraints for name in each.weights
        }
        self.columns = [list(parameters).index(name) for name in named]
        start, end = np.transpose([each.edges for each in named.values()])
        weights = np.array([[each.weights.get(name, 0) for name in named] for each in constraints])
        # Each row is scaled so that its sum ranges over about 1, whatever the units.
        reach = np.abs(weights) @ (end - start)
        self.matrix = np.zeros((len(constraints), len(parameters)))
        self.matrix[:, self.columns] = weights * (end - start) / reach[:, None]
        self.lower = ([each.at_least for each in constraints] - weights @ start) / reach
        self.upper = ([each.at_most for each in constraints] - weights @ start) / reach
        self._least, self._most = np.transpose([p.to_unit(p.limits) for p in named.values()])
        self._steps = np.array([each.step or 0 for each in named.values()]) / (end - start)
        self.nearest(np.full(len(parameters), 0.5))

    def allows(self, points: np.ndarray, tolerance: float = ROUNDING) -> np.ndarray:
        sums = points @ self.matrix.T
        return ((sums >= self.lower - tolerance) & (sums <= self.upper + tolerance)).all(axis=-1)

    def may_complete(self, partial: np.ndarray) -> np.ndarray:
        """False for rows of leading coordinates that no other coordinates can make allowed."""
        known, rest = np.hsplit(self.matrix, [partial.shape[1]])
        sums = partial @ known.T
        least, most = sums + rest.clip(max=0).sum(axis=1), sums + rest.clip(min=0).sum(axis=1)
        return ((most >= self.lower - ROUNDING) & (least <= self.upper + ROUNDING)).all(axis=1)

    def nearest(self, point: np.ndarray) -> np.ndarray:
        """The allowed point on the parameters' steps with the least total absolute change."""
        count = len(self.columns)
        stepped = self._steps > 0
        stride = np.where(stepped, self._steps, 1.0)
        most = (self._most - self._least) / stride
        # The unknowns are each coordinate's strides from its least value, then its absolute change.
        matrix, identity = self.matrix[:, self.columns], np.eye(count)
        base, target = matrix @ self._least, point[self.columns] - self._least
        sums = np.hstack([matrix * stride, np.zeros_like(matrix)])
        changes = np.block([[identity * stride, identity], [-identity * stride, identity]])
        solution = milp(
            np.repeat([0.0, 1.0], count),
            integrality=np.r_[stepped, np.zeros(count)],
            bounds=Bounds(0, np.r_[np.where(stepped, np.round(most), most), np.ones(count)]),
            constraints=[
                LinearConstraint(sums, self.lower - base, self.upper - base),
                LinearConstraint(changes, np.r_[target, -target]),
            ],
        )
        if solution.x is None:
            raise InputError(
                "No point satisfies the constraints within the parameters' ranges and steps."
            )
        moved = point.copy()
        moved[self.columns] = self._least + stride * solution.x[:count]
        return moved

    @functools.cached_property
    def spread(self) -> np.ndarray:
        """Rows of the involved coordinates, near uniform over the polytope, ignoring steps.

        Hit-and-run along differences of vertices, which keeps equalities and suits thin shapes.
        """
        rng = np.random.default_rng(0)
        count = len(self.columns)
        matrix = np.vstack([self.matrix[:, self.columns], np.eye(count)])
        lower, upper = np.r_[self.lower, self._least], np.r_[self.upper, self._most]
        walls = LinearConstraint(matrix, lower, upper)
        slopes = np.vstack([np.eye(count), rng.normal(size=(count, count))])
        vertices = np.array([milp(slope, constraints=walls).x for slope in [*slopes, *-slopes]])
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
