"""One model under several samplers: how right each is, and how fast."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from priorly.models import InputError

from . import canvas
from .canvas import FAILED, INK, POSTERIOR
from .page import Facts, Page, Picture, Table, Text, versions, write_page

if TYPE_CHECKING:
    from .figure import Plot

_SHOWN = ["seconds", "ess_bulk", "ess_per_second", "error", "error_limit", "against"]


def plot_samplers(table: pd.DataFrame) -> "Plot":
    """Speed and error side by side, from the table of `priorly.compare_samplers`."""
    caption = (
        "On the left, longer is faster. On the right is the largest error against exact "
        "mathematics: any error short of the black limit can be chance. A red sampler failed a "
        "check."
    )
    figure, (speed, error) = canvas.new_plot(None, caption, 0.6 + 0.35 * len(table), 2, 2)
    rows, colors = range(len(table)), np.where(table["passed"], POSTERIOR, FAILED).tolist()
    for axes, column in ((speed, "ess_per_second"), (error, "error")):
        values = table[column].astype(float)
        axes.barh(rows, values.where(np.isfinite(values)), height=0.6, color=colors)
        canvas.label_rows(axes, table.index)
    error.plot(table["error_limit"].to_numpy(float), rows, "|", color=INK, markersize=18, mew=2)
    speed.set_xlabel("effective samples a second")
    error.set(xlabel="error, in standard errors", yticklabels=[])
    return figure


def _finding(passed: pd.DataFrame) -> str:
    if passed.empty:
        return "No sampler passed its checks, so their speeds mean nothing."
    speeds = passed["ess_per_second"].sort_values(ascending=False)
    finding = (
        f"Of those that passed, the fastest is {speeds.index[0]}, with {speeds.iloc[0]:,.0f} "
        "effective samples a second"
    )
    if len(speeds) > 1:
        finding += f": {speeds.iloc[0] / speeds.iloc[1]:.1f} times the rate of {speeds.index[1]}"
    return finding + "."


def _page(table: pd.DataFrame, title: str) -> Page:
    passed = table["passed"].astype(bool)
    failed = table[~passed]
    shown = table[_SHOWN]
    shown.insert(0, "result", np.where(passed, "passed", "FAILED"))
    units = (
        "Effective sample size (ESS) is that of the slowest parameter. Errors are in Monte Carlo "
        "standard errors. Times come from one run on one machine."
    )
    return Page(
        status="failed" if len(failed) else "passed",
        verdict=(
            f"{len(failed)} of {len(table)} samplers FAILED their checks."
            if len(failed)
            else "Every sampler passed its checks."
        ),
        problems=[f"{name}: {problems}" for name, problems in failed["problems"].items()],
        title=title,
        subtitle=f"Samplers: {', '.join(table.index)}.",
        findings=[_finding(table[passed])],
        sections={
            "Speed and error": [
                Picture.of("Samplers", plot_samplers(table)),
                Table.of(shown.rename_axis("sampler")),
                Text(units),
            ],
            "Model and priors": map(Text, table.attrs.get("heading", "").splitlines()),
            "Versions": [Facts(versions())],
        },
    )


def write_sampler_report(
    table: pd.DataFrame, path: str | PathLike, title: str = "Samplers compared"
) -> Path:
    """Write one HTML file from the table of `priorly.compare_samplers`."""
    if table.empty or not {"passed", "problems", *_SHOWN} <= set(table.columns):
        raise InputError("The sampler report needs the table that compare_samplers returns.")
    return write_page(path, lambda: _page(table, title))
