"""Stan's NUTS through CmdStanPy, with a diagonal and a dense metric."""

import functools
import os
import re
import shutil
from pathlib import Path

import numpy as np
from cmdstanpy import CmdStanModel

from ..plan import CHAINS, GRACE, Draws
from ..problem import LATENT_JITTER
from ..workloads import LINEAR


def _compiled(name):
    """Stan builds beside the source, so the source is copied to the cache."""
    source = Path(__file__).with_name(f"{name}.stan")
    copy = Path(os.environ["XDG_CACHE_HOME"]) / source.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    if not copy.exists() or copy.read_text() != source.read_text():
        shutil.copy(source, copy)
    program = copy.with_suffix("")
    if program.exists() and program.stat().st_mtime > copy.stat().st_mtime:
        return CmdStanModel(exe_file=program)
    return CmdStanModel(stan_file=copy, stanc_options={"O1": True})


def _data(problem):
    data = {"n": len(problem.y), "d": problem.X.shape[1], "X": problem.X, "y": problem.y}
    data |= {name: int(problem.model == name) for name in (*LINEAR, "gp", "poisson")}
    if problem.model in LINEAR:
        return data | {"centred": int(problem.is_centred), "ratio_scale": problem.ratio_scale}
    priors = {"sigma": (0.0, 1.0)} | problem.hyperpriors
    data |= {f"on_{name}": [np.ravel(centre)[0], sd] for name, (centre, sd) in priors.items()}
    return data | {"jitter": LATENT_JITTER}


def nuts(problem, plan):
    model = _compiled("linear" if problem.model in LINEAR else "gp")
    # CmdStan cannot be stopped part-way with its draws kept, so a GP asks for fewer.
    draws = plan.draws if problem.model in LINEAR else min(plan.draws, plan.warmup)

    def sample(metric, seed):
        fit = model.sample(
            _data(problem),
            chains=CHAINS,
            parallel_chains=CHAINS,
            iter_warmup=plan.warmup,
            iter_sampling=draws,
            metric=metric,
            adapt_delta=problem.target_accept,
            seed=seed + 1,
            show_progress=False,
            timeout=GRACE * plan.seconds,
        )
        posterior = {
            name: fit.stan_variable(name).reshape(CHAINS, draws, -1) for name in problem.parameters
        }
        logs = "".join(Path(path).read_text() for path in fit.stdout_files)
        warmup, kept = (
            sum(map(float, re.findall(rf"(\S+) seconds \({part}\)", logs)))
            for part in ("Warm-up", "Sampling")
        )
        return Draws(posterior, fit.divergences.sum(), (warmup, kept, warmup + kept))

    return {metric: functools.partial(sample, metric) for metric in ("diag_e", "dense_e")}
