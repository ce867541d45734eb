"""Writing a file so that a reader never sees half of it."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path

from priorly.models import InputError


def require_destination(path: str | os.PathLike) -> Path:
    """`path`, if it names a file in a folder that exists."""
    target = Path(path).expanduser()
    if os.path.isdir(target):
        raise InputError(f"Cannot write {target}: it is a folder. Give a file's name.")
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}. Create it.")
    return target


def write_atomically(path: str | os.PathLike, write: Callable[[Path], object]) -> Path:
    """Have `write` fill a temporary file beside `path`, and then put that in its place."""
    target = require_destination(path)
    # Through a link, as an ordinary write would go.
    real = Path(os.path.realpath(target))
    # Not mkstemp, whose files only their owner can read.
    temporary = real.with_name(f".priorly-{secrets.token_hex(8)}.tmp")
    try:
        if real.exists() and not (real.is_file() and os.access(real, os.W_OK)):
            raise InputError(f"Cannot write {target}: it is read-only or not an ordinary file.")
        temporary.touch(exist_ok=False)
        try:
            write(temporary)
            if real.exists():
                temporary.chmod(real.stat().st_mode)
            temporary.replace(real)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    return target
