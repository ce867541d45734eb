"""Time one suggestion at 50 points in six dimensions, and watch a 200-trial run.

    python benchmarks/optimization/timing.py --peers benchmarks/.envs/optimization/bin/python

Every method gets the same trials of Hartmann 6, and has just made a suggestion from all but the
last, so code is compiled and caches are warm. Each runs in a process of its own.
"""

import argparse
import functools
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
from problems import hartmann6

POINTS = 50
NAMES = [f"x{index}" for index in range(6)]


def optuna_asker(make_sampler, X, y):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(0, 1))
    trials = [
        optuna.trial.create_trial(
            params=dict(zip(NAMES, row, strict=True)), distributions=space, value=value
        )
        for row, value in zip(X, y, strict=True)
    ]
    sampler = make_sampler(seed=0)
    earlier, study = (optuna.create_study(sampler=sampler) for _ in range(2))
    earlier.add_trials(trials[:-1])
    study.add_trials(trials)
    earlier.ask(space)
    return lambda: study.ask(space)


def optuna_gp(X, y):
    from optuna.samplers import GPSampler

    return optuna_asker(GPSampler, X, y)


def priorly_sampler(X, y):
    from priorly.optuna import Sampler

    return optuna_asker(Sampler, X, y)


def priorly_suggest(X, y, keep_chain):
    import pandas as pd

    from priorly.optimize import Real, suggest

    trials = pd.DataFrame(X, columns=NAMES).assign(y=y)
    ask = functools.partial(suggest, dict.fromkeys(NAMES, Real(0, 1)), minimize="y")
    chain = ask(trials[:-1]).attrs["chain"]
    return lambda: ask(trials, chain=chain if keep_chain else None)


def botorch_fully_bayesian(X, y):
    """With the library's default NUTS settings."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_fully_bayesian_model_nuts
    from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
    from botorch.optim import optimize_acqf

    def ask():
        model = SaasFullyBayesianSingleTaskGP(torch.tensor(X), torch.tensor(-y[:, None]))
        fit_fully_bayesian_model_nuts(model, disable_progbar=True)
        bounds = torch.tensor([[0.0] * 6, [1.0] * 6], dtype=torch.float64)
        acquisition = LogExpectedImprovement(model, best_f=-y.min())
        optimize_acqf(acquisition, bounds, q=1, num_restarts=10, raw_samples=512)

    ask()
    return ask


# Each has its set-up, its number of data sets, and whether it needs the peers' environment.
METHODS = {
    "priorly-optuna": (priorly_sampler, 15, False),
    "priorly-suggest-chain": (functools.partial(priorly_suggest, keep_chain=True), 15, False),
    "priorly-suggest-stateless": (functools.partial(priorly_suggest, keep_chain=False), 15, False),
    "optuna-gp": (optuna_gp, 15, True),
    "botorch-fully-bayesian": (botorch_fully_bayesian, 3, True),
}


def time_suggestions(method, repeats):
    prepare, usual_repeats, _ = METHODS[method]
    seconds = []
    for seed in range(repeats or usual_repeats):
        X = np.random.default_rng(seed).random((POINTS, 6))
        ask = prepare(X, np.array([hartmann6(row) for row in X]))
        start = np.array([time.perf_counter(), time.process_time()])
        ask()
        seconds.append([time.perf_counter(), time.process_time()] - start)
    (wall, cpu), (least, _), (most, _) = np.quantile(seconds, [0.5, 0, 1], axis=0)
    print(f"{method}: median {wall:.3f} s ({least:.3f} to {most:.3f}), CPU {cpu:.3f} s")


def watch_long_run():
    import jax

    from priorly.optimize import Real, minimize

    compilations = []

    def count(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            compilations.append(duration)

    def report(trials):
        if len(trials) in (6, 50, 100, 130, 160, 190, 200):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
            print(
                f"after {len(trials)} trials: {len(compilations)} compilations "
                f"({sum(compilations):.1f} s), peak memory {megabytes:.0f} MB"
            )

    jax.monitoring.register_event_duration_secs_listener(count)
    minimize(
        lambda **point: hartmann6(np.array(list(point.values()))),
        dict.fromkeys(NAMES, Real(0, 1)),
        budget=200,
        callback=report,
        progress=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with Optuna and BoTorch")
    parser.add_argument("--only", choices=[*METHODS, "long-run"], help="run one, in this process")
    parser.add_argument("--repeats", type=int, default=0, help="data sets for each method")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.only == "long-run":
        watch_long_run()
    elif arguments.only:
        time_suggestions(arguments.only, arguments.repeats)
    else:
        for name in [*METHODS, "long-run"]:
            python = arguments.peers if name in METHODS and METHODS[name][2] else sys.executable
            options = ["--only", name, "--repeats", str(arguments.repeats)]
            subprocess.run([python, __file__, *options], check=True)


if __name__ == "__main__":
    main()
