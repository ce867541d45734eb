"""The first fit in a process, against each peer's script for the same result."""

import json
import statistics
import tempfile
from pathlib import Path

from . import environments, jobs, tables
from .mixed import comparison as mixed
from .speed import report, runs
from .speed.plan import FEWEST_DRAWS
from .speed.workloads import DIABETES, WORKLOADS

WORKLOAD = "laplace-diabetes"
PEERS = ("stan", "nutpie", "numpyro")
FIRST_FITS = (WORKLOAD, "gp-mcycle", "sleepstudy", "cbpp")


def _command(arguments, repeats, log):
    """Median seconds, after one run that fills the caches."""
    command = [*environments.program("priorly", "priorly"), *arguments]
    variables, times = environments.variables("priorly"), []
    for _ in range(repeats + 1):
        seconds, status = jobs.timed(jobs.execute, command, variables, 120, log)
        if status != 0:
            raise SystemExit(f"priorly {arguments[0]} failed: see {log}")
        times.append(seconds)
    return statistics.median(times[1:])


def _peer(name, ess, folder, options):
    """The warm run chooses the settings, and says how many draws give `ess`."""
    warm = report.best(runs.run(folder / f"{name}.warm.jsonl", WORKLOAD, name, options))
    if "problem" in warm:
        return warm
    draws = max(round(warm["draws"] * ess / warm["ess"]), FEWEST_DRAWS)
    rows = []
    for repeat in range(options.repeats):
        path = folder / f"{name}.{repeat}.jsonl"
        rows += runs.run(
            path, WORKLOAD, name, options, settings=warm["settings"], draws=draws, prime=False
        )
    return sorted(rows, key=lambda row: row.get("since_start", 0))[options.repeats // 2]


def _first_ever(workload, contender, folder, options):
    """Seconds to the first result with every compilation cache empty, and then with them filled."""
    found = {}
    with tempfile.TemporaryDirectory() as cache:
        for start in ("first ever", "new process"):
            path = folder / f"{workload}.{contender}.{start.split()[0]}.jsonl"
            if workload in WORKLOADS:
                settings = "diag" if contender == "nutpie" else None
                rows = runs.run(
                    path, workload, contender, options, 1, settings, Path(cache), prime=False
                )
            else:
                rows = mixed.run(path, workload, contender, options.again, Path(cache))
            found[f"{contender}, {start}"] = rows[0].get("problem", rows[0].get("since_start"))
    return found


def _first_fits(folder, options):
    for workload in FIRST_FITS:
        if workload not in WORKLOADS:
            mixed.export(folder, workload, options.again)
        row = {"workload": workload}
        for contender in ("priorly", "nutpie"):
            row |= _first_ever(workload, contender, folder, options)
        yield row


def main():
    parser = runs.parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    folder = jobs.folder("startup", options.smoke)
    seconds = _command(["--help"], options.repeats, folder / "help.log")
    tables.show("Help", [{"command": "`priorly --help`", "seconds": seconds}])
    if WORKLOADS[WORKLOAD].missing:
        raise SystemExit("Skipping the fits: ../shared/reference lacks the diabetes table.")

    fit = ["fit", environments.REFERENCE / DIABETES[1], "y ~ .", "--model", "laplace", "--json"]
    seconds = _command(fit, options.repeats, folder / "fit.log")
    ess = min(row["ess_bulk"] for row in json.loads((folder / "fit.log").read_text())["summary"])
    rows = [{"script": "`priorly fit`", "seconds": seconds, "bulk ESS": ess}]
    for name in options.peers:
        found = _peer(name, ess, folder, options)
        rows.append({"script": name})
        rows[-1] |= tables.picked(found, {"since_start": "seconds", "ess": "bulk ESS"})
        if "ess" in found:
            rows[-1]["priorly's time over this"] = seconds / found["since_start"]
    tables.show("From the diabetes CSV to diagnostics, in a new process with warm caches", rows)
    tables.show("Seconds from the start of a process", list(_first_fits(folder, options)))


if __name__ == "__main__":
    main()
