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
_PAGE_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "priorly", "axes.formatter.limits": (-4, 6)}
# In inches: a panel that fills a phone's width, or half a page's, with text of a readable size.
_PANEL_SIZE = (4.0, 2.5)
_STYLE_LOCK = threading.RLock()


@functools.cache
def _installed_fallbacks() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _FALLBACK_FONTS if name in installed]


class Plot(Figure):
    """A matplotlib figure whose `caption` says how to read it.

    If it `comes_apart`, each panel can be read alone, without the figure's legend or names for
    its rows.
    """

    caption = ""
    comes_apart = False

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

    def as_panels(self) -> Iterator[tuple[str, bytes]]:
        """Each panel's full title and its own SVG. The figure is of no use afterwards.

        The margins are fixed, since measuring the text would take longer than drawing it.
        """
        self.set_layout_engine(None)
        self.legends.clear()
        self.texts.clear()
        panels = self.axes
        for axes in panels:
            has_scale, has_label = axes.spines["left"].get_visible(), axes.get_xlabel()
            left, bottom = 0.19 if has_scale else 0.05, 0.19 if has_label else 0.12
            self.set_size_inches(_PANEL_SIZE[0], _PANEL_SIZE[1] * (1 if has_label else 0.7))
            axes.set(title="", position=(left, bottom, 0.95 - left, 0.92 - bottom))
            axes.xaxis.set_label_coords((left + 0.95) / 2, 0.08, self.transFigure)
            axes.yaxis.set_label_coords(0.04, (bottom + 0.92) / 2, self.transFigure)
            if legend := axes.get_legend():
                legend.set(loc="best")
                legend.get_title().set_visible(False)
            for each in panels:
                each.set_visible(each is axes)
            yield str(axes.get_label()), self.as_svg()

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
