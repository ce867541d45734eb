"""Several models of one table, side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from priorly.models import InputError

from ..results.fit import Fit
from ..results.views import View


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
        if len({f.model.likelihood.response == "real" for f in (first, other)}) > 1:
            raise InputError(
                f"Of {pair}, one gives probabilities and one densities, which cannot be compared."
            )
        if other.num_rows != first.num_rows:
            raise InputError(
                f"{pair} were fitted to different rows ({first.num_rows:,} and "
                f"{other.num_rows:,}). "
                "If missing values were dropped, drop the same rows before both fits."
            )
        if other.problem.fingerprint != first.problem.fingerprint:
            raise InputError(
                f"{pair} have different responses ({first.encoding.response} and "
                f"{other.encoding.response}) "
                "or different rows, so their densities cannot be compared."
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
    failed += [
        f"{name}: leave-one-out is UNRELIABLE for {loo.unreliable_rows:,} row(s), which tends to "
        "flatter a fit. Do not rely on this order until cross_validate confirms it."
        for name, loo in loos.items()
        if loo.unreliable_rows
    ]
    described = [
        f"{name}: {each.title}; {each.sampler} sampler; "
        f"{'; '.join(f'{k} {v}' for k, v in each.priors.items())}"
        for name, each in fits.items()
    ]
    return View.of(
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit"), *failed, *described
    )
