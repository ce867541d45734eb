"""Values passed beside a table, such as y or weights, checked to be in the order of its rows."""

import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..fingerprints import fingerprint, join_fingerprints
from .sources import Chunk, Given, whole_chunk
from .tables import as_frame, comes_from, is_dask

_TABLE = "the data"
# The names of the Dask tasks that put rows in an order which another run need not repeat.
_SHUFFLE = re.compile(r"(?:(?:disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-\w+")
# The same, among the steps of a lazy Polars query.
_UNORDERED_STEP = re.compile(r"^\s*(?:\w+ JOIN|AGGREGATE|UNIQUE)\b", re.MULTILINE)


def paired_chunk(data: object, given: Given) -> Chunk:
    """All of a table in memory, with the values that belong to its rows."""
    return whole_chunk(*paired(data, given))


def paired(data: object, given: Given) -> tuple[Any, dict[str, Any]]:
    """The table and values with Dask collections computed, safe to pair by position.

    Entries that are no sequence, such as None or a column's name, come back as they are.
    """
    if isinstance(data, Mapping) and any(isinstance(each, pd.Series) for each in data.values()):
        data = as_frame(data)
    parts = _sequences(data, given)
    if len(parts) > 1 and any(map(_is_unordered_query, parts.values())):
        raise InputError(
            "Values cannot be paired with the rows of a lazy Polars join, group_by or unique, "
            "whose order does not repeat. Call .collect() once, and take both from the result."
        )
    if any(map(is_dask, parts.values())):
        parts = _computed(parts)
    labels = {name: each.index for name, each in parts.items() if _is_pandas(each)}
    for first, second in combinations(labels, 2):
        if _out_of_step(labels[first], labels[second]):
            raise _order_error(first, second)
    data = parts.pop(_TABLE)
    relabelled = {role: _relabelled(each, labels.get(_TABLE)) for role, each in parts.items()}
    return data, {**given, **relabelled}


def require_paired(data: Any, given: Given, compute: Callable[..., tuple]) -> bool:
    """Check a Dask table as `paired` would, in memory that rows do not add to.

    Returns whether the values share a shuffle with the table. Their graphs must then be left
    unoptimised, since Dask would give each its own shuffle.
    """
    parts = _sequences(data, given)
    if _share_a_shuffle(parts):
        return True
    labelled = {name: each for name, each in parts.items() if _is_pandas(each) or _is_frame(each)}
    for first, second in combinations(labelled, 2):
        pair = labelled[first], labelled[second]
        if all(map(is_dask, pair)) and not _tasks(pair[0]).isdisjoint(_tasks(pair[1])):
            continue
        (order, content), (other_order, other_content) = (_label_digests(x, compute) for x in pair)
        if content == other_content and order != other_order:
            raise _order_error(first, second)
    return False


def order_may_change(data: object) -> bool:
    """Whether computing a lazy table again may give its rows in another order."""
    return bool(_shuffles(data)) or _is_unordered_query(data)


def _sequences(data: object, given: Given) -> dict[str, Any]:
    beside = {role: x for role, x in given.items() if x is not None and not np.isscalar(x)}
    return {_TABLE: data} | beside


def _is_pandas(values: object) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame)


def _is_frame(values: object) -> bool:
    """Whether it is a Dask dataframe or series."""
    return is_dask(values) and hasattr(values, "divisions")


def _is_unordered_query(values: Any) -> bool:
    is_lazy = comes_from(values, "polars") and hasattr(values, "explain")
    return is_lazy and bool(_UNORDERED_STEP.search(values.explain(optimized=False)))


def _out_of_step(first: pd.Index, second: pd.Index) -> bool:
    """Whether two indexes label the same rows, but at different positions."""
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    shared = first.isin(second)
    if any(index.equals(pd.RangeIndex(len(index))) for index in (first, second)):
        # Rows that were numbered afresh share some labels with any others, by chance.
        return bool(shared.all() and second.isin(first).all())
    return bool((shared & (first.to_numpy(object) != second.to_numpy(object))).any())


def _order_error(first: str, second: str) -> InputError:
    return InputError(
        f"The pandas index of {second} has labels of {first} at other positions, so it is unclear "
        f"which rows belong together. To pair them by label, pass {second}.loc[data.index]. To "
        f"pair them by position, pass {second}.to_numpy()."
    )


def _relabelled(values: Any, index: pd.Index | None) -> Any:
    if isinstance(values, pd.Categorical | pd.CategoricalIndex):
        values = pd.Series(values)  # An array would lose the declared order.
    if not _is_pandas(values):
        return values
    fits = index is not None and len(index) == len(values)
    return values.set_axis(index if fits else pd.RangeIndex(len(values)))


def _tasks(collection: Any) -> set[str]:
    """The names of the steps that have still to run."""
    # What was persisted is in the graph as data or a future, which has no function.
    return {
        str(key[0] if isinstance(key, tuple) else key)
        for key, step in collection.__dask_graph__().items()
        if hasattr(type(step), "func") or (isinstance(step, tuple) and step and callable(step[0]))
    }


def _shuffles(values: object) -> set[str]:
    return set(_SHUFFLE.findall(" ".join(_tasks(values)))) if is_dask(values) else set()


def _share_a_shuffle(parts: Mapping[str, Any]) -> bool:
    """Refuses parts that went through different shuffles, or of which only some went through."""
    if len(parts) < 2:
        return False
    shuffles = {name: _shuffles(each) for name, each in parts.items()}
    for name, own in shuffles.items():
        if own != shuffles[_TABLE]:
            raise InputError(
                f"The rows of {name} cannot be paired with the data's: a Dask shuffle (a merge, "
                "sort or set_index) does not repeat its order. Make it a column of the same Dask "
                "dataframe, or call .persist() on the dataframe before taking either from it."
            )
    return bool(shuffles[_TABLE])


def _computed(parts: dict[str, Any]) -> dict[str, Any]:
    import dask

    def joined(collection: Any) -> Any:
        blocks = collection.to_delayed(optimize_graph=False)
        if _is_frame(collection):
            return dask.delayed(pd.concat)(blocks)
        return dask.delayed(np.block)(blocks.tolist())

    lazy = {name: each for name, each in parts.items() if is_dask(each)}
    tasks = map(joined, lazy.values()) if _share_a_shuffle(parts) else lazy.values()
    return parts | dict(zip(lazy, dask.compute(*tasks), strict=True))


def _label_digests(values: Any, compute: Callable[..., tuple]) -> tuple[str, int]:
    """Of the index: one digest that depends on its order, and one that does not."""
    from dask import delayed

    if not is_dask(values):
        return _digests(values.index)
    orders, contents = zip(
        *compute(*map(delayed(_digests), values.index.to_delayed())), strict=True
    )
    return reduce(join_fingerprints, orders), sum(contents) % 2**64


def _digests(index: pd.Index) -> tuple[str, int]:
    hashes = pd.util.hash_pandas_object(index).to_numpy()
    return fingerprint(hashes), int(hashes.sum())
