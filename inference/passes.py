"""Sums over a table's rows, wherever they are, by compiled code that suits any number of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from priorly.models import (
    Array,
    InputError,
    Observed,
    OnDevice,
    compiled,
    in_threads,
    numerics,
    row_blocks,
    to_numpy,
)
from priorly.models.runtime import repeat_last_row

from .options import Progress, no_progress

# Rows reach compiled code in arrays of this length, of which it visits only the part in use.
BLOCK_ROWS = 4096


def add(first: Any, second: Any) -> Any:
    return jax.tree.map(lambda one, other: one + other, first, second)


def padded(rows: Observed, size: int) -> Observed:
    filled = jax.tree.map(lambda each: repeat_last_row(each, size), rows)
    return filled._replace(real=1.0 * (np.arange(size) < len(rows.X)))


@functools.partial(compiled, static=(0, 1))
def _sum_tiles(
    function: Callable[..., Any], tile: int, shared: Any, points: Any, rows: Observed, count: Array
) -> Any:
    @jax.jit
    def of_tile(index: Array) -> Any:
        own = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, index * tile, tile), rows)
        return jax.vmap(lambda point: function(shared, own, point))(points)

    zeros = jax.tree.map(jnp.zeros_like, of_tile.eval_shape(count))
    return jax.lax.fori_loop(0 * count, count, lambda i, total: add(total, of_tile(i)), zeros)


@dataclass(frozen=True)
class RowSum:
    """`function(shared, rows, point)`, which adds over rows, at each leading index of `points`.

    It takes `tile` rows and `batch` points at a time, which must fit the processor's cache.
    """

    function: Callable[..., Any]
    shared: Any
    points: Any
    tile: int
    batch: int

    def __call__(self, rows: Observed) -> Any:
        count = len(jax.tree.leaves(self.points)[0])
        batches = [
            jax.tree.map(lambda x, own=own: repeat_last_row(x[own], self.batch), self.points)
            for own in row_blocks(count, self.batch)
        ]
        with numerics():
            blocks = row_blocks(len(rows.X), BLOCK_ROWS)
            total = functools.reduce(add, (self._of_block(rows, own, batches) for own in blocks))
        return jax.tree.map(lambda each: each[:count], total)

    def _of_block(self, rows: Observed, block: slice, batches: list) -> Any:
        tiles = np.int64(-(-(block.stop - block.start) // self.tile))
        shared, own = self.shared, padded(jax.tree.map(lambda x: x[block], rows), BLOCK_ROWS)
        if len(batches) > 1:
            shared, own = OnDevice.of(shared), jax.device_put(own)

        def run(points: Any) -> Any:
            return to_numpy(_sum_tiles(self.function, self.tile, shared, points, own, tiles))

        return jax.tree.map(lambda *parts: np.concatenate(parts), *in_threads(run, batches))


class Stream(Protocol):
    """Rows that are not in memory."""

    def total(self, work: RowSum, progress: Progress) -> Any: ...

    def gathered(self, progress: Progress) -> Observed | None:
        """All of them, unless there are too many."""


class Unavailable:
    """The stream of a saved fit that holds a sample of its rows, or none."""

    def total(self, work: RowSum, progress: Progress) -> Any:
        raise InputError("This saved fit does not hold all its rows, and this result needs them.")

    def gathered(self, progress: Progress) -> None:
        return None


@dataclass(frozen=True)
class Table:
    """`rows` are all `num_rows` rows, or else a uniform sample of them.

    A sample stands for the rest, unless they can be read from a `stream`.
    """

    rows: Observed
    num_rows: int
    stream: Stream | None = None
    progress: Progress = no_progress

    @classmethod
    def holding(cls, rows: Observed) -> "Table":
        return cls(rows, len(rows.X))

    @property
    def is_held(self) -> bool:
        return self.stream is None and len(self.rows.X) == self.num_rows

    def total(self, work: RowSum) -> Any:
        if self.stream is not None:
            return self.stream.total(work, self.progress)
        return jax.tree.map(lambda each: each * (self.num_rows / len(self.rows.X)), work(self.rows))

    def sampled(self) -> "Table":
        """A few thousand rows that stand for all."""
        held = len(self.rows.X)
        if not held or (self.is_held and held <= 2 * BLOCK_ROWS):
            return self
        chosen = np.random.default_rng(0).choice(held, min(held, BLOCK_ROWS), replace=False)
        return Table(self.rows.at(chosen), self.num_rows)
