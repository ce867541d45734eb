"""How much the posterior moves when the prior is raised to a power near one, by ArviZ."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from priorly.inference import spaced
from priorly.models import InputError

from . import canvas
from .canvas import ACCENT, MAX_BARS, MUTED, POSTERIOR
from .fitted import Fitted

if TYPE_CHECKING:
    from .figure import Plot

# ArviZ's defaults.
POWERS = (0.99, 1.01)
THRESHOLD = 0.05
MAX_DRAWS = 4000


def prior_sensitivity(fit: Fitted) -> pd.Series:
    """Each parameter's sensitivity to the outermost priors, the largest first.

    Above 0.05, the prior has a say in that parameter's posterior.
    """
    from arviz_stats.base import array_stats

    log_prior = spaced({"": fit.log_prior()}, MAX_DRAWS)[""]
    if not np.isfinite(log_prior).all() or log_prior.size < 100:
        raise InputError("Prior sensitivity needs at least 100 draws, with finite densities.")
    if np.ptp(log_prior) == 0:
        raise InputError(
            "There is no prior to vary: each hyperparameter is fixed, flat or only described. "
            "Fit the model with other values to see what they change."
        )
    draws = spaced(fit.parameters(), MAX_DRAWS)
    with np.errstate(all="ignore"):
        lower, upper = [
            special.softmax(array_stats.power_scale_lw(log_prior, alpha=power, axis=(0, 1)))
            for power in POWERS
        ]
        values = {
            name: float(array_stats.power_scale_sense(each, lower, upper, *POWERS))
            for name, each in draws.items()
            if np.ptp(each) > 0
        }
    found = pd.Series(values, name="sensitivity", dtype=float).rename_axis("parameter")
    return found.sort_values(ascending=False)


def plot_prior_sensitivity(fit: Fitted) -> "Plot":
    """`prior_sensitivity`, as bars."""
    sensitivity = prior_sensitivity(fit)
    shown = sensitivity[:MAX_BARS]
    caption = (
        "Each bar is how far a parameter's posterior moves when the prior is made a little "
        "stronger or weaker: past the dashed line, the prior has a say in the answer."
    ) + canvas.selection_note(len(shown), len(sensitivity), "that move most")
    figure, axes = canvas.named_rows(fit, caption, shown.index)
    colors = np.where(shown > THRESHOLD, ACCENT, POSTERIOR).tolist()
    axes.barh(range(len(shown)), shown, height=0.6, color=colors)
    axes.axvline(THRESHOLD, color=MUTED, linestyle="--")
    axes.set_xlabel("sensitivity to the prior")
    return figure
