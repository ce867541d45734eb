"""A result, and predictions, in words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .history import History

if TYPE_CHECKING:
    from .result import Result

STOPS = {
    "exhausted": "The space is exhausted: every point has been tried.",
    "interrupted": "The run was interrupted. To continue it, pass these trials back.",
}


def describe_result(result: "Result") -> str:
    history, goal = result.history, result.goal
    finished = int(history.finished.sum())
    lines = [f"Trials: {finished} finished, {result.pending} pending, {result.failed} failed."]
    lines += [STOPS[result.stopped]] if result.stopped in STOPS else []
    lines += result.notes
    if finished:
        unmeasured = [name for name in goal.outcomes if np.isnan(history.outcome(name)).all()]
        lines += [f"No trial has a value for {name!r}." for name in unmeasured]
    if result.has_best and len(goal.objectives) > 1:
        rows = result.front_rows
        points = pd.DataFrame(history.space.describe(result.point(row)) for row in rows)
        table = points.join(_in_words(result.front.reset_index(drop=True), history))
        lines.append(f"The front ({goal}), with estimates and 95% intervals:")
        lines.append(table.to_string(index=False, max_rows=20))
    elif result.has_best:
        lines += _trial(result, result.best_row, f"Best so far ({goal})")
        lines += _better_outside(result)
    elif goal.limits and (usable := history.finished & history.eligible).any():
        lines.append(f"No trial is known to meet the limits ({', '.join(map(str, goal.limits))}).")
        if (chances := np.where(usable, np.nan_to_num(result.chances), 0)).any():
            lines += _trial(result, int(chances.argmax()), "The likeliest to")
    return "\n".join(lines)


def _trial(result: "Result", row: int, title: str) -> list[str]:
    point, names = result.point(row), result.goal.outcomes
    described = result.history.space.describe(point)
    lines = [f"{title}: {', '.join(f'{name} = {described[name]}' for name in point)}"]
    for name in names:
        value, (mean, lower, upper) = (
            result.trials[name][row],
            result.estimates(outcome=name).iloc[row],
        )
        observed = "not measured" if np.isnan(value) else f"observed {value:.6g}"
        text = f"estimated {mean:.6g} (95% interval {lower:.6g} to {upper:.6g}), {observed}"
        if np.isnan(lower):
            text = f"{observed}; too few distinct outcomes for an interval"
        lines.append(f"  {name}: {text}" if len(names) > 1 else f"  {text}")
    if result.goal.limits and not np.isnan(chance := result.chances[row]):
        lines.append(f"  chance of meeting the limits: {chance:.0%}")
    return lines


def _better_outside(result: "Result") -> list[str]:
    history, losses = result.history, result.losses[:, 0]
    outside = history.finished & ~history.eligible & result.within_limits
    better = np.flatnonzero(outside & (losses < losses[result.best_row]))
    if not len(better):
        return []
    return _trial(result, int(better[losses[better].argmin()]), "Better, but outside the space")


def with_predictions(rows: pd.DataFrame, predicted: pd.DataFrame, history: History) -> pd.DataFrame:
    if not history.modelled:
        return rows
    titles = {name: f"predicted {name} (95%)" for name in history.goal.outcomes}
    return pd.concat([rows, _in_words(predicted, history).rename(columns=titles)], axis=1)


def _in_words(predicted: pd.DataFrame, history: History) -> pd.DataFrame:
    """A column for each outcome, such as "81.2 (78.0 to 84.5)", and one for each chance."""
    columns = {
        name: [
            _estimate(*row)
            for row in predicted[
                [f"{name}_{part}" for part in ("mean", "lower", "upper")]
            ].to_numpy()
        ]
        for name in history.goal.outcomes
    }
    for name in ("chance_within_limits", "chance_of_success"):
        if name in predicted:
            chances = ["" if np.isnan(each) else f"{each:.0%}" for each in predicted[name]]
            columns[name.replace("_", " ")] = chances
    return pd.DataFrame(columns, index=predicted.index)


def _estimate(mean: float, lower: float, upper: float) -> str:
    """With the digits that the interval's width warrants, and at least three."""
    if not upper > lower:
        return "" if np.isnan(mean) else f"{mean:.6g}"
    digits = int(np.clip(np.log10(max(abs(lower), abs(upper)) / (upper - lower)) + 2.5, 3, 6))
    mean, lower, upper = (float(f"{each:.{digits}g}") for each in (mean, lower, upper))
    return f"{mean:g} ({lower:g} to {upper:g})"
