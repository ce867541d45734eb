"""The first half of a fit's report: what it found, and whether the model suits the data."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from priorly.models import InputError

from . import effect_plots, group_plots, predictive_plots
from .fitted import Fitted
from .intervals import Intervals
from .page import Block, Picture, Text


def _effects(fit: Fitted) -> Iterator[Block]:
    if len(fit.encoding.inputs) + len(fit.encoding.groups) > 1:
        with suppress(InputError):
            yield Intervals.of("Relevance", effect_plots.relevance_rows(fit))


def _prediction(fit: Fitted) -> Iterator[Block]:
    held = [np.mean(np.abs(fit.loo().pit - 0.5) <= prob / 2) for prob in (0.5, 0.8, 0.95)]
    yield Text(
        "With each row left out in turn, the 50%, 80% and 95% intervals hold "
        "{:.0%}, {:.0%} and {:.0%} of the rows.".format(*held)
    )
    yield Text(f"{fit.loo()!r} Among models of the same rows and response, higher is better.")


def _residuals(fit: Fitted) -> Iterator[Block]:
    yield Picture.of("Posterior predictive check", predictive_plots.plot_posterior_predictive(fit))
    yield Picture.of("Calibration", predictive_plots.plot_calibration(fit))
    yield Picture.of("Row by row", predictive_plots.plot_leave_one_out(fit))


def _groups(fit: Fitted) -> Iterator[Block]:
    for name in fit.encoding.groups:
        forests = group_plots.group_rows(fit, name)
        for forest in forests:
            which = f": {forest.unit}" * (len(forests) > 1)
            yield Intervals.of(f"Effects of {name}{which}", forest)


def _curves(fit: Fitted) -> Iterator[Block]:
    yield Picture.of("The fitted function", effect_plots.plot_effects(fit))


def sections(fit: Fitted) -> dict[str, Callable[[Fitted], Iterator[Block]]]:
    every = {
        "Effects": _effects if fit.encoding.inputs else None,
        "How well it predicts": _prediction,
        "Residuals": _residuals,
        "Groups": _groups if fit.encoding.groups else None,
        "Curves": _curves if fit.encoding.inputs else None,
    }
    return {title: section for title, section in every.items() if section}
