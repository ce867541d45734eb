"""Whether the answers can be trusted: calibration, unseen real tables and small samples."""

import statistics

from .. import jobs, tables
from ..environments import REFERENCE

LIMIT = 3600
PAIRS = {
    "flat": ["gibbs", "nuts", "elliptical", "exact"],
    "gaussian": ["gibbs", "nuts", "elliptical", "exact"],
    "laplace": ["gibbs", "nuts", "elliptical"],
    "horseshoe": ["gibbs", "nuts"],
    **{
        f"gp {likelihood}": ["metropolis", "elliptical", "nuts", "surrogate"]
        for likelihood in ("gaussian", "bernoulli", "poisson", "student_t")
    },
}
SMALL_SAMPLES = {
    "concrete": ["real/concrete.csv", "compressive_strength"],
    "diabetes": ["real/diabetes.csv", "y"],
    "mcycle": ["real/mcycle.csv", "accel"],
    "penguins": ["real/penguins.csv", "body_mass_g", ["island", "year"]],
    "prostate": ["real/prostate.csv", "lpsa", ["train"]],
}


def _run(options, name, function, module="measure", **arguments):
    path = jobs.folder("trust", options.smoke) / f"{name}.jsonl"
    measurement = f"{__package__}.{module}:{function}"
    return jobs.run(path, "priorly", measurement, arguments, LIMIT, options.again)


def calibration(options):
    rows, replicates = [], 20 if options.smoke else 300
    for model in options.models:
        for sampler in PAIRS[model]:
            arguments = {"model": model, "sampler": sampler, "replicates": replicates}
            [found] = _run(options, f"{model}-{sampler}", "calibration", **arguments)
            columns = {"p_value": "corrected p", "passed": "calibrated"}
            rows.append({"model": model, "sampler": sampler} | tables.picked(found, columns))
    tables.show(f"Simulation-based calibration, {replicates} replicates", rows)


def real_tables(options):
    columns = {name: name for name in ("table", "rows", "columns", "linear", "gp", "gp, s")}
    found = _run(options, "real-tables", "real_tables", count=2 if options.smoke else 40)
    tables.show("Default fits on real tables", [tables.picked(row, columns) for row in found])


def generalized(options):
    columns = {
        name: name for name in ("table", "likelihood", "rows", "sampler", "CPU s", "outcome")
    }
    found = _run(options, "generalized", "default_fits", module="generalized")
    tables.show("Groups and other likelihoods", [tables.picked(row, columns) for row in found])


def small_samples(options):
    if not REFERENCE.is_dir():
        print("Skipped the small samples: the reference data is absent.")
        return
    rows = []
    for name, source in SMALL_SAMPLES.items():
        found = _run(
            options,
            f"small-{name}",
            "small_samples",
            source=source,
            repeats=1 if options.smoke else 4,
        )
        row = {"table": name, "passed": f"{sum(each['passed'] for each in found)} of {len(found)}"}
        for who in ("priorly", "sklearn", "sklearn, one lengthscale"):
            row[f"{who}: log density"] = statistics.mean(each[who][0] for each in found)
            row[f"{who}: median"] = statistics.median(each[who][0] for each in found)
            row[f"{who}: coverage"] = statistics.mean(each[who][1] for each in found)
        row["priorly best"] = sum(
            each["priorly"][0] > max(each["sklearn"][0], each["sklearn, one lengthscale"][0])
            for each in found
        )
        rows.append(row)
    tables.show("Held out from 10, 25 and 48 rows: log density a row, and 95% coverage", rows)


def main():
    parts = {each.__name__: each for each in (calibration, real_tables, generalized, small_samples)}
    parser = jobs.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=PAIRS, default=PAIRS, help="to calibrate")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
