"""How the levels of a factor differ."""

from typing import TYPE_CHECKING

import numpy as np

from . import canvas
from .canvas import MAX_BARS, MUTED, literal
from .fitted import Fitted

if TYPE_CHECKING:
    from .figure import Plot

MAX_PANELS = 4


def plot_group_effects(fit: Fitted, name: str | None = None, prob: float = 0.95) -> "Plot":
    """`fit.group_effects(name)` in order of size, with a panel for each effect."""
    frame = fit.group_effects(name, prob)
    effects = frame.index.unique(-1)[:MAX_PANELS] if frame.index.nlevels > 1 else []
    panels = {each: frame.xs(each, level=-1) for each in effects} or {"effect": frame}
    ranked = next(iter(panels.values()))["mean"].sort_values(ascending=False).index
    shown = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), MAX_BARS)).round().astype(int)]
    caption = (
        f"Each dot is how far a level differs from the typical group, with its {100 * prob:g}% "
        "interval; levels with few rows are drawn towards zero."
    ) + canvas.selection_note(len(shown), len(ranked), "at evenly spaced ranks")
    height = 0.6 + 0.22 * max(len(shown), 2)
    figure, every = canvas.new_plot(fit, caption, height, len(panels), len(panels))
    for axes, (effect, own) in zip(every, panels.items(), strict=True):
        canvas.label_rows(axes, list(shown) if axes is every[0] else [""] * len(shown))
        axes.axvline(0, color=MUTED, linewidth=1)
        canvas.draw_intervals(axes, own.loc[shown])
        axes.set_xlabel(literal(effect))
    return figure
