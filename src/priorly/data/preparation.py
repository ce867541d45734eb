"""A table in memory to checked arrays and the encoding that made them."""

from dataclasses import replace
from typing import Any

from .encode.checked_columns import check_columns, require_policy
from .encode.encoding import Encoding, owned
from .encode.schema import ModelKind, choose_schema, split_roles
from .encode.statistics import Statistics
from .read.sources import Source, whole_chunk
from .rows import Rows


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
    schema = choose_schema(Source(chunk), formula_or_y, kind, intercept, named, binary)
    values = check_columns(chunk, schema, missing, {})
    encoding = Encoding.learned(schema, Statistics.of(chunk, values, schema))
    rows = encoding.encode(values)
    return encoding, replace(rows, X=owned(rows.X, chunk))
