"""The search space. Inside the package a point is a row in the unit cube, a column a parameter."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from priorly.models import InputError

from .constraints import ROUNDING, Constraint, Polytope
from .parameters import Choice, Parameter, Real

LARGEST_LISTED_GRID = 4000
# How far apart two options are for the kernel, where a number's whole range is 1.
OPTION_DISTANCE = 0.5


class Space:
    """Checked parameters and constraints."""

    def __init__(
        self, parameters: Mapping[str, Parameter], constraints: Iterable[Constraint] = ()
    ) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError("The space must name at least one parameter: {'x': Real(0, 1)}.")
        for name, parameter in parameters.items():
            if not isinstance(name, str):
                raise InputError(f"A parameter's name must be text, not {name!r}.")
            if not isinstance(parameter, Parameter):
                raise InputError(
                    f"The parameter {name!r} is {parameter!r}. "
                    "Use Real(low, high), Integer(low, high) or Choice([...])."
                )
        constraints = list(constraints)
        self.parameters = dict(parameters)
        self.polytope = Polytope(parameters, constraints) if constraints else None
        self.numeric = np.array([isinstance(each, Real) for each in parameters.values()])
        self.continuous = np.array([each.size == np.inf for each in parameters.values()])
        self.least, self.most = np.transpose(
            [each.snap(np.array([0.0, 1.0])) for each in parameters.values()]
        )
        self._choices = {
            column: each
            for column, each in enumerate(parameters.values())
            if isinstance(each, Choice)
        }

    def __len__(self) -> int:
        return len(self.parameters)

    def features(self, points: np.ndarray) -> np.ndarray:
        """What the kernel sees: the numbers first, then a column for each option."""
        options = [
            np.eye(choice.size)[choice.index(points[:, column])] * OPTION_DISTANCE / np.sqrt(2)
            for column, choice in self._choices.items()
        ]
        return np.hstack([points[:, self.numeric], *options])

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The parameter behind each feature."""
        options = [np.full(choice.size, column) for column, choice in self._choices.items()]
        return np.concatenate([np.flatnonzero(self.numeric), *options])

    def records(self, points: np.ndarray) -> list[dict[str, Any]]:
        """Points in the user's terms."""
        pairs = zip(self.parameters.values(), points.T, strict=True)
        columns = [parameter.from_unit(units).tolist() for parameter, units in pairs]
        return [dict(zip(self.parameters, row, strict=True)) for row in zip(*columns, strict=True)]

    def describe(self, record: Mapping[str, Any]) -> dict[str, str]:
        return {name: each.describe(record[name]) for name, each in self.parameters.items()}

    def frame(self, points: np.ndarray) -> pd.DataFrame:
        columns = zip(self.parameters.items(), points.T, strict=True)
        return pd.DataFrame({name: each.from_unit(units) for (name, each), units in columns})

    def allows(self, points: np.ndarray, tolerance: float = ROUNDING) -> np.ndarray:
        if self.polytope is None:
            return np.ones(points.shape[:-1], dtype=bool)
        return self.polytope.allows(points, tolerance)

    def snap(self, points: np.ndarray) -> np.ndarray:
        """Each coordinate moved to its nearest step."""
        pairs = zip(self.parameters.values(), points.T, strict=True)
        return np.transpose([parameter.snap(units) for parameter, units in pairs])

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """Points that can be proposed: on the steps, and within the constraints."""
        snapped = self.snap(points)
        if self.polytope is not None:
            for row in np.flatnonzero(~self.allows(snapped)):
                snapped[row] = self.snap(self.polytope.nearest(points[row]))
        return snapped

    @functools.cached_property
    def grid(self) -> np.ndarray | None:
        """Every point that can be proposed, if there are few enough to list."""
        points = np.empty((1, 0))
        for parameter in self.parameters.values():
            if len(points) * parameter.size > 50 * LARGEST_LISTED_GRID:
                return None
            levels = parameter.levels()
            points = np.c_[points.repeat(len(levels), axis=0), np.tile(levels, len(points))]
            if self.polytope is not None:
                points = points[self.polytope.may_complete(points)]
        return points if len(points) <= LARGEST_LISTED_GRID else None

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Uniform points. Under constraints they ignore steps, since rounding would break sums."""
        points = self.snap(rng.random((count, len(self))))
        if self.polytope is not None:
            points[:, self.polytope.columns] = rng.choice(self.polytope.spread, count)
        return points

    def sample_near(self, centre: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points at many scales around `centre`. Some change an option or a step as well."""
        scales = 10 ** rng.uniform(-2.5, -0.5, (count, 1))
        points = centre + scales * rng.normal(size=(count, len(self))) * self.numeric
        elsewhere = self.sample(count, rng)
        redrawn = rng.random(points.shape) < 0.5 / len(self)
        points = self.snap(np.where(redrawn, elsewhere, points))
        if self.polytope is not None:
            columns = self.polytope.columns
            points[:, columns] = (centre + 3 * scales * (elsewhere - centre))[:, columns]
        return points

    def filling(self, start: int, seed: int) -> Iterator[np.ndarray]:
        """A space-filling sequence from place `start`. Any listed grid follows it, in full."""
        rng = np.random.default_rng(seed)
        points = qmc.Sobol(len(self), rng=rng).random_base2((start + 256).bit_length())
        if self.polytope is not None:
            columns = self.polytope.columns
            points[:, columns] = self.sample(len(points), rng)[:, columns]
        for point in points[start:]:
            yield self.nearest(point[None])[0]
        if self.grid is not None:
            yield from rng.permutation(self.grid)
