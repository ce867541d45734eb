"""Run optimisers on a set of problems, and keep each run's true values for `report.py`.

    python benchmarks/optimization/run.py reported optuna-gp optuna-tpe random
    python benchmarks/optimization/run.py reported priorly priorly-map

A run that is already saved is skipped. Delete its method's folder to repeat it.
"""

import argparse
import functools
import json
import warnings
from pathlib import Path

import numpy as np
from problems import BUDGET, SETS

RESULTS = Path(__file__).parent.parent / "results" / "optimization"


def run_optuna(sampler, space, objective, seed):
    import optuna

    def ask(trial, name, kind, *limits):
        if kind == "choice":
            return trial.suggest_categorical(name, *limits)
        if kind == "integer":
            return trial.suggest_int(name, *limits)
        return trial.suggest_float(name, *limits, log=kind == "log")

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    study.optimize(
        lambda trial: objective(**{name: ask(trial, name, *each) for name, each in space.items()}),
        n_trials=BUDGET,
    )


def run_priorly(hyperparameters, space, objective, seed):
    from priorly.optimize import Choice, Integer, Real, minimize

    log = functools.partial(Real, log=True)
    kinds = {"real": Real, "log": log, "integer": Integer, "choice": Choice}
    space = {name: kinds[kind](*limits) for name, (kind, *limits) in space.items()}
    minimize(
        objective, space, budget=BUDGET, seed=seed, hyperparameters=hyperparameters, progress=False
    )


METHODS = {
    "priorly": functools.partial(run_priorly, "sampled"),
    "priorly-map": functools.partial(run_priorly, "map"),
    "optuna-gp": functools.partial(run_optuna, "GPSampler"),
    "optuna-tpe": functools.partial(run_optuna, "TPESampler"),
    "random": functools.partial(run_optuna, "RandomSampler"),
}


def true_values(method, problem, seed):
    """The noise-free value of each point that `method` tries. It sees only the noisy ones."""
    values = []
    noise = np.random.default_rng([seed, 1])

    def objective(**point):
        values.append(problem.function(**point))
        return values[-1] + problem.noise * noise.normal()

    METHODS[method](problem.space, objective, seed)
    return values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", choices=SETS)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    arguments = parser.parse_args()
    problems, seeds = SETS[arguments.problems]
    for method in arguments.methods:
        (RESULTS / method).mkdir(parents=True, exist_ok=True)
        for name, problem in problems.items():
            for seed in range(seeds):
                path = RESULTS / method / f"{name}-{seed}.json"
                if not path.exists():
                    path.write_text(json.dumps(true_values(method, problem, seed)))
            print(method, name, flush=True)


if __name__ == "__main__":
    main()
