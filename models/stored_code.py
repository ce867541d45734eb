"""Compiled code that later processes find without tracing.

JAX's persistent cache is keyed by the traced program, so a process that finds all of its code there
still spends most of a small fit on tracing. This key is the call itself: the function's name, its
static arguments and the shapes of the others. That is sound only while all the traced code is the
same as when it was stored, so only the command line, which runs none of the user's, turns it on.
"""

import functools
import hashlib
import io
import pickle
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Protocol

import jax
import numpy as np


class Store(Protocol):
    """Bytes that outlive the process, for one version of all the code."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...

    def discard(self, key: str) -> None: ...


def _digest(value: object) -> str:
    pickler = pickle.Pickler(described := io.BytesIO())
    pickler.fast = True  # so that it does not matter which equal parts are one object
    pickler.dump(value)
    return hashlib.sha256(described.getvalue()).hexdigest()


class StoredFunction:
    """A jitted function, which keeps its code in `store` if there is one."""

    store: ClassVar[Store | None] = None

    def __init__(
        self, function: Callable[..., Any], name: str, static: tuple[int, ...], options: dict
    ) -> None:
        self._function, self._name, self._static = function, name, static
        self._jit = functools.partial(jax.jit, static_argnums=static, compiler_options=options)
        self._jitted = self._jit(function)
        self._loaded: dict[tuple, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        # A closure or a partial function is more than its name says.
        if self.store is None or not self._name or "<" in self._name:
            return self._jitted(*arguments)
        traced = tuple(each for at, each in enumerate(arguments) if at not in self._static)
        leaves, structure = jax.tree.flatten((traced, {}))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return self._jitted(*arguments)
        static = tuple(arguments[at] for at in self._static)
        call = (static, structure, tuple(map(jax.typeof, leaves)), jax.enable_x64.value)
        with self._lock:
            if (code := self._loaded.get(call)) is None:
                code = self._loaded[call] = self._code(self.store, call, arguments)
        return code(*traced)

    def eval_shape(self, *arguments: Any) -> Any:
        return self._jitted.eval_shape(*arguments)

    def _code(self, store: Store, call: tuple, arguments: tuple) -> Callable[..., Any]:
        from jax.experimental.serialize_executable import deserialize_and_load, serialize
        from jaxlib import lapack

        static, structure, types, is_double = call
        shapes = [(each.shape, str(each.dtype), each.weak_type) for each in types]
        try:
            key = _digest((self._name, static, structure, shapes, is_double))
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):
            return self._jitted.lower(*arguments).compile()
        try:
            if (entry := store.get(key)) is not None:
                # JAX links LAPACK when it first lowers a factorisation, which is skipped here.
                lapack.prepare_lapack_call("potrf_ffi", np.float64)
                executable, results = pickle.loads(entry)
                return deserialize_and_load(executable, structure, results)
        except Exception:  # A damaged entry: the decompressor, pickle and XLA each have an error.
            store.discard(key)
        code = self._compiled_afresh(arguments)
        with suppress(Exception):  # Code that cannot be kept still runs.
            executable, _, results = serialize(code)
            store.put(key, pickle.dumps((executable, results)))
        return code

    def _compiled_afresh(self, arguments: tuple) -> jax.stages.Compiled:
        """Code that came from JAX's cache is serialised without its kernels: avoid that cache."""
        # Private, so imported only here, where the library's users never come.
        from jax._src.config import persistent_cache_min_compile_time_secs

        def renamed(*arguments: Any) -> Any:
            return self._function(*arguments)

        renamed.__name__ = f"{self._function.__name__}_{uuid.uuid4().hex}"
        with persistent_cache_min_compile_time_secs(np.inf):
            return self._jit(renamed).lower(*arguments).compile()
