"""Which conditional parameters apply at a point."""

import functools
import graphlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from priorly.models import InputError

from .choice import Choice
from .parameters import Numeric, Real, is_number
from .polytope import ROUNDING

# A parameter's column, the column of one that it depends on, and the test of that one's units.
Rule = tuple[int, int, Callable[[np.ndarray], np.ndarray]]


def rules_of(parameters: Mapping[str, Numeric | Choice]) -> list[Rule]:
    """Every condition, with those of a parameter before those that depend on it."""
    conditions = {name: each.when or {} for name, each in parameters.items()}
    for name, when in conditions.items():
        if not isinstance(when, Mapping) or not when.keys() <= parameters.keys():
            raise InputError(
                f"For {name!r}, when must map other parameters to values, as in "
                f"{{'kernel': 'rbf'}}, not {when!r}. The parameters are {list(parameters)}."
            )
    try:
        order = list(graphlib.TopologicalSorter(conditions).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"These conditions go in a circle: {error.args[1]}.") from None
    column = list(parameters).index
    return [
        (column(name), column(parent), _test(name, parent, parameters[parent], wanted))
        for name in order
        for parent, wanted in conditions[name].items()
    ]


def _test(
    name: str, parent: str, parameter: Numeric | Choice, wanted: Any
) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(wanted, Real) and not isinstance(parameter, Choice):
        return functools.partial(_within, parameter.to_unit([[wanted.low, wanted.high]]))
    # A tuple may be one option or a list of them.
    is_option = isinstance(parameter, Choice) and parameter.find(wanted) is not None
    several = isinstance(wanted, list | tuple | set | range) and not is_option
    units = []
    for value in wanted if several else [wanted]:
        if not isinstance(parameter, Choice) and is_number(value):
            units.append(parameter.to_unit(value))
        elif isinstance(parameter, Choice) and (index := parameter.find(value)) is not None:
            units.append(parameter.unit_of(np.array(index)))
        else:
            raise InputError(
                f"{name!r} applies when {parent!r} is {value!r}, which {parameter} cannot be."
            )
    return functools.partial(_within, np.c_[units, units])


def _within(ranges: np.ndarray, units: np.ndarray) -> np.ndarray:
    low, high = ranges.T
    return ((units[:, None] >= low - ROUNDING) & (units[:, None] <= high + ROUNDING)).any(axis=1)
