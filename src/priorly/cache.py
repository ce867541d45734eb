"""Keeping compiled code between processes."""

import hashlib
import os
import platform
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import platformdirs
from jax._src import compilation_cache

from priorly.models import InputError

MAX_BYTES = 500_000_000
_read_entry = compilation_cache.get_executable_and_time


def _read_or_discard(key: str, *arguments: Any, **options: Any) -> tuple:
    """JAX never overwrites an entry, so a damaged one would cost a warning on every later run."""
    try:
        return _read_entry(key, *arguments, **options)
    except Exception:  # Each decompressor has its own error, and so has XLA.
        folder = jax.config.values["jax_compilation_cache_dir"]
        Path(folder, f"{key}-cache").unlink(missing_ok=True)
        return None, None


def _complete_entries(path: Path) -> None:
    """A run killed while writing leaves an entry with no time of use, which blocks all writing."""
    names = set(os.listdir(path))
    for key in (name.removesuffix("-cache") for name in names if name.endswith("-cache")):
        if f"{key}-atime" not in names:
            (path / f"{key}-atime").touch()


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
    compilation_cache.get_executable_and_time = _read_or_discard  # type: ignore[assignment]
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    return path
