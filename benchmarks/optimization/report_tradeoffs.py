"""Print the table of the runs that `run_tradeoffs.py` saved.

    python benchmarks/optimization/report_tradeoffs.py reported

The score is the true value of the best feasible point tried so far, or with several objectives
the hypervolume that the feasible points dominate.
"""

import argparse
import json

import numpy as np
from problems import BUDGET
from report import evaluations_needed, geometric_mean, median_curves, print_table, with_interval
from run import RESULTS
from run_tradeoffs import METHODS
from tradeoffs import SETS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", choices=SETS)
    problems, seeds = SETS[parser.parse_args().problems]
    rng = np.random.default_rng(0)
    needs, finals, needed = [], [], []
    for name, problem in problems.items():
        curves, cells = {}, []
        for method in METHODS:
            paths = [RESULTS / method / f"{name}-{seed}.json" for seed in range(seeds)]
            runs = [problem.scores(json.loads(p.read_text())) for p in paths if p.exists()]
            if not runs:
                cells.append("")
                continue
            curves[method] = median_curves(np.array(runs), rng)
            final = curves[method][:, -1] * (1 if problem.reference is None else -1)
            few = f"{final[0]:.5g} (n = {len(runs)})"
            cells.append(with_interval(final, ".5g") if len(runs) == seeds else few)
        finals.append([name, *cells])
        if {"priorly", "optuna-gp"} <= curves.keys():
            needed.append(evaluations_needed(curves["priorly"], curves["optuna-gp"]))
            needs.append([name, problem.kind, with_interval(needed[-1], ".0f")])
    needs.append(["geometric mean", "", with_interval(geometric_mean(needed), ".1f")])
    print(f"priorly's evaluations to reach optuna-gp's median score after {BUDGET}\n")
    print_table(["problem", "kind", "evaluations"], needs)
    print("Final median score, with a 90% bootstrap interval\n")
    print_table(["problem", *METHODS], finals)


if __name__ == "__main__":
    main()
