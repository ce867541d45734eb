"""Fits side by side: several models on one table, or several samplers on one model."""

import time
import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from priorly import reports
from priorly.inference import GP_SAMPLERS, linear_samplers
from priorly.models import GP, InputError, Linear, likelihoods

from .fitting import fit
from .problems import require_model
from .result import FailedChecksWarning, Fit
from .views import View


def _require_comparable(fits: Mapping[str, Fit]) -> None:
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise InputError(
            "compare takes two or more fits by name, as in {'lasso': fit, 'gp': other}."
        )
    (first_name, first), *others = fits.items()
    for name, other in others:
        pair = f"{first_name!r} and {name!r}"
        if other.num_rows != first.num_rows:
            raise InputError(
                f"{pair} were fitted to different rows ({first.num_rows:,} and "
                f"{other.num_rows:,}). "
                "If missing values were dropped, drop the same rows before both fits."
            )
        if other.fingerprint != first.fingerprint:
            raise InputError(
                f"{pair} have different responses ({first.encoding.response} and "
                f"{other.encoding.response}) "
                "or different rows, so their densities cannot be compared."
            )
        binary = {
            getattr(f.predictor, "likelihood", None) is likelihoods.Bernoulli
            for f in (first, other)
        }
        if len(binary) > 1:
            raise InputError(
                f"Of {pair}, one gives probabilities and one densities, which cannot be compared."
            )


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Leave-one-out log density, best first, with each fit's gap to the best and its error."""
    _require_comparable(fits)
    loos = dict(
        sorted(((name, each.loo()) for name, each in fits.items()), key=lambda pair: -pair[1].elpd)
    )
    best_name, best = next(iter(loos.items()))
    rows = {}
    for name, loo in loos.items():
        # Large tables can be represented by different samples, whose errors do not cancel.
        error = np.hypot(loo.se, best.se)
        if np.array_equal(fits[name].rows.y, fits[best_name].rows.y):
            error = (
                np.std(loo.pointwise - best.pointwise)
                * loo.total_rows
                / np.sqrt(len(loo.pointwise))
            )
        rows[name] = {
            "elpd": loo.elpd,
            "se": loo.se,
            "difference": loo.elpd - best.elpd,
            "difference_se": error,
            "unreliable_rows": loo.unreliable_rows,
            "passed": fits[name].check().passed,
        }
    failed = [f"{name}: {each.check().headline}" for name, each in fits.items() if not each.check()]
    described = [
        f"{name}: {each.title}; {each.sampler} sampler; "
        f"{'; '.join(f'{k} {v}' for k, v in each.priors.items())}"
        for name, each in fits.items()
    ]
    return View.of(
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit"), *failed, *described
    )


def _applicable(model: Linear | GP, first: Any) -> list[str]:
    if isinstance(model, Linear):
        return [name for name in linear_samplers(first.in_force.family) if name != "exact"]
    return [name for name in GP_SAMPLERS if name != "surrogate" or first.approximation is None]


def compare_samplers(
    model: Linear | GP, data: Any, y: Any, *, report: str | PathLike | None = None, **options: Any
) -> pd.DataFrame:
    """One model under every sampler that applies: each one's error and its speed.

    `error` is the worst gap to exact mathematics, in Monte Carlo standard errors. `seconds` is the
    whole fit, after a short one has compiled it. `options` go to `fit`, and `report` names a page.
    """
    require_model(model)
    brief: dict[str, Any] = options | {"num_samples": 20, "num_warmup": 10}
    rows = {}
    with warnings.catch_warnings(category=FailedChecksWarning, action="ignore"):
        first = fit(model, data, y, **brief)
        for sampler in _applicable(model, first):
            fit(model, data, y, sampler=sampler, **brief)
            started = time.perf_counter()
            result = fit(model, data, y, sampler=sampler, **options)
            seconds, verdict = time.perf_counter() - started, result.check()
            table = verdict.table
            test = table[table.index.str.match("error against (closed|quad)|score")].iloc[0]
            size = table.loc["bulk effective sample size", "value"]
            rows[sampler] = {
                "passed": verdict.passed,
                "seconds": seconds,
                "ess_bulk": size,
                "ess_per_second": size / seconds,
                "error": test["value"],
                "error_limit": test["limit"],
                "against": test.name,
                "problems": " ".join(verdict.problems),
            }
    priors = (f"  {name}: {prior}" for name, prior in first.priors.items())
    view = View.of(
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("sampler"), first.title, *priors
    )
    if report is not None:
        reports.write_sampler_report(view, report, f"Samplers for {first.encoding.response}")
    return view
