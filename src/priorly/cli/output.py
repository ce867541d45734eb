"""What the commands print, and how they end."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

BAD_INPUT = 2
FAILED_CHECKS = 3

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Prob = Annotated[float, typer.Option(help="The probability of each interval.")]


def records(frame: Any) -> list[dict[str, Any]]:
    """A table's rows with every digit, and null where JSON has no such number."""
    import numpy as np

    frame = frame.reset_index() if frame.index.name else frame
    frame = frame.replace([np.inf, -np.inf], np.nan)
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def echo_json(data: Any) -> None:
    typer.echo(json.dumps(data, indent=2, ensure_ascii=False, default=str))


def fit_facts(fit: Any) -> dict[str, Any]:
    """The verdict comes first."""
    verdict = fit.check()
    return {
        "passed": verdict.passed,
        "verdict": repr(verdict),
        "model": fit.title,
        "response": fit.encoding.response,
        "rows": fit.num_rows,
        "sampler": fit.sampler,
        "seed": fit.seed,
        "priors": fit.priors,
        "notes": fit.notes,
        "checks": records(verdict.table),
    }


def point_estimates(view: Any) -> str:
    """`compare_map`'s result, without the heading that has been printed already."""
    table = view.copy()
    table.attrs = {"heading": view.attrs["method"]}
    return f"{table!r}\n{view.attrs['finding']}"


def require_destinations(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse before the work, rather than lose it, and never write over what was read."""
    from priorly import InputError

    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"Writing {path} would replace another of this command's files.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
        taken.append(path.resolve())


def finish(passed: bool) -> None:
    if not passed:
        raise typer.Exit(FAILED_CHECKS)
