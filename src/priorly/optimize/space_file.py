"""A search space from a TOML file: a table for each parameter, and a list of constraints."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from priorly.models import InputError

from .constraints import Constraint
from .parameters import Choice, Integer, Parameter, Real
from .space import Space

SpaceLike = Mapping[str, Parameter] | str | os.PathLike
_KINDS = {"real": Real, "integer": Integer}


def as_space(space: SpaceLike, constraints: Iterable[Constraint] | Constraint = ()) -> Space:
    constraints = [constraints] if isinstance(constraints, Constraint | str) else list(constraints)
    if not all(isinstance(each, Constraint) for each in constraints):
        raise InputError("Write each constraint like Constraint(['a', 'b'], equals=1).")
    if not isinstance(space, str | os.PathLike):
        return Space(space, constraints)
    try:
        tables = tomllib.loads(Path(space).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the space in {space} as TOML: {error}.") from None
    listed = tables.pop("constraints", [])
    stated = [_constraint(each) for each in (listed if isinstance(listed, list) else [listed])]
    parameters = {name: _parameter(name, table) for name, table in tables.items()}
    return Space(parameters, [*stated, *constraints])


def _require_keys(table: Any, required: list[str], optional: list[str]) -> None:
    form = f"It takes {' and '.join(required)}, and optionally {', '.join(optional)}."
    if not isinstance(table, dict):
        raise InputError(f"{table!r} is not a table. {form}")
    for key in table:
        if key not in required + optional:
            raise InputError(f"{key!r} is unknown here. {form}")
    for key in required:
        if key not in table:
            raise InputError(f"{key!r} is missing. {form}")


def _parameter(name: str, table: Any) -> Parameter:
    try:
        if isinstance(table, dict) and ("options" in table or table.get("type") == "choice"):
            _require_keys(table, ["options"], ["type"])
            kinds: dict[str, Any] = {"choice": Choice}
        else:
            _require_keys(table, ["low", "high"], ["type", "log", "step", "options"])
            kinds = _KINDS
        kind = str(table.pop("type", next(iter(kinds))))
        if kind not in kinds:
            raise InputError(f"With these keys, type must be one of {list(kinds)}, not {kind!r}.")
        return kinds[kind](**table)
    except InputError as error:
        raise InputError(f"In the parameter {name!r}: {error}") from None


def _constraint(table: Any) -> Constraint:
    try:
        _require_keys(table, ["sum"], ["equals", "at_least", "at_most"])
    except InputError as error:
        raise InputError(f"In a constraint: {error}") from None
    return Constraint(table.pop("sum"), **table)
