"""Sums over a table's rows, wherever they are, by compiled code that suits any number of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from priorly.models import Array, Observed, compiled, in_threads, numerics, row_blocks, to_numpy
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
            shared, own = jax.device_put((shared, own))

        def run(points: Any) -> Any:
            return to_numpy(_sum_tiles(self.function, self.tile, shared, points, own, tiles))

        return jax.tree.map(lambda *parts: np.concatenate(parts), *in_threads(run, batches))


@dataclass(frozen=True)
class Table:
    """`rows` are all `num_rows` rows, or a uniform sample if `reread` visits them all afresh."""

    rows: Observed
    num_rows: int
    reread: Callable[[RowSum, Progress], Any] | None = None
    progress: Progress = no_progress

    @classmethod
    def holding(cls, rows: Observed) -> "Table":
        return cls(rows, len(rows.X))

    @property
    def is_held(self) -> bool:
        return self.reread is None

    def total(self, work: RowSum) -> Any:
        return work(self.rows) if self.reread is None else self.reread(work, self.progress)

    def sampled(self) -> "Table":
        """A few thousand rows, each counted so often that they weigh as much as all."""
        held = len(self.rows.X)
        if self.is_held and held <= 2 * BLOCK_ROWS:
            return self
        chosen = np.random.default_rng(0).choice(held, min(held, BLOCK_ROWS), replace=False)
        rows = jax.tree.map(lambda each: each[chosen], self.rows)
        factor = self.num_rows / len(chosen)
        return Table(rows, self.num_rows, lambda work, _: _scaled(work(rows), factor))


def _scaled(total: Any, factor: float) -> Any:
    return jax.tree.map(lambda each: each * factor, total)
