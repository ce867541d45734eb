"""A parameter's draws beside its point estimates, and beside its closed form."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from priorly.models import InputError

from . import canvas
from .canvas import ACCENT, INK, MAX_PANELS, PALE
from .fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .figure import Plot

# The median and the ends of the 95% interval are among them, so that one solve serves the table.
EXACT_PROBS = tuple(special.ndtr(special.ndtri(0.975) * np.arange(-9, 10) / 6).round(6).tolist())


def _draw_histogram(axes: "Axes", draws: np.ndarray, label: str, may_be_log: bool = True) -> bool:
    """Returns whether the axis is logarithmic, in which case the density is of the logarithm."""
    canvas.hide_y_axis(axes)
    draws = draws[np.isfinite(draws)]
    if len(draws) == 0 or np.ptp(draws) <= 1e-12 * np.abs(draws).max():
        axes.vlines(draws[:1], 0, 1, color=PALE, linewidth=6, label=label)
        return False
    is_log = may_be_log and canvas.spans_decades(draws)
    values = np.log(draws) if is_log else draws
    counts, edges = np.histogram(values, 40, tuple(np.quantile(values, [0.001, 0.999])))
    density = counts / len(values) / np.diff(edges)
    axes.stairs(density, np.exp(edges) if is_log else edges, fill=True, color=PALE, label=label)
    if is_log:
        canvas.use_log_scale(axes, "x")
    return is_log


def _draw_estimate(axes: "Axes", value: float, draws: np.ndarray, **style: Any) -> None:
    """A line at `value`, or an arrow if showing it would squeeze the histogram out of sight."""
    if np.isnan(value):
        return
    low, high = np.nanquantile(draws, [0.001, 0.999])
    reach = 1.5 * (high - low)
    bounds = (low / 30, high * 30) if axes.get_xscale() == "log" else (low - reach, high + reach)
    if bounds[0] <= value <= bounds[1] or reach == 0:
        axes.axvline(value, **style)
    else:
        text, x, side = (
            (f"← {value:.3g}", 0, "left") if value < low else (f"{value:.3g} →", 1, "right")
        )
        height = 0.85 if style["color"] == INK else 0.65
        axes.text(x, height, text, ha=side, color=style["color"], transform=axes.transAxes)
        axes.plot([], [], **style)


def plot_point_estimates(
    fit: Fitted, names: Iterable[str] | None = None, most: int = MAX_PANELS
) -> "Plot":
    """The MAP and maximum likelihood on the posterior of `names`, or of those that differ most."""
    draws, frame = fit.parameters(), fit.compare_map()
    frame = frame[frame.index.isin(list(draws))].dropna(subset=["mle", "map"], how="all")
    if frame.empty:
        raise InputError("This model has no point estimate to plot.")
    gaps = (
        frame["gap"] if frame["map"].notna().any() else (frame["mean"] - frame["mle"]) / frame["sd"]
    )
    order = pd.DataFrame({"zeroed": frame.get("zeroed", False), "gap": gaps.abs()})
    # Half of the panels at most go to the lasso's zeros, which matter even where the gap is small.
    order = order.sort_values("gap", ascending=False)
    order["zeroed"] &= order["zeroed"].cumsum() <= most // 2
    chosen = canvas.choose(names, order.sort_values(["zeroed", "gap"], ascending=False).index, most)
    caption = (
        "The shaded shape is the posterior, the orange line the MAP and the dashed one maximum "
        "likelihood: the shape's width is what a point leaves out, and a line far from its middle "
        "is a different answer."
    )
    if names is None:
        caption += canvas.selection_note(len(chosen), len(frame), "where they differ most")
    figure, panels = canvas.parameter_panels(fit, caption, chosen)
    for name, axes in panels.items():
        _draw_histogram(axes, draws[name], "posterior")
        mle, mode = frame.loc[name, ["mle", "map"]]
        _draw_estimate(axes, mode, draws[name], color=ACCENT, linewidth=2, label="MAP")
        _draw_estimate(axes, mle, draws[name], color=INK, ls="--", lw=1, label="maximum likelihood")
    canvas.add_legend(figure)
    return figure


def exact_comparison(fit: Fitted) -> pd.DataFrame:
    """Quantiles of the draws beside the exact ones, the parameter with the worst match first."""
    exact, draws = fit.exact_quantiles(EXACT_PROBS), fit.parameters()
    if exact is None:
        raise InputError("This posterior has no closed form to compare the draws with.")
    values = np.reshape(list(draws.values()), (len(draws), -1))
    frame = pd.DataFrame(index=pd.Index(list(draws), name="parameter"))
    for prob in (0.025, 0.5, 0.975):
        frame[f"exact {100 * prob:g}%"] = exact[prob]
        frame[f"draws {100 * prob:g}%"] = np.quantile(values, prob, axis=1)
    errors = np.abs(frame.to_numpy()[:, ::2] - frame.to_numpy()[:, 1::2]).max(axis=1)
    width = exact[0.975] - exact[0.025]
    return frame.loc[(errors / width.where(width > 0)).sort_values(ascending=False).index]


def plot_closed_form(
    fit: Fitted, names: Iterable[str] | None = None, most: int = MAX_PANELS
) -> "Plot":
    """The exact density over the draws of `names`, or of those that match it least."""
    ranked, draws = exact_comparison(fit).index, fit.parameters()
    exact, chosen = (
        pd.DataFrame(fit.exact_quantiles(EXACT_PROBS)),
        canvas.choose(names, ranked, most),
    )
    caption = (
        "The shaded shape is the draws and the line is the exact posterior, worked out without "
        "sampling: they should agree, apart from the roughness of a histogram."
    )
    if names is None:
        caption += canvas.selection_note(len(chosen), len(ranked), "that agree least")
    figure, panels = canvas.parameter_panels(fit, caption, chosen)
    for name, axes in panels.items():
        quantiles = exact.loc[name].to_numpy()
        is_log = _draw_histogram(axes, draws[name], "draws", may_be_log=quantiles.min() > 0)
        if (np.diff(quantiles) > 0).all():
            # Quantiles are nearly linear in the normal score, so differences in it are accurate.
            scores = special.ndtri(EXACT_PROBS)
            slope = np.gradient(np.log(quantiles) if is_log else quantiles, scores)
            density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) / slope
            axes.plot(quantiles, density, color=INK, linewidth=1.2, label="exact")
    canvas.add_legend(figure)
    return figure
