"""A space from a TOML file: a table for each parameter, and lists of constraints and limits."""

import os
import tomllib
from pathlib import Path
from typing import Any

from priorly.models import InputError

from .goal import Limit
from .space import Choice, Constraint, Integer, Levels, Parameter, Real

_RANGES = {"real": Real, "integer": Integer}


def read_space(
    source: str | os.PathLike,
) -> tuple[dict[str, Parameter], list[Constraint], list[Limit]]:
    path = Path(source).expanduser()
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the space in {source} as TOML: {error}.") from None
    constraints = [_constraint(each) for each in _listed(tables.pop("constraints", []))]
    # A parameter may be called limits.
    stated = _listed(tables.get("limits", []))
    is_parameter = any(
        isinstance(t, dict) and t.keys() & {"low", "options", "levels"} for t in stated
    )
    limits = [] if is_parameter else [_limit(each) for each in _listed(tables.pop("limits", []))]
    parameters = {name: _parameter(name, table, path.parent) for name, table in tables.items()}
    return parameters, constraints, limits


def _listed(tables: Any) -> list[Any]:
    return tables if isinstance(tables, list) else [tables]


def _require_keys(place: str, table: Any, required: list[str], optional: list[str]) -> None:
    form = f"It takes {' and '.join(required)}, and optionally {', '.join(optional) or 'no more'}."
    if not isinstance(table, dict):
        raise InputError(f"In {place}: {table!r} is not a table. {form}")
    for key in table:
        if key not in required + optional:
            raise InputError(f"In {place}: {key!r} is unknown here. {form}")
    for key in required:
        if key not in table:
            raise InputError(f"In {place}: {key!r} is missing. {form}")


def _parameter(name: str, table: Any, folder: Path) -> Parameter:
    place = f"the parameter {name!r}"
    keys = {*table, str(table.get("type"))} if isinstance(table, dict) else set()
    kinds: dict[str, Any]
    if keys & {"options", "choice"}:
        _require_keys(place, table, ["options"], ["type", "descriptors", "when"])
        kinds = {"choice": Choice}
        if isinstance(table.get("descriptors"), str):
            table["descriptors"] = folder / Path(table["descriptors"]).expanduser()
    elif "levels" in keys:
        _require_keys(place, table, ["levels"], ["type", "log", "when"])
        kinds, table["values"] = {"levels": Levels}, table.pop("levels")
    else:
        optional = ["type", "log", "step", "when", "options", "levels"]
        _require_keys(place, table, ["low", "high"], optional)
        kinds = _RANGES
    if isinstance(table.get("when"), dict):
        table["when"] = {
            parent: _parameter(parent, wanted, folder) if isinstance(wanted, dict) else wanted
            for parent, wanted in table["when"].items()
        }
    try:
        kind = str(table.pop("type", next(iter(kinds))))
        if kind not in kinds:
            raise InputError(f"With these keys, type must be one of {list(kinds)}, not {kind!r}.")
        return kinds[kind](**table)
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None


def _constraint(table: Any) -> Constraint:
    _require_keys("a constraint", table, ["sum"], ["equals", "at_least", "at_most", "max_nonzero"])
    return Constraint(table.pop("sum"), **table)


def _limit(table: Any) -> Limit:
    _require_keys("a limit", table, ["outcome"], ["at_least", "at_most"])
    return Limit(**table)
