"""Tables that say where they came from."""

import html

import numpy as np
import pandas as pd

from priorly.models import interval_ends


def _short(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"


class View(pd.DataFrame):
    """A DataFrame that prints `attrs["heading"]` first, so that a failed check is never unseen."""

    @classmethod
    def of(cls, frame: pd.DataFrame, *lines: str) -> "View":
        view = cls(frame)
        view.attrs = frame.attrs | {"heading": "\n".join(filter(None, lines))}
        return view

    @property
    def _constructor(self) -> type["View"]:
        return View

    def __repr__(self) -> str:
        table = self.to_string(max_rows=60, min_rows=20, float_format=_short, na_rep="")
        return "\n".join(filter(None, [self.attrs.get("heading"), table]))

    def _repr_html_(self) -> str:
        heading = html.escape(self.attrs.get("heading", ""))
        return f"<pre>{heading}</pre>{super()._repr_html_()}"


def described(values: np.ndarray, prob: float, index: pd.Index) -> pd.DataFrame:
    """From rows by draws."""
    low, high = interval_ends(prob)
    lower, median, upper = np.quantile(values, [low, 0.5, high], axis=1)
    columns = {"mean": values.mean(axis=1), "sd": values.std(axis=1, ddof=1), "median": median}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index=index)
