"""Time a suggestion beside Optuna's GPSampler, in CPU seconds, and print a table.

    python benchmarks/optimization/timing.py --peers benchmarks/.envs/optimization/bin/python

Each side runs in a process of its own, and the two take turns, so that any other load on the
machine falls on both. Each has made a suggestion of the same size before, so nothing compiles.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import time
import warnings

import numpy as np
from problems import hartmann6
from report import geometric_mean, print_table
from tradeoffs import REPORTED

# The trials so far for the problems with limits or several objectives: the middle of a run.
MIDWAY = 30


def hartmann_trials(count, parameters, seed):
    X = np.random.default_rng(seed).random((count, parameters))
    return [(0, 1)] * parameters, X, np.array([[hartmann6(row[:6])] for row in X]), 1


def tradeoff_trials(name, seed):
    problem, rng = REPORTED[name], np.random.default_rng(seed)
    X = rng.uniform(*np.transpose(problem.bounds), (MIDWAY, len(problem.bounds)))
    Y = np.array([problem.function(row) for row in X])
    return problem.bounds, X, Y + rng.normal(size=Y.shape) * problem.noise, problem.objectives


def optuna_asker(make_sampler, bounds, X, Y, objectives):
    """The sampler has just made a suggestion from all but the last trial, as it would in a run."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {f"x{i}": optuna.distributions.FloatDistribution(*b) for i, b in enumerate(bounds)}
    trials = [
        optuna.trial.create_trial(
            params=dict(zip(space, x, strict=True)),
            distributions=space,
            values=y[:objectives].tolist(),
            constraints={str(i): value for i, value in enumerate(y[objectives:])},
        )
        for x, y in zip(X, Y, strict=True)
    ]
    create = functools.partial(optuna.create_study, sampler=make_sampler(seed=0))
    earlier, study = (create(directions=["minimize"] * objectives) for _ in range(2))
    earlier.add_trials(trials[:-1])
    study.add_trials(trials)
    earlier.ask(space)
    return lambda: study.ask(space)


def gp_sampler(*trials):
    from optuna.samplers import GPSampler

    return optuna_asker(GPSampler, *trials)


def priorly_sampler(*trials):
    from priorly.optuna import Sampler

    return optuna_asker(Sampler, *trials)


def priorly_suggest(bounds, X, Y, objectives, predicted=False):
    import pandas as pd

    from priorly import Limit, Real, suggest

    space = {f"x{i}": Real(*pair) for i, pair in enumerate(bounds)}
    names = [f"y{i}" for i in range(Y.shape[1])]
    trials = pd.DataFrame(np.hstack([X, Y]), columns=[*space, *names])
    limits = [Limit(name, at_most=0) for name in names[objectives:]]

    def ask():
        found = suggest(space, trials, minimize=names[:objectives], limits=limits)
        return found.predicted if predicted else found

    ask()
    return ask


OURS = {
    "Sampler": priorly_sampler,
    "suggest": priorly_suggest,
    "suggest, with predictions": functools.partial(priorly_suggest, predicted=True),
}
METHODS = {**OURS, "GPSampler": gp_sampler}
# Each case has its trials, its methods and its number of data sets.
CASES = {
    "6 parameters, 50 trials": (functools.partial(hartmann_trials, 50, 6), list(METHODS), 15),
    "25 parameters, 500 trials": (functools.partial(hartmann_trials, 500, 25), list(OURS), 3),
    "25 parameters, 2,000 trials": (functools.partial(hartmann_trials, 2000, 25), list(OURS), 3),
    **{
        name: (functools.partial(tradeoff_trials, name), ["Sampler", "suggest", "GPSampler"], 5)
        for name in REPORTED
    },
}


def serve():
    """Time each case, method and seed that arrives on standard input."""
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        case, method, seed = json.loads(line)
        trials = CASES[case][0](seed)
        if method == "Sampler":
            # A front's size shapes the compiled code, and the last trial may change it.
            METHODS[method](*trials)()
        ask = METHODS[method](*trials)
        start = time.process_time()
        ask()
        print(time.process_time() - start, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with Optuna and torch")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve()
    # Idle threads spin, which would count against the peer.
    single = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": single}
    rows, ratios = [], []
    with (
        subprocess.Popen([sys.executable, __file__, "--serve"], **pipes) as ours,
        subprocess.Popen([arguments.peers, __file__, "--serve"], **pipes) as peers,
    ):
        for case, (_, methods, repeats) in CASES.items():
            seconds = {method: [] for method in methods}
            for seed in range(repeats):
                for method in methods:
                    worker = ours if method in OURS else peers
                    print(json.dumps([case, method, seed]), file=worker.stdin, flush=True)
                    seconds[method].append(float(worker.stdout.readline()))
            median = {method: np.median(each) for method, each in seconds.items()}
            rows.append([case, *(f"{median[m]:.3f}" if m in median else "" for m in METHODS)])
            if case in REPORTED:
                ratios.append([median[m] / median["GPSampler"] for m in ("Sampler", "suggest")])
    print_table(["median CPU seconds", *METHODS], rows)
    shares = "Sampler {:.2f}, suggest {:.2f}".format(*geometric_mean(ratios))
    return print(f"With limits or several objectives, as a share of the GPSampler's time: {shares}")


if __name__ == "__main__":
    main()
