"""How numerical work is run: in float64, compiled for few shapes, on threads."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
import scipy.linalg  # noqa: F401  (JAX calls SciPy's LAPACK, which must be loaded to be limited)
from threadpoolctl import ThreadpoolController

# A NumPy array, a JAX array or a tracer: the formulas serve all three.
Array = Any
Item = TypeVar("Item")
Result = TypeVar("Result")

_TRACING = threading.RLock()
# Our own threads fill the cores, so XLA's splitting of each loop among them only adds waiting.
_UNSPLIT_LOOPS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


class _SingleThreadedBlas:
    """Holds BLAS to one thread while any call of ours runs, and restores it after the last.

    Our own threads fill the cores, and BLAS rounds differently at each thread count.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._limits = ExitStack()

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._calls == 0:
                self._limits.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._calls += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls == 0:
                self._limits.close()


_BLAS = _SingleThreadedBlas()


@contextmanager
def numerics() -> Iterator[None]:
    """Scope float64 and single-threaded BLAS. Works as a decorator too: `@numerics()`."""
    with jax.enable_x64(True), _BLAS:
        yield


def compiled(function: Callable[..., Any], static: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`jax.jit`, traced under one lock because all threads share NumPyro's handler stack.

    Do not call one compiled function from another: two threads could wait on each other.
    """

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        with _TRACING:
            return function(*arguments)

    return jax.jit(traced, static_argnums=static, compiler_options=_UNSPLIT_LOOPS)


def to_numpy(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    on_exit: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Map over `items` on all cores. JAX's float64 switch is per thread, so each sets it.

    `on_exit` lets long work stop early after an interrupt or an error.
    """
    items = list(items)
    scoped = numerics()(function)
    if len(items) < 2:
        return [scoped(item) for item in items]
    pool = ThreadPoolExecutor(min(len(items), core_count()))
    try:
        return list(pool.map(scoped, items))
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)


def padded_size(rows: int) -> int:
    """The next of a few sizes, so that growing data reuses compiled code."""
    step = max(16, 2 ** (rows.bit_length() - 5))
    return max(-(-rows // step), 1) * step


def pad_rows(array: Array, size: int, value: float = 0.0) -> np.ndarray:
    padded = np.full((size, *np.shape(array)[1:]), value, dtype=float)
    padded[: len(array)] = array
    return padded


def repeat_last_row(array: np.ndarray, size: int | None = None) -> np.ndarray:
    """Pad with copies of a real row, which any formula can take. By default to `padded_size`."""
    return array[np.minimum(np.arange(size or padded_size(len(array))), len(array) - 1)]


def row_blocks(rows: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


@functools.partial(compiled, static=(0, 1))
def _map_block(function: Callable[..., Any], vectorize: bool, shared: Any, block: Any) -> Any:
    one = functools.partial(function, shared)
    return jax.vmap(one)(block) if vectorize else jax.lax.map(one, block)


def map_rows(function: Callable[..., Any], shared: Any, rows: Any, cost: float = 0.0) -> Any:
    """`function(shared, row)` for each leading index of the arrays in `rows`, stacked.

    One compilation serves any number of rows. A function that factorises a matrix states its rough
    `cost` in seconds, and takes its rows in turn, since vectorising would multiply its memory.
    """
    count = len(jax.tree.leaves(rows)[0])
    size = 1000 if not cost else 25 if cost < 3e-4 else 2
    shared = jax.device_put(shared) if count > 4 * size else shared

    def run(block: slice) -> Any:
        chosen = jax.tree.map(lambda leaf: repeat_last_row(leaf[block], size), rows)
        return to_numpy(_map_block(function, not cost, shared, chosen))

    parts = in_threads(run, row_blocks(count, size))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)
