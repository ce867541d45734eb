"""A progress bar that appears only once work has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

Progress = Callable[[str, float], None]
_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(wanted: bool | Progress | None) -> Iterator[Progress]:
    """None shows a bar on a terminal or in a notebook. A function gets each stage and fraction."""
    if callable(wanted):
        yield wanted
        return
    if wanted is None:
        has_widgets = "ipykernel" in sys.modules and find_spec("ipywidgets") is not None
        wanted = has_widgets or (sys.stderr is not None and sys.stderr.isatty())
    started, lock = time.monotonic(), threading.Lock()
    bars: list[Any] = []

    def show(stage: str, fraction: float) -> None:
        if not wanted or time.monotonic() - started < _PATIENCE_SECONDS:
            return
        with lock:
            if not bars:
                from rich import console, progress

                bar = progress.Progress(console=console.Console(stderr=True), transient=True)
                bars.extend([stack.enter_context(bar), bar.add_task(stage, total=1.0)])
            bars[0].update(bars[1], description=stage, completed=min(fraction, 0.999))

    with ExitStack() as stack:
        yield show
