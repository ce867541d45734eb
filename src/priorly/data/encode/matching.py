"""New rows, in whatever form they come, matched to the columns and roles that a fit used."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from priorly.models import InputError

from ..formula.algebra import require_columns
from ..formula.expressions import Expression
from ..read.sources import Chunk, Given
from .schema import Schema


def as_table(new: object, inputs: Sequence[str]) -> object:
    """A pandas Series as one row, as from `table.iloc[0]`, unless it is the only input's column."""
    if isinstance(new, pd.Series):
        is_row = len(inputs) > 1 or any(name in new.index for name in inputs)
        if is_row and new.name not in inputs:
            return new.to_frame().T.infer_objects()
    return new


def with_names(chunk: Chunk, schema: Schema, groups: bool = True) -> Chunk:
    """An array's chunk with its columns named after the inputs, and then the groups' columns."""
    groups = groups or len(chunk.names) > len(schema.formula.inputs)
    names = list(schema.formula.predictors(groups))
    if isinstance(chunk.table, pd.DataFrame) or chunk.names == names or not names:
        return chunk
    if len(chunk.names) != len(names):
        raise InputError(
            f"The array has {len(chunk.names)} column(s) but the fit has {len(names)} "
            f"input(s): {', '.join(names[:20])}. Pass an array of shape (rows, {len(names)}), "
            "or a table with those names."
        )
    return replace(chunk, table=chunk.frame.set_axis(names, axis=1))


def with_response(chunk: Chunk, schema: Schema, y: object) -> Chunk:
    """The chunk with the column that `y` names standing in for the response's."""
    formula, response = schema.formula, schema.formula.response
    if not isinstance(y, str):
        in_table = response.name in chunk.names and response.name not in formula.inputs
        if "y" not in chunk.given and formula.text is None and not in_table:
            raise InputError("The response is missing. Pass y beside the new rows.")
        if _repeats_untransformed(chunk, response):
            return replace(chunk, given={k: x for k, x in chunk.given.items() if k != "y"})
        return chunk
    require_columns([y], chunk.names)
    source, *others = response.sources
    if others:
        raise InputError(
            f"The response {response.name} uses several columns, so y cannot name one. Omit y."
        )
    if response.is_column:
        return replace(chunk, given={**chunk.given, "y": chunk.frame[y]})
    return replace(chunk, table=chunk.frame.assign(**{source: chunk.frame[y]}))


def _repeats_untransformed(chunk: Chunk, response: Expression) -> bool:
    """Whether the y beside a table is just the column that the response transforms."""
    source, *others = response.sources
    if response.is_column or others or "y" not in chunk.given or source not in chunk.names:
        return False
    return pd.Series(chunk.given["y"]).array.equals(chunk.frame[source].array)


def with_roles(
    schema: Schema, given: Given, named: Mapping[str, str], unused: Collection[str] = ()
) -> Schema:
    """The schema for rows whose roles are as stated, or else in the columns that the fit used."""
    kept = {
        role: name
        for role, name in schema.row_columns.items()
        if role not in given and role not in unused
    }
    return replace(schema, row_columns=kept | dict(named))


def require_roles(schema: Schema, stated: Collection[str]) -> None:
    """Observed rows are comparable with the fitted ones only with their own roles."""
    for role in schema.valued_roles:
        if role not in stated:
            raise InputError(
                f"The fit was given {role}, so these rows need theirs too. Pass {role}= as values, "
                "as a column's name, or as 1 for all."
            )
