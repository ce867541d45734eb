"""Everything else that a user calls, on a small input and on ten and a hundred times that."""

from .. import jobs, tables

LIMIT = 240
SMALL = {
    "linear": 2000,
    "grouped": 500,
    "curves": 200,
    "gp": 25,
    "optimisation": 20,
    "commands": 1000,
}


def _run(options, name, function, **arguments):
    path = jobs.folder("calls", options.smoke) / f"{name}.jsonl"
    measurement = f"{__package__}.measure:{function}"
    return jobs.run(path, "priorly", measurement, arguments, LIMIT, options.again)


def _calls(options, part):
    shown, small = {}, SMALL[part]
    for rows in [small] if options.smoke else [small, 10 * small, 100 * small]:
        size = f"× {rows // small}"
        for row in _run(options, f"{part}-{rows}", part, rows=rows):
            call = row.get("call", "the rest")
            line = shown.setdefault(call, {"part": part, "small rows": small, "call": call})
            line[f"{size}: first"] = row.get("first", row.get("problem"))
            line[f"{size}: again"] = row.get("again")
    return shown.values()


def main():
    parser = jobs.parser(__doc__)
    parts = [*SMALL, "density"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    tables.show(
        "Seconds for each call",
        [row for part in options.parts if part in SMALL for row in _calls(options, part)],
        "A first call includes imports and compilation. A slow one is not repeated.",
    )
    if "density" in options.parts:
        rows = _run(
            options, "density", "density", sizes=[200, 500, 2000][: 1 if options.smoke else 3]
        )
        columns = {"rows": "rows", "density": "density, ms", "cholesky": "dpotrf, ms"}
        tables.show(
            "One exact GP density (Matérn 5/2, 8 columns) against a bare LAPACK Cholesky",
            [tables.picked(row, columns | {"ratio": "ratio"}) for row in rows],
        )


if __name__ == "__main__":
    main()
