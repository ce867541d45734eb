"""Keeping compiled code between processes."""

import functools
import hashlib
import os
import platform
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import numpyro
import platformdirs
import scipy
from jax._src import compilation_cache
from jax._src.lru_cache import LRUCache
from jax._src.xla_bridge import backends_are_initialized
from numpyro.distributions import Distribution

from priorly import inference, models
from priorly.models import InputError
from priorly.models.stored_code import StoredFunction

MAX_BYTES = 500_000_000
_read_entry = compilation_cache.get_executable_and_time


def _discard(folder: str | Path, key: str) -> None:
    with suppress(OSError):
        Path(folder, f"{key}-cache").unlink()


def _read_or_discard(key: str, *arguments: Any, **options: Any) -> tuple:
    """JAX never overwrites an entry, so a damaged one would cost a warning on every later run."""
    try:
        return _read_entry(key, *arguments, **options)
    except Exception:  # Each decompressor has its own error, and so has XLA.
        _discard(jax.config.values["jax_compilation_cache_dir"], key)
        return None, None


def _complete_entries(path: Path) -> None:
    """A run killed while writing leaves an entry with no time of use, which blocks all writing."""
    names = set(os.listdir(path))
    for key in (name.removesuffix("-cache") for name in names if name.endswith("-cache")):
        if f"{key}-atime" not in names:
            (path / f"{key}-atime").touch()


@functools.cache
def _order_distribution_fields() -> bool:
    """NumPyro flattens a distribution in the order of a set, which differs between processes, and
    so does every program that takes one. It is too late to change that once JAX has traced any."""
    names = ("gather_pytree_data_fields", "gather_pytree_aux_fields")
    if backends_are_initialized() or not all(hasattr(Distribution, name) for name in names):
        return False
    for name in names:
        gather = getattr(Distribution, name).__func__
        ordered: Any = functools.cache(lambda cls, gather=gather: tuple(sorted(gather(cls))))
        setattr(Distribution, name, classmethod(ordered))
    jax.clear_caches()
    return True


def enable_compilation_cache(folder: str | os.PathLike | None = None) -> Path:
    """Turn on JAX's persistent cache for this process, and return where it is kept.

    Call it before any other JAX work. The default folder is `PRIORLY_CACHE_DIR` if that is set, and
    otherwise the user's cache folder. The cache holds executable code, so it must be private.
    """
    root = Path(
        folder or os.environ.get("PRIORLY_CACHE_DIR") or platformdirs.user_cache_dir("priorly")
    )
    processor = f"{platform.machine()} {np.show_config(mode='dicts')['SIMD Extensions']}"
    path = (
        root / f"jaxlib-{jaxlib.__version__}-{hashlib.sha256(processor.encode()).hexdigest()[:12]}"
    )
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot keep compiled code in {root}: {error.strerror}.") from None
    status = path.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise InputError(f"Others can write to {path}, so compiled code cannot be kept there.")
    _complete_entries(path)
    _order_distribution_fields()
    compilation_cache.get_executable_and_time = _read_or_discard  # type: ignore[assignment]
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    return path


def _code_version() -> str:
    """Changes with anything, other than a call's arguments, that could change what is traced."""
    homes = (os.path.dirname(each) for each in (__file__, models.__file__, inference.__file__))
    folders = {folder: names for home in homes for folder, _, names in os.walk(home)}
    files = sorted(
        (k, name) for k, names in folders.items() for name in names if name[-3:] == ".py"
    )
    facts = (
        sys.version,
        [each.__version__ for each in (jax, numpyro, np, scipy)],
        sorted(each for each in os.environ.items() if each[0].startswith(("JAX_", "XLA_"))),
        jax.default_backend(),
        [zlib.crc32(Path(*file).read_bytes()) for file in files],
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class _CallStore:
    """Entries beside JAX's own, and under the same cap."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._version = folder, _code_version()
        self._entries = LRUCache(str(folder), max_size=MAX_BYTES)

    def get(self, key: str) -> bytes | None:
        entry = self._entries.get(f"{self._version}-{key}")
        return None if entry is None else zlib.decompress(entry)

    def put(self, key: str, value: bytes) -> None:
        self._entries.put(f"{self._version}-{key}", zlib.compress(value, 1))

    def discard(self, key: str) -> None:
        _discard(self._folder, f"{self._version}-{key}")


def skip_repeated_tracing(folder: Path) -> None:
    """For a process that runs no code but ours. `folder` is from `enable_compilation_cache`."""
    if _order_distribution_fields():
        StoredFunction.store = _CallStore(folder)
