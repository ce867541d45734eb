"""A figure that pyplot does not know about. Importing this file loads matplotlib."""

import functools
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, style
from matplotlib.figure import Figure
from matplotlib.text import Text

# Fonts that systems ship for the scripts that matplotlib's own font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)
# Text stays text, so that the browser's fonts draw any script; and equal fits give equal files.
_PAGE_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "priorly"}
_STYLE_LOCK = threading.RLock()


@functools.cache
def _installed_fallbacks() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _FALLBACK_FONTS if name in installed]


class Plot(Figure):
    """A matplotlib figure whose `caption` says how to read it."""

    caption = ""

    def draw(self, renderer: Any) -> None:
        fallbacks = _installed_fallbacks()
        for text in self._texts() if fallbacks else ():
            if not text.get_text().isascii():
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))
        super().draw(renderer)

    def _texts(self) -> Iterator[Text]:
        """Those that can hold a user's name. `findobj` would build every unused tick as well."""
        yield from self.texts
        for axes in self.axes:
            yield from (axes.title, axes.xaxis.label, axes.yaxis.label)
            yield from (tick.label1 for tick in axes.yaxis.majorTicks)
            if legend := axes.get_legend():
                yield from (legend.get_title(), *legend.get_texts())

    def _repr_png_(self) -> bytes:
        return self._saved(format="png")

    def as_svg(self) -> bytes:
        return self._saved(format="svg", metadata={"Date": None})

    def _saved(self, **options: Any) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, **options)
        return buffer.getvalue()


@contextmanager
def page_style() -> Iterator[None]:
    """Matplotlib's defaults while a page is drawn, whatever the user's style is."""
    with _STYLE_LOCK, style.context(["default", _PAGE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield
