"""Rows along which one input varies and the others stay typical."""

import itertools
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from priorly import reports
from priorly.data import Encoding, Input
from priorly.models import InputError, name_hint

from .prediction import Predicts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .fit import Fit


def _values(known: Input, count: int) -> Any:
    if known.kind == "category":
        return known.levels
    if known.kind == "date":
        return pd.date_range(known.low, known.high, periods=count)
    return np.unique(np.linspace(known.low, known.high, count))


def effect_grid(encoding: Encoding, name: str, by: str | None) -> pd.DataFrame:
    inputs = encoding.inputs
    for each in [name] if by is None else [name, by]:
        if each not in inputs and each in encoding.groups:
            raise InputError(f"{each!r} is a grouping factor. Use group_effects({each!r}).")
        if each not in inputs:
            hint = name_hint(each, inputs)
            raise InputError(f"{each!r} is not among the model's inputs. {hint}")
    if by == name:
        raise InputError("by must name another input than the one that varies.")
    axes = {name: _values(inputs[name], 200)} | ({by: _values(inputs[by], 3)} if by else {})
    grid = pd.DataFrame(list(itertools.product(*axes.values())), columns=list(axes))
    typical = {each: known.typical for each, known in inputs.items() if each not in axes}
    typical |= {column: 1.0 for column in encoding.role_columns.values() if column not in inputs}
    return pd.concat([grid, pd.DataFrame(typical, index=grid.index)], axis=1)


class Effects(Predicts):
    """What the inputs of a fit do to its response."""

    def effect(
        self, name: str, by: str | None = None, prob: float = 0.95, *, groups: str = "typical"
    ) -> pd.DataFrame:
        """The mean response along one input, with the others at typical values.

        The index holds the input's values, and those of `by` if it is given. `groups` is "typical"
        or "average", as in `predict`.
        """
        grid = effect_grid(self.encoding, name, by)
        return self.predict(grid, prob, "mean", groups=groups).set_axis(
            grid.set_index([name, by] if by else name).index
        )

    def plot_effect(self, name: str, by: str | None = None, prob: float = 0.95) -> "Figure":
        """A figure of `effect`."""
        return reports.plot_effect(cast("Fit", self), name, by=by, prob=prob)
