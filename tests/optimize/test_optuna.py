import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import TrialState
from scipy.spatial.distance import pdist

import priorly.optuna
from priorly.models import InputError
from priorly.optimize import Constraint, SpaceExhausted
from priorly.optuna import Sampler

SQUARE = {"a": FloatDistribution(0, 1), "b": FloatDistribution(0, 1)}
PAIR = {"k": IntDistribution(0, 1)}


def bowl(trial):
    return (trial.suggest_float("a", 0, 1) - 0.27) ** 2 + (
        trial.suggest_float("b", 0, 1) - 0.81
    ) ** 2


def test_a_study_is_maximised_past_a_conditional_parameter():
    def objective(trial):
        if trial.number % 2:
            trial.suggest_float("sometimes", 0, 1)
        return -bowl(trial) + trial.suggest_int("fixed", 3, 3)

    study = optuna.create_study(direction="maximize", sampler=Sampler(seed=0))
    study.optimize(objective, n_trials=25)
    assert study.best_value > 3 - 4e-4


def test_every_proposal_is_on_optuna_s_grid_and_exhaustion_stops_the_study(monkeypatch):
    def objective(trial):
        trial.suggest_float("step", 0.1, 0.3, step=0.1)
        trial.suggest_int("even", 2, 4, step=2)
        trial.suggest_int("width", 1, 3, log=True)
        trial.suggest_categorical("kind", [None, "b"])
        return 0.0

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(objective, n_trials=1)
    # Optuna turns to this method, without a word, for a proposal that it rejects.
    monkeypatch.delattr(Sampler, "sample_independent")
    with pytest.warns(SpaceExhausted):
        study.optimize(objective, n_trials=100)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials) == 36


def test_constraints_hold_from_the_first_trial():
    constraints = [Constraint(["a", "b"], equals=1)]
    study = optuna.create_study(sampler=Sampler(SQUARE, constraints=constraints, seed=0))
    study.optimize(bowl, n_trials=8)
    np.testing.assert_allclose([sum(trial.params.values()) for trial in study.trials], 1)
    with pytest.raises(InputError, match="search_space"):
        Sampler(constraints=constraints)


def test_a_running_trial_is_pending_before_it_has_asked_for_every_parameter():
    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(bowl, n_trials=6)
    running = [study.ask() for _ in range(3)]
    for trial in running:
        trial.suggest_float("a", 0, 1)
    points = [[trial.params["a"], trial.suggest_float("b", 0, 1)] for trial in running]
    assert pdist(points).min() > 0.03


def test_workers_that_choose_at_the_same_moment_get_different_points(monkeypatch):
    study = optuna.create_study(sampler=Sampler(PAIR, seed=0))
    propose, rivals = priorly.optuna.propose, []

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        rivals.append(study.ask(PAIR))
        return propose(*arguments, **options)

    monkeypatch.setattr(priorly.optuna, "propose", overtaken)
    assert {study.ask(PAIR).params["k"], rivals[0].params["k"]} == {0, 1}


def test_an_abandoned_trial_frees_its_point():
    patient, hasty = (
        optuna.create_study(sampler=Sampler(PAIR, seed=0, abandon_after=seconds))
        for seconds in (1e6, 0)
    )
    assert len({patient.ask(PAIR).params["k"] for _ in range(2)}) == 2
    assert len({hasty.ask(PAIR).params["k"] for _ in range(2)}) == 1


def test_several_objectives_are_refused():
    study = optuna.create_study(directions=["minimize"] * 2, sampler=Sampler())
    with pytest.raises(InputError, match="one objective"):
        study.ask(SQUARE)


WORKER = """
import sys
import optuna
from priorly.optuna import Sampler

def objective(trial):
    a, b = trial.suggest_float("a", 0, 1), trial.suggest_float("b", 0, 1)
    print(trial.number, flush=True)
    input()
    return (a - 0.27) ** 2 + (b - 0.81) ** 2

study = optuna.load_study(study_name="shared", storage=sys.argv[1], sampler=Sampler(seed=0))
study.optimize(objective, n_trials=22)
"""


@pytest.mark.slow
def test_a_study_survives_one_of_its_two_workers_being_killed_mid_trial(tmp_path):
    storage = f"sqlite:///{tmp_path / 'study.db'}"
    study = optuna.create_study(study_name="shared", storage=storage)
    command = [sys.executable, "-c", WORKER, storage]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as doomed, subprocess.Popen(command, **pipes) as other:
        # Each line lets one trial finish.
        for worker in (doomed, other):
            print("\n" * 3, file=worker.stdin, flush=True)
        killed = [int(doomed.stdout.readline()) for _ in range(5)][-1]
        doomed.kill()
        other.communicate("\n" * 18)
    assert other.returncode == 0
    assert [trial.number for trial in study.get_trials(states=[TrialState.RUNNING])] == [killed]
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials) == 27
    assert study.best_value < 1e-3
