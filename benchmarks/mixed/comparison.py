"""Groups and other likelihoods: effective samples a CPU second, beside the peers and lme4."""

from .. import jobs, ratios, tables
from .workloads import WORKLOADS

CONTENDERS = {
    "priorly": ("priorly", "ours:sampling"),
    "nutpie": ("pymc", "with_pymc:by_hand"),
    "numpyro": ("numpyro", "with_numpyro:textbook"),
    "bambi": ("pymc", "with_pymc:by_formula"),
    "lme4": ("numpyro", "with_lme4:point_estimate"),
}
PEERS = ("nutpie", "numpyro", "bambi")
MAX_RHAT = 1.01
LIMIT = 900


def export(folder, workload, again):
    """Write out priorly's model for the peers."""
    path, measurement = folder / f"{workload}.export.jsonl", f"{__package__}.ours:export"
    jobs.run(path, "priorly", measurement, _arguments(folder, workload), LIMIT, again)


def _arguments(folder, workload):
    return {"workload": workload, "path": str(folder / f"{workload}.model.json")}


def run(path, workload, contender, again, cache=None):
    environment, measurement = CONTENDERS[contender]
    job = (f"{__package__}.{measurement}", _arguments(path.parent, workload), LIMIT, again)
    return [
        row
        for row in jobs.run(path, environment, *job, cache=cache, blas_threads=1)
        if "cpu" in row
    ]


def _compare(folder, workload, options):
    """Each contender's rows."""
    export(folder, workload, options.again)
    return {
        name: run(folder / f"{workload}.{name}.jsonl", workload, name, options.again)
        for name in options.contenders or ["priorly", *WORKLOADS[workload].rivals, "lme4"]
    }


def _gap(ours, theirs):
    """The largest difference of posterior means, in Monte Carlo standard errors."""
    columns = zip(ours["means"], theirs["means"], ours["errors"], theirs["errors"], strict=True)
    return max(abs(a - b) / (s**2 + t**2) ** 0.5 for a, b, s, t in columns)


def _rate(row):
    return row and tables.cell(row["rate"]) + "†" * (row["r_hat"] > MAX_RHAT)


def _row(workload, found):
    ours = sorted(found["priorly"], key=lambda row: row["rate"])[len(found["priorly"]) // 2]
    best = {n: max(found[n], key=lambda row: row["rate"]) for n in PEERS if found.get(n)}
    return {
        "workload": workload,
        "priorly": ours["rate"],
        **{name: _rate(best.get(name)) for name in PEERS},
        "ratio": ours["rate"] / max(row["rate"] for row in best.values()) if best else None,
        "a peer converged": any(row["r_hat"] <= MAX_RHAT for n in best for row in found[n]),
        "priorly, CPU s": ours["cpu"],
        "priorly, s": ours["seconds"],
        "lme4, CPU s": found["lme4"][0]["cpu"] if found.get("lme4") else None,
        "passed": all(row["passed"] for row in found["priorly"]),
        "gap": max((_gap(ours, row) for row in best.values() if row["means"]), default=None),
    }


def main(arguments=None):
    parser = jobs.parser(__doc__)
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS)
    parser.add_argument(
        "--contenders", nargs="*", choices=CONTENDERS, help="in place of priorly and its rivals"
    )
    options = parser.parse_args(arguments)
    folder = jobs.folder("mixed", options.smoke)
    workloads = options.workloads or (["cbpp"] if options.smoke else WORKLOADS)
    results = {workload: _compare(folder, workload, options) for workload in workloads}
    rows = [_row(workload, found) for workload, found in results.items() if found.get("priorly")]
    leads = [
        ratios.Ratio(row["workload"], row["ratio"], row["a peer converged"])
        for row in rows
        if row["ratio"]
    ]
    legend = f"† Its split R-hat is above {MAX_RHAT}. An empty cell was not run, or failed."
    tables.show("Least bulk effective samples a CPU second", rows, ratios.summary(leads), legend)
    return leads
