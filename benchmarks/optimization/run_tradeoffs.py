"""Run optimisers on the problems with limits or several objectives, for `report_tradeoffs.py`.

    python benchmarks/optimization/run_tradeoffs.py reported optuna-gp priorly
    python benchmarks/optimization/run_tradeoffs.py reported botorch --seeds 3

A run that is already saved is skipped. Delete its method's folder to repeat it.
"""

import argparse
import functools
import json
import warnings

import numpy as np
from problems import BUDGET
from run import RESULTS
from tradeoffs import SETS


def run_optuna(sampler, problem, measure, seed):
    import optuna

    def objective(trial):
        x = [trial.suggest_float(f"x{i}", *pair) for i, pair in enumerate(problem.bounds)]
        outcomes = measure(x)
        for index, value in enumerate(outcomes[problem.objectives :]):
            trial.set_constraint(str(index), value)
        return outcomes[: problem.objectives]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = getattr(optuna.samplers, sampler)(seed=seed)
    study = optuna.create_study(directions=["minimize"] * problem.objectives, sampler=sampler)
    study.optimize(objective, n_trials=BUDGET)


def run_priorly(problem, measure, seed):
    import priorly

    names = [f"y{i}" for i in range(problem.objectives + problem.limits)]
    priorly.minimize(
        lambda **point: dict(zip(names, measure(list(point.values())), strict=True)),
        {f"x{i}": priorly.Real(*pair) for i, pair in enumerate(problem.bounds)},
        objective=names[: problem.objectives],
        limits=[priorly.Limit(name, at_most=0) for name in names[problem.objectives :]],
        budget=BUDGET,
        seed=seed,
        progress=False,
        catch=(),
    )


def botorch_point(problem, X, Y):
    """qLogNEHVI's next point in the unit cube. Unlike the others, it is told the reference."""
    import torch
    from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
    from botorch.acquisition.multi_objective.objective import IdentityMCMultiOutputObjective
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(torch.tensor(X), -torch.tensor(Y))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    limited = range(problem.objectives, Y.shape[1])
    acquisition = qLogNoisyExpectedHypervolumeImprovement(
        model,
        [-each for each in problem.reference],
        torch.tensor(X),
        objective=IdentityMCMultiOutputObjective(list(range(problem.objectives))),
        constraints=[lambda draws, i=i: -draws[..., i] for i in limited] or None,
        prune_baseline=True,
    )
    cube = torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, X.shape[1])
    return optimize_acqf(acquisition, cube, q=1, num_restarts=8, raw_samples=256)[0][0].numpy()


def run_botorch(problem, measure, seed):
    import torch
    from scipy.stats import qmc

    torch.manual_seed(seed)
    low, high = np.transpose(problem.bounds)
    X = qmc.Sobol(len(low), rng=seed).random(10)
    Y = [measure(low + (high - low) * x) for x in X]
    while len(X) < BUDGET:
        X = np.vstack([X, botorch_point(problem, X, np.array(Y))])
        Y.append(measure(low + (high - low) * X[-1]))


METHODS = {
    "priorly": run_priorly,
    "optuna-gp": functools.partial(run_optuna, "GPSampler"),
    "botorch": run_botorch,
    "optuna-tpe": functools.partial(run_optuna, "TPESampler"),
    "random": functools.partial(run_optuna, "RandomSampler"),
}


def true_outcomes(method, problem, seed):
    """The noise-free outcomes of each point that `method` tries. It sees only the noisy ones."""
    outcomes = []
    rng = np.random.default_rng([seed, 1])

    def measure(x):
        outcomes.append([float(each) for each in problem.function(np.array(x))])
        return (outcomes[-1] + rng.normal(size=len(outcomes[-1])) * problem.noise).tolist()

    METHODS[method](problem, measure, seed)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", choices=SETS)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    problems, seeds = SETS[arguments.problems]
    warnings.simplefilter("ignore")
    for method in arguments.methods:
        (RESULTS / method).mkdir(parents=True, exist_ok=True)
        for name, problem in problems.items():
            if method == "botorch" and problem.objectives == 1:
                continue
            for seed in range(arguments.seeds or seeds):
                path = RESULTS / method / f"{name}-{seed}.json"
                if not path.exists():
                    path.write_text(json.dumps(true_outcomes(method, problem, seed)))
            print(method, name, flush=True)


if __name__ == "__main__":
    main()
