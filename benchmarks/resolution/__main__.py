"""The default GP just above the exact limit, against the exact GP, on simulated functions."""

import json

import priorly

from .. import jobs, tables
from . import measure
from .functions import FUNCTIONS, ROWS


def _saved(options, measurement, name):
    path = jobs.folder("resolution", options.smoke) / f"{measurement.__name__}-{name}.jsonl"
    if options.again or not jobs.is_saved(path):
        path.write_text(json.dumps(measurement(name)) + "\n")
    return jobs.read(path)[0]


def _row(options, name):
    ours, exact = (_saved(options, each, name) for each in (measure.default_fit, measure.exact))
    return {
        "function": name,
        "fitted with": ours["form"],
        "passed": ours["passed"],
        "coverage": ours["coverage"],
        "exact GP's": exact["coverage"],
        "log density": ours["density"],
        "less the exact GP's": round(ours["density"] - exact["density"], 4),
        "CPU s": ours["seconds"],
    }


def main():
    parser = jobs.parser(__doc__)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    options = parser.parse_args()
    priorly.enable_compilation_cache()
    rows = [_row(options, name) for name in options.functions[: 1 if options.smoke else None]]
    tables.show(f"{ROWS:,} rows: 95% intervals for the true function, and held-out density", rows)


if __name__ == "__main__":
    main()
