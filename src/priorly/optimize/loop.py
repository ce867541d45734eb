"""For an objective that Python can call."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from priorly.models import InputError

from .constraints import Constraint
from .history import FAILED, History
from .proposal import Settings, propose, require_count
from .result import Result
from .space_file import SpaceLike, as_space
from .spreadsheet import SpaceExhausted
from .trials import Goal, read_trials

ERROR_COLUMN = "error"
Catch = type[BaseException] | tuple[type[BaseException], ...]


@dataclass
class _Run:
    """Earlier trials, then one entry for each new one, which an interrupt cannot split."""

    earlier: pd.DataFrame
    start: History
    goal: Goal
    entries: list[tuple[np.ndarray, float, BaseException | None]] = field(default_factory=list)

    @property
    def history(self) -> History:
        points, losses = [entry[0] for entry in self.entries], [entry[1] for entry in self.entries]
        return History(
            self.start.space,
            np.vstack([self.start.points, *points]),
            np.r_[self.start.losses, losses],
        )

    @property
    def table(self) -> pd.DataFrame:
        history, first = self.history, len(self.start)
        new = history.space.frame(history.points[first:])
        new[self.goal.column] = self.goal.sign * history.losses[first:]
        if any(error is not None for *_, error in self.entries) and ERROR_COLUMN not in new:
            new[ERROR_COLUMN] = [
                None if error is None else repr(error) for *_, error in self.entries
            ]
        return pd.concat([self.earlier, new], ignore_index=True) if first else new

    def evaluate(self, function: Callable[..., Any], point: np.ndarray, catch: Catch) -> None:
        try:
            outcome = function(**self.start.space.records(point[None])[0])
        except catch as error:
            # A traceback would keep every failed trial's local variables alive.
            self.entries.append((point, FAILED, error.with_traceback(None)))
            return
        loss = self.goal.sign * _as_outcome(outcome)
        self.entries.append((point, loss if np.isfinite(loss) else FAILED, None))


def _as_outcome(returned: Any) -> float:
    try:
        return np.nan if returned is None else float(np.asarray(returned).item())
    except (TypeError, ValueError):
        raise InputError(f"The objective must return one number, not {returned!r}.") from None


def _progress_bar(shown: bool | None) -> Progress:
    console = Console(stderr=True)
    return Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        disable=not (console.is_terminal if shown is None else shown),
        redirect_stdout=False,
        redirect_stderr=False,
    )


def _status(history: History, goal: Goal) -> str:
    best = goal.sign * history.losses.min(where=history.finished, initial=np.inf)
    return f"best observed {best:.6g}, {history.failed.sum()} failed"


def minimize(
    function: Callable[..., Any],
    space: SpaceLike,
    *,
    budget: int = 40,
    trials: Any = None,
    constraints: Iterable[Constraint] = (),
    noisy: bool = False,
    acquisition: str = "ei",
    hyperparameters: str = "sampled",
    seed: int = 0,
    progress: bool | None = None,
    callback: Callable[[pd.DataFrame], object] | None = None,
    catch: Catch = Exception,
    outcome: str = "value",
    maximize: bool = False,
) -> Result:
    """Call `function(**point)` at `budget` points, each chosen in the light of those before.

    Ctrl-C returns the result so far. Any exception that escapes has the finished trials as its
    attribute `trials`. Arguments not described here are as in `suggest`.

    Args:
        trials: Earlier trials to continue from. They do not count against the budget.
        progress: Whether to show a progress bar. By default, only in a terminal.
        callback: Gets the table of trials after each one, for example to save it.
        catch: Exceptions that mark a trial as failed, as returning None, NaN or infinity does.
        outcome: The name of the outcome's column in the trials.
        maximize: Whether higher values are better.
    """
    if not callable(function):
        raise InputError(
            "The first argument is the function to optimise, and the second its space."
        )
    settings = Settings(acquisition, hyperparameters, noisy, seed)
    budget = require_count("budget", budget, 1)
    goal = Goal(outcome, maximize)
    run = _Run(*read_trials(trials, as_space(space, constraints), goal), goal)
    stopped, chain = "budget", None
    try:
        with _progress_bar(progress) as bar:
            task = bar.add_task("", total=budget)
            for _ in range(budget):
                points, chain = propose(run.history, settings, chain=chain)
                if not len(points):
                    stopped = "exhausted"
                    message = f"The space is exhausted after {len(run.history)} trials."
                    warnings.warn(message, SpaceExhausted, stacklevel=2)
                    break
                run.evaluate(function, points[0], catch)
                bar.update(task, advance=1, description=_status(run.history, goal))
                if callback is not None:
                    callback(run.table)
        if run.entries and not run.history.finished.any():
            error = run.entries[-1][2]
            cause = "returned no finite number" if error is None else f"raised {error!r}"
            raise InputError(f"Every trial failed. The last {cause}; catch=() shows where.")
    except KeyboardInterrupt:
        stopped = "interrupted"
    except BaseException as error:
        error.trials = run.table  # type: ignore[attr-defined]
        error.add_note(f"The {len(run.history)} trials so far are in this exception's `trials`.")
        raise
    return Result(run.table, run.history, goal, settings, stopped)


def maximize(function: Callable[..., Any], space: SpaceLike, **options: Any) -> Result:
    """As `minimize`, for a function whose higher values are better."""
    return minimize(function, space, maximize=True, **options)
