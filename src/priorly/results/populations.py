"""The rows that an effect is averaged over, and their subsets."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.data import Encoding, Input, Rows, as_numbers
from priorly.data.cells import as_labels, kind_of
from priorly.data.dates import as_days, date_of
from priorly.data.encode.inputs import InputsNotKept, held_range
from priorly.data.encode.levels import in_order
from priorly.data.encode.matching import as_table
from priorly.data.read.tables import is_table, read_cells
from priorly.models import InputError, name_hint

from ..binding import Problem, observed, total_rows
from .averages import Population

# An input with no more values than this has a row for each of them.
FEW_VALUES = 12
_NAMED = 12


class Averaged(NamedTuple):
    """`labels` names the subsets, and `words` says which rows they are."""

    population: Population
    labels: pd.Index | None
    words: str
    notes: tuple[str, ...] = ()


def require_input(encoding: Encoding, name: object) -> Input:
    if isinstance(name, str) and name in encoding.inputs:
        return encoding.inputs[name]
    if isinstance(name, str) and name in encoding.groups:
        raise InputError(f"{name!r} is a grouping factor. Use group_effects({name!r}).")
    raise InputError(
        f"{name!r} is not among the model's inputs. {name_hint(str(name), encoding.inputs)}"
    )


def few_values(problem: Problem, name: str) -> np.ndarray | None:
    """The distinct values of a number or a date, if they are few and repeat."""
    known, rows = problem.encoding.inputs[name], problem.rows
    ends = held_range(known).tolist()
    try:
        values = problem.encoding.held.read(rows, name) if len(rows.y) else None
    except InputsNotKept:
        values = None
    if values is None:
        return np.unique(ends) if ends == [0, 1] or ends[0] == ends[1] else None
    # A date's ends were rounded to the millisecond.
    distinct = np.unique(np.append(pd.unique(values), ends if known.kind == "number" else []))
    is_few = len(distinct) <= max(2, min(FEW_VALUES, problem.num_rows // 2))
    return distinct if is_few else None


def shown(kind: str, values: np.ndarray) -> pd.Index:
    """Numbers or dates, from how they are held."""
    if kind == "date":
        return pd.Index(list(map(date_of, values)))
    are_whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
    return pd.Index(values.astype(int) if are_whole else values)


def in_words(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.round("s")).removesuffix(" 00:00:00")
    if isinstance(value, str | int | np.integer):
        return str(value)
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def is_typical(over: Any) -> bool:
    return isinstance(over, str) and over == "typical"


def typical_values(encoding: Encoding, varied: Collection[object]) -> dict[str, Any]:
    return {name: known.typical for name, known in encoding.inputs.items() if name not in varied}


def held_in_words(held: dict[str, Any]) -> str:
    pairs = [f"{name} = {in_words(value)}" for name, value in held.items()]
    more = f" and {len(pairs) - _NAMED:,} more" * (len(pairs) > _NAMED)
    return f"at {', '.join(pairs[:_NAMED])}{more}" * bool(pairs)


def in_groups(encoding: Encoding, rows: Rows, groups: str) -> Rows:
    """Without their levels, unless `groups` is "own"."""
    if groups == "own" or not encoding.groups:
        return rows
    X = rows.X.copy()
    X[:, list(encoding.layout.indexes.values())] = np.nan
    return replace(rows, X=X)


def averaged_rows(
    problem: Problem,
    replaced: list[str],
    by: str | None,
    over: Any,
    groups: str,
    with_weights: bool,
) -> Averaged:
    """The fitted rows, or those of `over`, which may lack the inputs to be `replaced`.

    Each counts as often as it occurred, times its trials or its exposure.
    """
    encoding, likelihood = problem.encoding, problem.model.likelihood
    table, notes, share, means = None, tuple[str, ...](), 1.0, None
    if over is None:
        rows, share = problem.rows, total_rows(problem.rows) / problem.num_rows
        if not len(rows.y):
            raise InputError(
                "This fit was saved without its rows. Pass the rows to average over as over=, or "
                'hold the other inputs at their means and commonest levels with over="typical".'
            )
        words = f"averaged over the {problem.num_rows:,} fitted rows"
        if share < 1:
            words += f", from a sample of {len(rows.y):,} whose error the intervals include"
            is_alike = rows.weights is None and rows.exposure is None
            means = problem.summary.means[:-1] if problem.summary and is_alike else None
    else:
        held = typical_values(encoding, replaced) if is_typical(over) else None
        if held is not None:
            over = pd.DataFrame(held, index=[0])
        over = as_table(over, encoding.schema.formula.predictors())
        table = read_cells(over) if is_table(over) else None
        if table is not None:
            absent = [name for name in replaced if name not in table and name != by]
            over = table.assign(**{name: encoding.inputs[name].typical for name in absent})
        # Trials and exposure only weight the average, so they count where they are given.
        stated = {
            k: x for k, x in encoding.role_columns.items() if table is not None and x in table
        }
        new = encoding.new_rows(over, "observation" if with_weights else "latent", groups, **stated)
        roles = {role: getattr(new, role) for role in ("weights", "exposure", "trials", "counts")}
        rows, notes = Rows(new.X, np.zeros(len(new.X)), inputs=new.inputs, **roles), new.notes
        words = f"averaged over the {len(rows.y):,} given row(s)"
        words = words if held is None else held_in_words(held)
    weights = np.ones(len(rows.y)) if rows.counts is None else rows.counts
    weights = weights if likelihood.size_is == "weights" else weights * observed(rows).size
    if not weights.any():
        raise InputError("There are no rows to average over.")
    subsets, labels = np.zeros(len(weights), int), None
    if by is not None:
        subsets, labels = _subsets(encoding, rows, table, by)
    if not weights.all():
        rows, subsets, weights = (rows.at(weights > 0), subsets[weights > 0], weights[weights > 0])
    if labels is not None:
        used, subsets = np.unique(subsets, return_inverse=True)
        if share < 1 and len(used) < len(labels):
            notes += (f"The sample lacks some values of {by}. For them, pass the table as over=.",)
        labels = labels[used].rename(by)
    rows = in_groups(encoding, rows, groups)
    columns = np.setdiff1d(np.arange(rows.X.shape[1]), list(encoding.layout.indexes.values()))
    return Averaged(Population(rows, weights, subsets, columns, share, means), labels, words, notes)


def _subsets(
    encoding: Encoding, rows: Rows, table: pd.DataFrame | None, by: str
) -> tuple[np.ndarray, pd.Index]:
    """Each row's subset, by an input, a grouping factor, or any column of the given table."""
    if not isinstance(by, str):
        raise InputError(f"by must be the name of one column, not {by!r}.")
    if by in encoding.inputs:
        known, values = encoding.inputs[by], encoding.held.read(rows, by)
        if known.kind == "category":
            return values.astype(int), pd.Index(known.levels)
        return _ranges(known.kind, values)
    if table is None and by in encoding.groups:
        codes = rows.X[:, encoding.layout.indexes[by]]
        return codes.astype(int), pd.Index(encoding.groups[by].names)
    if table is None or by not in table:
        names = [*encoding.inputs, *encoding.groups] if table is None else list(table.columns)
        way = " To use another column, pass its table as over=." * (table is None)
        raise InputError(f"by names {by!r}, which these rows lack. {name_hint(by, names)}{way}")
    cells = table[by]
    kind = "category" if by in encoding.known_labels else kind_of(cells) or "category"
    if kind == "category":
        found = as_labels(cells)
        found = (
            found if cells.dtype == "category" else found.set_categories(in_order(found.categories))
        )
        values = np.where(found.codes < 0, np.nan, found.codes)
    else:
        values = (as_days if kind == "date" else as_numbers)(cells, by)
    if np.isnan(values).any():
        raise InputError(f"{by!r} is missing in some rows. Fill it in, or leave those rows out.")
    return (values.astype(int), found.categories) if kind == "category" else _ranges(kind, values)


def _ranges(kind: str, values: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """A subset for each of a few values, or else for each quarter of the rows."""
    distinct, positions = np.unique(values, return_inverse=True)
    if len(distinct) <= FEW_VALUES:
        return positions, shown(kind, distinct)
    tops = np.unique(np.quantile(values, [0.25, 0.5, 0.75, 1], method="inverted_cdf"))
    bottoms = distinct[np.append(0, np.searchsorted(distinct, tops[:-1], "right"))]
    pairs = zip(shown(kind, bottoms), shown(kind, tops), strict=True)
    labels = [" to ".join(dict.fromkeys(map(in_words, pair))) for pair in pairs]
    return np.searchsorted(tops, values), pd.Index(labels)
