"""Replay campaigns on tables of real experiments, in batches of five, and print the results.

    python benchmarks/optimization/experiments.py priorly optuna-tpe random
    python benchmarks/optimization/experiments.py optuna-gp    # in the peers' environment

A trial is looked up in the table. Where a recipe was measured several times, its value is the
mean. A run that is already saved is skipped.
"""

import argparse
import functools
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from problems import BUDGET
from report import print_table
from run import RESULTS
from scipy.spatial.distance import cdist

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "reference" / "experiments"
BATCH = 5


@dataclass(frozen=True)
class Experiment:
    """The outcome is the table's last column. A full `grid` has every combination of levels."""

    file: str
    grid: bool
    sign: int = 1  # -1 if lower is better
    described: tuple[str, ...] = ()

    @functools.cached_property
    def table(self):
        table = pd.read_csv(FOLDER / f"{self.file}.csv")
        return table.groupby(list(table.columns[:-1]), as_index=False).mean()

    @property
    def recipes(self):
        return self.table.iloc[:, :-1]

    def rows_of(self, points):
        known = pd.MultiIndex.from_frame(self.recipes)
        return known.get_indexer(pd.MultiIndex.from_frame(points[self.recipes.columns])).tolist()


EXPERIMENTS = {
    "arylation": Experiment("arylation", True),
    "arylation-descriptors": Experiment("arylation", True, 1, ("base", "ligand", "solvent")),
    "suzuki": Experiment("suzuki", True),
    "crossed_barrel": Experiment("crossed_barrel", False),
    "P3HT": Experiment("P3HT", False),
    "Perovskite": Experiment("Perovskite", False, -1),
}


@functools.cache
def space_of(experiment):
    import priorly

    def parameter(name, cells):
        if name in experiment.described:
            descriptors = FOLDER / f"{experiment.file}_{name}.csv"
            return priorly.Choice(cells.unique(), descriptors=descriptors)
        if cells.dtype.kind not in "if":
            return priorly.Choice(cells.unique())
        return priorly.Levels(cells) if experiment.grid else priorly.Real(cells.min(), cells.max())

    return {name: parameter(name, cells) for name, cells in experiment.recipes.items()}


def run_priorly(experiment, seed):
    import priorly

    space = space_of(experiment)
    options = {"maximize" if experiment.sign > 0 else "minimize": experiment.table.columns[-1]}
    options["candidates"] = None if experiment.grid else experiment.recipes
    rows = []
    while len(rows) < BUDGET:
        batch = priorly.suggest(space, experiment.table.iloc[rows], n=BATCH, seed=seed, **options)
        rows += experiment.rows_of(batch)
    return rows


def run_optuna(sampler, experiment, seed):
    """Optuna cannot take a list of candidates, so it is given the nearest untried one."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def distribution(cells):
        if not experiment.grid:
            return FloatDistribution(cells.min(), cells.max())
        levels = sorted(cells.unique())
        numeric = cells.dtype.kind in "if"
        return IntDistribution(0, len(levels) - 1) if numeric else CategoricalDistribution(levels)

    def row_of(point):
        if not experiment.grid:
            spans = np.ptp(recipes.to_numpy(), axis=0)
            distances = cdist([[point[name] for name in recipes] / spans], recipes / spans)[0]
            distances[rows] = np.inf
            return int(distances.argmin())
        for name in recipes.select_dtypes("number"):
            point[name] = np.unique(recipes[name])[point[name]]
        return experiment.rows_of(pd.DataFrame([point]))[0]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    recipes, rows = experiment.recipes, []
    space = {name: distribution(cells) for name, cells in recipes.items()}
    study = optuna.create_study(
        direction="maximize", sampler=getattr(optuna.samplers, sampler)(seed=seed)
    )
    while len(rows) < BUDGET:
        for trial in [study.ask(space) for _ in range(BATCH)]:
            rows.append(row_of(trial.params))
            study.tell(trial, experiment.sign * experiment.table.iloc[rows[-1], -1])
    return rows


def run_random(experiment, seed):
    return np.random.default_rng(seed).permutation(len(experiment.table))[:BUDGET].tolist()


METHODS = {
    "priorly": run_priorly,
    "optuna-gp": functools.partial(run_optuna, "GPSampler"),
    "optuna-tpe": functools.partial(run_optuna, "TPESampler"),
    "random": run_random,
}


def summary(experiment, paths, trials):
    """The mean best value and its standard error."""
    if not paths:
        return ""
    values = experiment.sign * experiment.table.iloc[:, -1].to_numpy()
    best = [experiment.sign * values[json.loads(p.read_text())[:trials]].max() for p in paths]
    digits = 1 if np.mean(best) < 200 else 0
    return f"{np.mean(best):,.{digits}f} ± {np.std(best, ddof=1) / len(best) ** 0.5:,.{digits}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help=f"any of {list(METHODS)}")
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--tables", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for name in arguments.tables:
        experiment, saved = EXPERIMENTS[name], []
        for method, run in METHODS.items():
            paths = [RESULTS / method / f"{name}-{seed}.json" for seed in range(arguments.seeds)]
            paths[0].parent.mkdir(parents=True, exist_ok=True)
            wanted = method in arguments.methods and (
                method == "priorly" or not experiment.described
            )
            for seed, path in enumerate(paths):
                if wanted and not path.exists():
                    path.write_text(json.dumps(run(experiment, seed)))
            saved.append([path for path in paths if path.exists()])
        for trials in (20, 30, BUDGET):
            rows.append([name, str(trials), *(summary(experiment, each, trials) for each in saved)])
        print(name, "seeds:", dict(zip(METHODS, map(len, saved), strict=True)), flush=True)
    print_table(["table", "trials", *METHODS], rows)


if __name__ == "__main__":
    main()
