"""Small jobs: the command line as a new process, against each peer's script for the same result."""

import json
import statistics

from . import environments, jobs, tables
from .speed import report, runs
from .speed.plan import FEWEST_DRAWS
from .speed.workloads import DIABETES, WORKLOADS

WORKLOAD = "laplace-diabetes"
PEERS = ("stan", "nutpie", "numpyro")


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
    path = report.paths(jobs.folder("speed", options.smoke), WORKLOAD, name)[0]
    options.again = False
    warm = report.best(runs.run(path, WORKLOAD, name, options, seeds=3))
    if "problem" in warm:
        return warm
    draws = max(round(warm["draws"] * ess / warm["ess"]), FEWEST_DRAWS)
    options.again, path, rows = True, folder / f"{name}.jsonl", []
    for _ in range(options.repeats + 1):
        rows += runs.run(
            path, WORKLOAD, name, options, settings=warm["settings"], draws=draws, prime=False
        )
    return sorted(rows[1:], key=lambda row: row.get("since_start", 0))[options.repeats // 2]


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


if __name__ == "__main__":
    main()
