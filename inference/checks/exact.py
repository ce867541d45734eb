"""Draws against exact mathematics, with errors in units of Monte Carlo standard error."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer.util import potential_energy, unconstrain_fn
from scipy import special

from priorly.models import Density, map_rows, row_blocks

from ..chains import STATS, TUNING, Records
from ..thinning import evenly_spaced
from .convergence import Labels, by_parameter, parameter_blocks, parameter_names
from .verdict import Check

# The chance that a correct sampler fails one family of tests, however many parameters it has.
FALSE_ALARM_RATE = 5e-4
_BATCHES = 40
_AT_ONCE = 256  # parameters, so that temporary arrays stay small
_ADVICE = (
    "If the other checks pass, the sampler is at fault, and more draws will not help: "
    "name another sampler, and please report this."
)


def standard_errors_off(series: np.ndarray, least_variance: float = 0.0) -> np.ndarray:
    """How far each series' mean is from zero. `series` is tests by chains by draws.

    The standard error comes from batch means. The result is on the normal scale, so that the
    error of that estimate is allowed for.
    """
    tests, chains, draws = series.shape
    per_chain = min(-(-_BATCHES // chains), draws)
    length = draws // per_chain
    batches = series[:, :, : per_chain * length].reshape(tests, -1, length).mean(axis=2)
    count = batches.shape[1]
    variance = np.maximum(batches.var(axis=1, ddof=1), least_variance / length) / count
    with np.errstate(all="ignore"):
        t = batches.mean(axis=1) / np.sqrt(variance)
    tail = np.maximum(special.stdtr(count - 1, -np.abs(t)), 1e-300)
    return -np.sign(t) * special.ndtri(tail)


def _worst(
    name: str, errors: np.ndarray, names: list[str], claim: str, advice: str = _ADVICE
) -> Check:
    limit = -special.ndtri(FALSE_ALARM_RATE / (2 * len(errors)))
    worst = int(np.argmax(np.abs(errors)))
    problem = f"The draws {claim} in {{where}}, by {{value:.1f}} standard errors. {advice}"
    return Check.at_most(name, abs(errors[worst]), limit, names[worst], problem)


def check_quantiles(
    method: str, names: list[str], values: np.ndarray, quantiles: np.ndarray
) -> Check:
    """Half of the draws must fall below each exact median, and 80% in each exact 80% interval.

    `quantiles` holds the exact 10%, 50% and 90% points by parameter. Moments may not exist.
    """
    parts = []
    for block in row_blocks(len(names), _AT_ONCE):
        own, (low, median, high) = values[block], quantiles[:, block, None, None]
        shares = ((own <= median) - 0.5, ((own > low) & (own <= high)) - 0.8)
        parts.append([standard_errors_off(each, least_variance=0.1) for each in shares])
    varies = quantiles[0] < quantiles[2]
    names = np.array(names)[varies].tolist()
    tested = [f"the {aspect} of {name}" for aspect in ("median", "spread") for name in names]
    errors = np.hstack(parts)[:, varies].ravel()
    return _worst(f"error against {method}", errors, tested, f"miss the {method}")


def plain_score(plain: Density, values: dict[str, Any]) -> tuple[dict, dict]:
    # NumPyro's own transforms, so that a wrong Jacobian of ours cannot cancel.
    arguments = (plain.problem,)
    with handlers.block():
        free = unconstrain_fn(plain.model, arguments, {}, values)
        return free, jax.grad(lambda z: -potential_energy(plain.model, arguments, {}, z))(free)


def site_draws(records: Records) -> Records:
    """The records that are values of the model's sites."""
    return {name: each for name, each in records.items() if name not in (*STATS, *TUNING)}


def spaced(draws: Records, total: int) -> Records:
    """About `total` of the draws, evenly spaced along each chain."""
    chains, count = next(iter(draws.values())).shape[:2]
    wanted = min(count, -(-total // chains))
    return {name: values[:, evenly_spaced(count, wanted)] for name, values in draws.items()}


def map_draws(function: Callable[..., Any], shared: Any, draws: Records, cost: float) -> Any:
    """`map_rows` over chains and draws."""
    leading = next(iter(draws.values())).shape[:2]
    rows = {name: each.reshape(np.prod(leading), *each.shape[2:]) for name, each in draws.items()}
    mapped = map_rows(function, shared, rows, cost)
    return jax.tree.map(lambda each: each.reshape(*leading, *each.shape[1:]), mapped)


def check_scores(plain: Density, draws: Records, labels: Labels, cost: float = 0.0) -> Check:
    """E[g ∂log p + ∂g] = 0 under the plain model's density, for an even g and an odd one.

    These hold for every model, but they cannot see a mode that was missed. Each g fades in the
    tails, whose rare, large terms would raise false alarms.
    """
    free, scores = map_draws(plain_score, plain, draws, cost)
    return check_identities(free, scores, labels)


def check_identities(
    positions: Records, gradients: Records, labels: Labels, advice: str = _ADVICE
) -> Check:
    """`check_scores`, from each site's unconstrained draws and the log density's gradients."""
    sizes = {name: each[0, 0].size for name, each in positions.items()}
    # A site whose coordinates are fewer than its values cannot name them.
    labels = {k: v for k, v in labels.items() if len(v) == sizes.get(k)}
    names, parts, overall = parameter_names(positions, labels), [], 0.0
    for pair in zip(*(parameter_blocks(x, _AT_ONCE) for x in (positions, gradients)), strict=True):
        free, scores = (by_parameter(each, {})[1].astype(float, copy=False) for each in pair)
        z = free - free.mean(axis=(1, 2), keepdims=True)
        width = 2 * np.sqrt(np.mean(z * z, axis=(1, 2), keepdims=True)) + 1e-300
        z /= width
        even = 1 / (1 + z * z)
        centre = even * (width * scores - 2 * z * even)
        spread = z * centre + even
        parts.append([standard_errors_off(centre), standard_errors_off(spread)])
        # Correlation blurs each parameter's own test of spread, but not their sum.
        overall = overall + spread.sum(axis=0, keepdims=True)
    tested = [f"the {aspect} of {name}" for aspect in ("centre", "spread") for name in names]
    errors = np.append(np.hstack(parts), standard_errors_off(np.asarray(overall)))
    tested.append("the overall spread")
    return _worst("score identities", errors, tested, "break an identity", advice)
