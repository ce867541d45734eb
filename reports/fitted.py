"""What reports need from a fit. `priorly.Fit` provides it, and cannot be imported from here."""

import functools
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from priorly.inference import Loo, Sampled, Verdict


class Fitted(Protocol):
    encoding: Any
    rows: Any
    num_rows: int
    sampled: Sampled
    seed: int

    @property
    def title(self) -> str: ...
    @property
    def priors(self) -> dict[str, str]: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def sampler(self) -> str: ...
    @property
    def shape(self) -> tuple[int, int]: ...

    def check(self) -> Verdict: ...
    def parameters(self) -> dict[str, np.ndarray]: ...
    def summary(self, prob: float = ...) -> pd.DataFrame: ...
    def compare_map(self, prob: float = ...) -> pd.DataFrame: ...
    def relevance(self, prob: float = ...) -> pd.DataFrame: ...
    def effect(self, name: str, by: str | None = ..., prob: float = ...) -> pd.DataFrame: ...
    def exact_quantiles(self, probs: Any) -> pd.DataFrame | None: ...
    def replicates(self) -> tuple[np.ndarray, np.ndarray]: ...
    def loo(self) -> Loo: ...
    def log_prior(self) -> np.ndarray: ...


class _Remembering:
    def __init__(self, fit: Fitted) -> None:
        self._fit = fit

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._fit, name)
        setattr(self, name, functools.cache(value) if callable(value) else value)
        return vars(self)[name]


def remembering(fit: Fitted) -> Fitted:
    """The same fit, computing each result once: a table and its plot ask for the same one."""
    return cast(Fitted, _Remembering(fit))
