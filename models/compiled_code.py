"""Frees compiled code before it fills the process.

Linux limits a process's memory mappings, by default to 65,530. The code for one model takes about a
thousand, JAX keeps it all, and at the limit the compiler ends the process without an exception.
"""

import gc
import threading
from contextlib import suppress
from pathlib import Path

import jax

_LIMIT = Path("/proc/sys/vm/max_map_count")
_MAPPINGS = Path("/proc/self/maps")


def count_mappings() -> int:
    return _MAPPINGS.read_bytes().count(b"\n")


class CodeBudget:
    """Compiled code may take half of the mappings that the rest of the process leaves."""

    def __init__(self) -> None:
        self.has_grown = False
        self._lock = threading.Lock()
        self._others = 0

    def enforce(self) -> None:
        # Other systems have neither these files nor such a limit.
        with self._lock, suppress(OSError):
            self.has_grown = False
            if 2 * count_mappings() > int(_LIMIT.read_text()) + self._others:
                jax.clear_caches()
                gc.collect()
                self._others = count_mappings()


CODE_BUDGET = CodeBudget()
