"""A table in memory to checked arrays and the encoding that made them."""

from dataclasses import replace
from typing import Any

from .encoding import Encoding, owned
from .read.sources import Source, whole_chunk
from .recipe import ModelKind, choose_recipe, split_roles
from .rows import Rows
from .survey import Survey
from .values import read_values, require_policy


def prepare(
    data: Any,
    formula_or_y: Any,
    *,
    kind: ModelKind,
    intercept: bool = True,
    missing: str = "error",
    weights: Any = None,
    exposure: Any = None,
    binary: bool = False,
) -> tuple[Encoding, Rows]:
    """Encode a table (or a file's path) and a formula, or X and y.

    `weights` and `exposure` are values or a column's name. With `binary` the response is 0 or 1,
    boolean, or text with two levels of which the second in sorted order counts as 1.
    """
    require_policy(missing)
    given, named = split_roles(formula_or_y, weights=weights, exposure=exposure)
    chunk = whole_chunk(data, given)
    recipe = choose_recipe(Source(chunk), formula_or_y, kind, intercept, named, binary)
    values = read_values(chunk, recipe, missing, {})
    encoding = Encoding.learned(recipe, Survey.of(chunk, values, recipe))
    rows = encoding.encode(values)
    return encoding, replace(rows, X=owned(rows.X, chunk))
