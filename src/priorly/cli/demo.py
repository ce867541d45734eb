"""`priorly demo`: the whole job, on data that scikit-learn ships."""

import os
from pathlib import Path
from typing import Annotated

import typer

import priorly

from .output import finish, point_estimates, require_destinations


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = Path("priorly-demo"),
) -> None:
    """Fit the diabetes data with two priors and two samplers, and write a report."""
    from sklearn.datasets import load_diabetes

    out = Path(os.path.expanduser(out))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise priorly.InputError(f"Cannot make the folder {out}: {error.strerror}.") from None
    require_destinations([out / "report.html"], [])
    table = load_diabetes(as_frame=True, scaled=False).frame.rename(
        columns={"target": "progression"}
    )
    typer.echo("Diabetes progression in 442 patients (Efron, Hastie, Johnstone and Tibshirani).")
    passed = True
    for prior in ("gaussian", "laplace"):
        typer.echo("")
        for sampler in ("elliptical", "nuts"):
            fit = priorly.fit(priorly.Linear(prior), table, "progression ~ .", sampler=sampler)
            typer.echo(f"{fit.title}, {sampler} sampler: {fit.check()!r}")
            passed &= fit.check().passed
        points = fit.compare_map()
        priors = "; ".join(f"{name}: {each}" for name, each in fit.priors.items())
        typer.echo(f"Priors. {priors}\n{point_estimates(points)}")
    typer.echo(f"\nOpen the report: {fit.report(out / 'report.html')}")
    finish(passed)
