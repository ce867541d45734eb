"""Large data: Parquet files for the linear model, and approximate GPs. See benchmarks/README.md."""

import tempfile
from pathlib import Path

from .. import jobs, tables

LIMIT = 300
COLUMNS = {
    "seconds": "fit, s",
    "since_start": "process, s",
    "peak_mb": "peak MB",
    "passed": "passed",
}


def _run(options, name, measurement, environment="priorly", **arguments):
    path = jobs.folder("large", options.smoke) / f"{name}.jsonl"
    measurement = f"{__package__}.{measurement}"
    return jobs.run(path, environment, measurement, arguments, options.limit, options.again)


def _on_file(options, rows, columns, fits):
    """The last row of each of `fits`, on a file that exists only while one of them needs it."""
    folder, name = jobs.folder("large", options.smoke), f"{rows}x{columns}"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = str(Path(scratch) / "table.parquet")
        if options.again or not all(jobs.is_saved(folder / f"{name}.{n}.jsonl") for n in fits):
            arguments = {"path": path, "rows": rows, "columns": columns}
            write = f"{__package__}.files:write"
            jobs.run(folder / "writing.jsonl", "sklearn", write, arguments, LIMIT, again=True)
        return {
            who: _run(options, f"{name}.{who}", measurement, who, path=path, **arguments)[-1]
            for who, (measurement, arguments) in fits.items()
        }


def parquet(options):
    rows = 10_000_000 // options.shrink
    fits = {"priorly": ("fits:from_file", {}), "sklearn": ("files:bayesian_ridge", {})}
    found = _on_file(options, rows, 50, fits)
    tables.show(
        f"{rows:,} rows by 50 columns from Parquet: Laplace posterior, or pandas and BayesianRidge",
        [{"contender": who} | tables.picked(row, COLUMNS) for who, row in found.items()],
    )


def series(options):
    shown, fits = [], {"priorly": ("fits:from_file", {"primed_columns": 5})}
    for rows in (10**power // options.shrink for power in (6, 7, 8)):
        row = _on_file(options, rows, 5, fits)["priorly"]
        shown.append({"rows": rows} | tables.picked(row, COLUMNS))
        if "seconds" in row:
            shown[-1]["rows a second"] = rows / row["seconds"]
    tables.show("A Laplace posterior from Parquet with 5 columns", shown)


def compression(options):
    sizes = [1000, 2000] if options.smoke else [1000, 10_000, 100_000, 1_000_000]
    rows = _run(options, "compression", "fits:after_compression", sizes=sizes, columns=50)
    columns = {"rows": "rows", "seconds": "whole fit, s", "sampling": "sampling and checks, s"}
    tables.show(
        "Sampling after compression: Laplace, 50 columns, warm",
        [tables.picked(row, columns | {"passed": "passed"}) for row in rows],
    )


def _show_gps(title, runs):
    columns = {name: name for name in ("rows", "columns", "likelihood", "method")}
    columns |= COLUMNS | {"cpu_seconds": "fit, CPU s"}
    shown = [
        tables.picked(rows[0], columns) | tables.picked(rows[-1], {"held_out": "held-out density"})
        for rows in runs
    ]
    tables.show(title, shown, "The held-out density is the mean log density of new rows.")


def thousand(options):
    size = {"rows": 40 if options.smoke else 1000}
    runs = [_run(options, f"thousand.{d}", "fits:gp", columns=d, **size) for d in (3, 8)]
    _show_gps("An exact GP", runs)


def latent(options):
    size = {"rows": 1600, "columns": 1} if options.smoke else {"rows": 100_000, "columns": 3}
    runs = [
        _run(options, f"latent.{name}", "fits:gp", likelihood=name, **size)
        for name in ("bernoulli", "poisson")
    ]
    _show_gps("Binary and count GPs", runs)


def million(options):
    rows = 20_000 if options.smoke else 1_000_000
    _show_gps("A GP in one dimension", [_run(options, "million", "fits:gp", rows=rows, columns=1)])


def eight(options):
    size = {"rows": 60 if options.smoke else 20_000, "columns": 8}
    subset = 30 if options.smoke else 2000
    runs = [
        _run(options, "eight.all", "fits:gp", **size),
        _run(options, "eight.subset", "fits:gp", exact_subset=subset, **size),
    ]
    _show_gps("A GP in eight dimensions, against an exact one on a subset", runs)


def main():
    each = (compression, parquet, series, thousand, latent, million, eight)
    parts = {part.__name__: part for part in each}
    parser = jobs.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--limit", type=float, default=LIMIT, help="seconds for each process")
    options = parser.parse_args()
    options.shrink = 500 if options.smoke else 1
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
