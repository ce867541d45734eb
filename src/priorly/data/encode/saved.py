"""An encoding as plain JSON data, which is checked again when it is read."""

from typing import Any, get_args

import pandas as pd

from ..cells import Kind
from ..formula.expressions import Expression, parse_expression
from ..formula.parser import Formula
from ..formula.transforms import State
from .schema import ModelKind, Schema
from .statistics import Input

_RANGE = ("low", "high", "typical")


def to_dict(
    schema: Schema,
    inputs: dict[str, Input],
    states: dict[str, State],
    response_levels: tuple[str, ...] | None,
) -> dict[str, Any]:
    formula = schema.formula
    return {
        "formula": formula.text,
        "response": _factor_data(formula.response),
        "terms": [[_factor_data(factor) for factor in term] for term in formula.terms],
        "intercept": formula.intercept,
        "model": schema.model,
        "kinds": dict(schema.kinds),
        "row_columns": dict(schema.row_columns),
        "response_kind": schema.response_kind,
        "response_levels": response_levels and list(response_levels),
        "inputs": {name: _input_data(known) for name, known in inputs.items()},
        "states": {name: list(state) for name, state in states.items()},
    }


def from_dict(
    data: dict[str, Any],
) -> tuple[Schema, dict[str, Input], dict[str, State], tuple[str, ...] | None]:
    formula = Formula(
        None if data["formula"] is None else str(data["formula"]),
        _factor(data["response"]),
        tuple(tuple(map(_factor, term)) for term in data["terms"]),
        bool(data["intercept"]),
    )
    schema = Schema(
        formula,
        _one_of(data["model"], get_args(ModelKind)),
        {name: _one_of(data["kinds"][name], get_args(Kind)) for name in formula.inputs},
        {
            _one_of(role, ("weights", "exposure")): str(name)
            for role, name in data["row_columns"].items()
        },
        _one_of(data["response_kind"], ("number", "binary", "levels")),
    )
    inputs = {name: _input(data["inputs"][name]) for name in formula.inputs}
    states = {call.name: tuple(map(float, data["states"][call.name])) for call in formula.stateful}
    levels = tuple(map(str, data["response_levels"])) if schema.response_kind == "levels" else None
    return schema, inputs, states, levels


def _factor_data(factor: Expression) -> dict[str, str]:
    return {"column" if factor.is_column else "expression": factor.name}


def _factor(data: dict[str, str]) -> Expression:
    if "column" in data:
        return Expression.column(str(data["column"]))
    return parse_expression(data["expression"])


def _input_data(known: Input) -> dict[str, Any]:
    if known.kind == "category":
        return {"kind": known.kind, "levels": list(known.levels), "typical": known.typical}
    write = pd.Timestamp.isoformat if known.kind == "date" else float
    return {"kind": known.kind} | {key: write(getattr(known, key)) for key in _RANGE}


def _input(data: dict[str, Any]) -> Input:
    kind = _one_of(data["kind"], get_args(Kind))
    if kind == "category":
        levels = tuple(map(str, data["levels"]))
        return Input(kind, levels, typical=_one_of(data["typical"], levels))
    read = pd.Timestamp if kind == "date" else float
    return Input(kind, (), *(read(data[key]) for key in _RANGE))


def _one_of(value: Any, allowed: tuple[str, ...]) -> Any:
    if value not in allowed:
        raise ValueError(f"unknown value {value!r}")
    return value
