"""One model under every sampler that applies."""

import time
import warnings
from os import PathLike
from typing import Any

import pandas as pd

from priorly import reports
from priorly.models import GP, Linear

from ..fitting import fit
from ..results.fit import FailedChecksWarning
from ..results.views import View


def compare_samplers(
    model: Linear | GP, data: Any, y: Any, *, report: str | PathLike | None = None, **options: Any
) -> pd.DataFrame:
    """One model under every sampler that applies: each one's error and its speed.

    `error` is the worst gap to exact mathematics, in Monte Carlo standard errors. `seconds` is the
    whole fit, after a short one has compiled it. `options` go to `fit`, and `report` names a page.
    """
    brief: dict[str, Any] = options | {"num_samples": 20, "num_warmup": 10}
    rows = {}
    with warnings.catch_warnings(category=FailedChecksWarning, action="ignore"):
        first = fit(model, data, y, **brief)
        for sampler in (name for name in first.plan.samplers if name != "exact"):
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
