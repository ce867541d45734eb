"""Pictures of a result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .acquisition import ACQUISITIONS
from .parameters import Choice

if TYPE_CHECKING:
    from .result import Result

MODEL, ACCENT, TRIALS = "#1f6fb2", "#d1600a", "#555555"


def _literal(text: object) -> str:
    return str(text).replace("$", r"\$")


def progress(result: "Result") -> Figure:
    history, sign = result.history, result.goal.sign
    numbers = np.arange(1, len(history) + 1)
    outcomes = np.where(history.finished, sign * history.losses, np.nan)
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(numbers, outcomes, "o", color=TRIALS, markersize=4, label="trial")
    so_far = sign * np.fmin.accumulate(np.where(history.eligible, sign * outcomes, np.nan))
    axes.step(numbers, so_far, where="post", color=MODEL, label="best observed")
    if result.failed:
        top = np.full(result.failed, 0.97)
        place = axes.get_xaxis_transform()
        axes.plot(
            numbers[history.failed], top, "x", color="#b2182b", transform=place, label="failed"
        )
    if result.has_best:
        number = numbers[result.best_row]
        axes.vlines(number, *result.interval(), color=ACCENT)
        axes.plot(number, result.value, "*", color=ACCENT, markersize=12, label="recommended")
    # A few huge losses would flatten all the others.
    values = outcomes[history.finished]
    if len(values) and not result.goal.maximize and 0 < 1000 * values.min() < values.max():
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="trial", ylabel=_literal(result.goal.column))
    axes.legend()
    return figure


def surrogate(result: "Result", names: Sequence[str]) -> Figure:
    names = names or list(result.relevance().nlargest(4, "mean").index)
    figure = Figure(figsize=(max(7, 3.2 * len(names)), 5), layout="constrained")
    grid = figure.subplots(
        2, len(names), sharex="col", sharey="row", squeeze=False, height_ratios=[2, 1]
    )
    for name, (above, below) in zip(names, grid.T, strict=True):
        _draw_section(result, name, above, below)
    grid[0, 0].set_ylabel(_literal(result.goal.column))
    grid[1, 0].set_ylabel(ACQUISITIONS[result.settings.acquisition].replace(" ", "\n", 1))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _draw_section(result: "Result", name: str, above: Axes, below: Axes) -> None:
    section = result.section(name)
    history = result.history
    parameter = history.space.parameters[name]
    units = history.points[:, list(history.space.parameters).index(name)]
    if isinstance(parameter, Choice):
        x, tried = np.arange(len(section)), parameter.index(units)
        above.vlines(x, section["lower"], section["upper"], color=MODEL, label="95% interval")
        above.plot(x, section["mean"], "s", color=MODEL, label="posterior mean")
        below.bar(x, section["acquisition"], color=ACCENT, width=0.5)
        below.set_xticks(x, [_literal(option) for option in section.index])
    else:
        x, tried = section.index.to_numpy(), result.trials[name].to_numpy()
        ends = section["lower"], section["upper"]
        above.fill_between(x, *ends, color=MODEL, alpha=0.2, linewidth=0, label="95% interval")
        above.plot(x, section["mean"], color=MODEL, label="posterior mean")
        below.fill_between(x, section["acquisition"], color=ACCENT, alpha=0.7)
        below.set_xscale("log" if parameter.log else "linear")
    outcomes = result.goal.sign * history.losses[history.finished]
    # With other parameters, most trials lie off the section.
    alpha = 1.0 if len(history.space) == 1 else 0.35
    above.plot(tried[history.finished], outcomes, ".", color=TRIALS, alpha=alpha, label="trial")
    above.plot(tried[result.best_row], result.value, "*", color=ACCENT, ms=12, label="recommended")
    below.set_xlabel(_literal(name))


def relevance(result: "Result") -> Figure:
    table = result.relevance().sort_values("mean")
    rows = np.arange(len(table))
    figure = Figure(figsize=(7, 1.2 + 0.35 * len(table)), layout="constrained")
    axes = figure.subplots()
    axes.hlines(rows, table["lower"], table["upper"], color=MODEL)
    axes.plot(table["mean"], rows, "o", color=MODEL)
    axes.set_yticks(rows, [_literal(name) for name in table.index])
    axes.set(xlabel="range / lengthscale, with 95% interval", ylim=(-0.6, len(table) - 0.4))
    axes.set_xlim(left=0)
    return figure
