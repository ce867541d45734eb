"""`priorly suggest`: the next experiments, from a spreadsheet of those so far."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def suggest(
    trials: Annotated[
        Path,
        typer.Argument(
            help="The trials so far: CSV, TSV, xlsx or Parquet. An empty outcome is pending, and "
            "'failed' is a failure. The file is only read, and need not exist at first."
        ),
    ],
    space: Annotated[Path, typer.Option(help="A TOML file of parameters and constraints.")],
    minimize: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The outcome, if lower is better.")
    ] = None,
    maximize: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The outcome, if higher is better.")
    ] = None,
    count: Annotated[int, typer.Option("-n", "--count", min=1, help="How many to suggest.")] = 1,
    noisy: Annotated[
        bool, typer.Option("--noisy", help="Outcomes are noisy, so points may be repeated.")
    ] = False,
    acquisition: Annotated[
        str, typer.Option(help="Expected improvement (ei), its probability (pi) or the bound (cb).")
    ] = "ei",
    hyperparameters: Annotated[
        str, typer.Option(help="sampled, or for comparison map or ml.")
    ] = "sampled",
    seed: Annotated[int, typer.Option(help="The same seed and trials give the same points.")] = 0,
    csv: Annotated[
        bool, typer.Option("--csv", help="Print the points as CSV, and the rest to standard error.")
    ] = False,
) -> None:
    """Suggest the next experiments, and show the best so far."""
    import pandas as pd

    from priorly.data import write_csv
    from priorly.optimize import recommend
    from priorly.optimize.proposal import propose

    result = recommend(
        space,
        trials if trials.exists() else None,
        minimize=minimize,
        maximize=maximize,
        noisy=noisy,
        acquisition=acquisition,
        hyperparameters=hyperparameters,
        seed=seed,
    )
    history, goal = result.history, result.goal
    points, _ = propose(history, result.settings, count)
    lines = [] if trials.exists() else [f"{trials} does not exist yet, so this is a new study."]
    lines.append(repr(result))
    if len(points) < count:
        lines.append(
            f"The space is exhausted: {len(points)} of the {count} points asked for are left. "
            "To repeat points, add --noisy."
        )
    if len(points) and not csv:
        rows = pd.DataFrame(map(history.space.describe, history.space.records(points)))
        direction = "maximize" if goal.maximize else "minimize"
        lines += [f"\nTry next, to {direction} {goal.column}:", rows.to_string(index=False)]
    typer.echo("\n".join(lines), err=csv)
    if csv:
        write_csv(history.space.frame(points).assign(**{goal.column: None}), sys.stdout)
