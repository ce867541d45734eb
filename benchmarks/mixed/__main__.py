"""Groups and other likelihoods: effective samples a CPU second, beside the peers and lme4."""

import statistics

from .. import jobs, tables

# As in workloads.py, which needs pandas.
USUAL = [
    "sleepstudy",
    "Penicillin",
    "cbpp",
    "grouseticks",
    "VerbAgg",
    "InstEval",
    "quine",
    "wine",
    "logistic-3000x4",
    "logistic-100000x20",
]
# Hard for independent proposals, and for Gaussian pseudo-data. They are not in the mean.
HARD = ["logistic-600x60", "small-groups"]
CONTENDERS = {
    "priorly": ("priorly", "ours:sampling"),
    "nutpie": ("pymc", "with_pymc:by_hand"),
    "numpyro": ("numpyro", "with_numpyro:textbook"),
    "bambi": ("pymc", "with_pymc:by_formula"),
    "lme4": ("numpyro", "with_lme4:point_estimate"),
}
PEERS = ("nutpie", "numpyro", "bambi")
MAX_RATIO = 100


def _measure(folder, workload, contender, options):
    arguments = {"workload": workload, "path": str(folder / f"{workload}.model.json")}
    jobs.run(
        folder / f"{workload}.export.jsonl", "priorly", f"{__package__}.ours:export", arguments, 600
    )
    environment, measurement = CONTENDERS[contender]
    path = folder / f"{workload}.{contender}.jsonl"
    measurement = f"{__package__}.{measurement}"
    jobs.run(
        path, environment, measurement, arguments, options.limit, options.again, blas_threads=1
    )


def _gap(ours, theirs):
    """The largest difference of posterior means, in Monte Carlo standard errors."""
    columns = zip(ours["means"], theirs["means"], ours["errors"], theirs["errors"], strict=True)
    return max(abs(a - b) / (s**2 + t**2) ** 0.5 for a, b, s, t in columns)


def _row(folder, workload):
    found = {
        name: [row for row in jobs.read(folder / f"{workload}.{name}.jsonl") if "cpu" in row]
        for name in CONTENDERS
    }
    if not found["priorly"]:
        return None
    ours = sorted(found["priorly"], key=lambda row: row["rate"])[len(found["priorly"]) // 2]
    best = {name: max(found[name], key=lambda row: row["rate"]) for name in PEERS if found[name]}
    return {
        "workload": workload,
        "priorly": ours["rate"],
        **{name: best.get(name, {}).get("rate") for name in PEERS},
        "ratio": ours["rate"] / max(row["rate"] for row in best.values()) if best else None,
        "priorly, CPU s": ours["cpu"],
        "priorly, s": ours["seconds"],
        "lme4, CPU s": found["lme4"][0]["cpu"] if found["lme4"] else None,
        "passed": all(row["passed"] for row in found["priorly"]),
        "gap": max((_gap(ours, row) for row in best.values() if row["means"]), default=None),
    }


def main():
    parser = jobs.parser(__doc__)
    parser.add_argument("--workloads", nargs="*", choices=USUAL + HARD, default=USUAL + HARD)
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--limit", type=float, default=900, help="seconds for each process")
    options = parser.parse_args()
    folder = jobs.folder("mixed", smoke=False)
    for contender in options.contenders:
        for workload in options.workloads:
            _measure(folder, workload, contender, options)
    rows = list(filter(None, (_row(folder, workload) for workload in USUAL + HARD)))
    ratios = [
        min(row["ratio"], MAX_RATIO) for row in rows if row["ratio"] and row["workload"] in USUAL
    ]
    mean = f"{statistics.geometric_mean(ratios):.1f}" if ratios else "unknown"
    note = f"The geometric mean of {len(ratios)} ratios, each capped at {MAX_RATIO}, is {mean}."
    tables.show("Least bulk effective samples a CPU second", rows, note)


main()
