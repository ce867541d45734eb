"""Several models of one table, side by side."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from priorly.inference import Loo
from priorly.models import InputError

from ..results.expectations import log_jacobian
from ..results.fit import Fit
from ..results.heading import Heading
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
        if other.problem.fingerprint != first.problem.fingerprint and not _share_a_response(
            first, other
        ):
            raise InputError(
                f"{pair} have different responses ({first.encoding.response} and "
                f"{other.encoding.response}) "
                "or different rows, so their densities cannot be compared."
            )


def _original(fit: Fit) -> np.ndarray:
    return fit.encoding.inverse("original")(fit.rows.y)


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-9, 1e-9 * np.std(first))


def _share_a_response(first: Fit, second: Fit) -> bool:
    """Whether they differ only in a transform that can be undone, as `log(y)` and `y` do."""
    encodings = first.encoding, second.encoding
    if not any(each.is_transformed for each in encodings):
        return False
    if not all(each.is_transformed or each.schema.formula.response.is_column for each in encodings):
        return False
    if _are_close(_original(first), _original(second)):
        return True
    # Two samples of a large table need not be of the same rows, but both fits saw its extremes.
    one, other = (x.audit.extremes.get(x.inverse("original").name) for x in encodings)
    are_samples = min(len(first.rows.y), len(second.rows.y)) < first.num_rows
    if not (are_samples and one and other and (one.low, one.high) == (other.low, other.high)):
        return False
    return bool(stats.ks_2samp(_original(first), _original(second), method="asymp").pvalue > 1e-6)


def _original_loo(fit: Fit) -> Loo:
    """With the Jacobian of the response's transform."""
    loo, inverse = fit.loo(), fit.encoding.inverse("original")
    gain = log_jacobian(inverse, fit.model.likelihood, fit.rows.y)
    return replace(loo, pointwise=loo.pointwise + gain)


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Leave-one-out log density, best first, with each fit's gap to the best and its error.

    Fits that transform the response differently are compared on its original scale.
    """
    _require_comparable(fits)
    is_mixed = len({each.problem.fingerprint for each in fits.values()}) > 1
    loos = {name: _original_loo(each) if is_mixed else each.loo() for name, each in fits.items()}
    responses = {name: _original(each) if is_mixed else each.rows.y for name, each in fits.items()}
    loos = dict(sorted(loos.items(), key=lambda pair: -pair[1].elpd))
    best_name, best = next(iter(loos.items()))
    rows = {}
    for name, loo in loos.items():
        # Large tables can be represented by different samples, whose errors do not cancel.
        error = np.hypot(loo.se, best.se)
        if _are_close(responses[name], responses[best_name]):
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
    scale = "The fits transform the response differently, so densities are on its original scale."
    heading = Heading.of_several(fits, *failed, scale * is_mixed)
    return View.of(pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit"), heading)
