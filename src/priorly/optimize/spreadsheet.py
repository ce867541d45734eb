"""For trials that are run by hand and kept in a table. Nothing here keeps state or writes files."""

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from .constraints import Constraint
from .proposal import Chain, Settings, propose, require_count
from .result import Result
from .space_file import SpaceLike, as_space
from .trials import Goal, read_trials


class SpaceExhausted(UserWarning):
    """Every point has been tried or is pending."""


def suggest(
    space: SpaceLike,
    trials: Any = None,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    n: int = 1,
    constraints: Iterable[Constraint] = (),
    noisy: bool = False,
    acquisition: str = "ei",
    hyperparameters: str = "sampled",
    seed: int = 0,
    chain: Chain | None = None,
) -> pd.DataFrame:
    """The next `n` points to try, a row each. If fewer are left, it warns `SpaceExhausted`.

    Args:
        space: A mapping from name to `Real`, `Integer` or `Choice`, or the path of a TOML file.
        trials: A frame or a file, with a column for each parameter and one for the outcome. An
            empty outcome is pending, and "failed" or an infinity is a failure.
        minimize: The outcome's column, if lower is better. Otherwise give it as `maximize`.
        constraints: Linear limits that every suggestion satisfies.
        noisy: Whether a repeat can give another outcome. Points may then be repeated.
        acquisition: Expected improvement "ei", its probability "pi", or the confidence bound "cb".
        hyperparameters: "sampled", or for comparison the estimate "map" or "ml".
        chain: `attrs["chain"]` of the previous suggestion, which saves the sampler's warm-up.
    """
    settings = Settings(acquisition, hyperparameters, noisy, seed)
    n = require_count("n", n, 1)
    _, history = read_trials(trials, as_space(space, constraints), Goal.stated(minimize, maximize))
    points, chain = propose(history, settings, n, chain)
    if len(points) < n:
        message = f"The space is exhausted: {len(points)} of the {n} points asked for are left."
        warnings.warn(f"{message} To repeat points, pass noisy=True.", SpaceExhausted, stacklevel=2)
    frame = history.space.frame(points)
    frame.attrs["chain"] = chain
    return frame


def recommend(
    space: SpaceLike,
    trials: Any,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    constraints: Iterable[Constraint] = (),
    noisy: bool = False,
    acquisition: str = "ei",
    hyperparameters: str = "sampled",
    seed: int = 0,
) -> Result:
    """The best trial by posterior mean, with an interval and plots. Arguments as in `suggest`."""
    settings = Settings(acquisition, hyperparameters, noisy, seed)
    goal = Goal.stated(minimize, maximize)
    return Result(*read_trials(trials, as_space(space, constraints), goal), goal, settings)
