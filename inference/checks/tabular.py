"""The score identities at every draw, for the price of the plain model's gradient at a few."""

import operator

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer.util import unconstrain_fn

from priorly.models import Density, Labels, Model, Observed, Values, plain_model

from ..chains import Records
from ..passes import RowSum, Table
from ..targets.tabular import prior_density
from .exact import check_identities, map_draws, plain_score
from .verdict import Check

_LEAST_SCORED = 400
# Rows times draws, below which it costs nothing to score more draws than that.
_CHEAP = 100_000


def _free_values(plain: Density, values: Values) -> Values:
    with handlers.block():
        return unconstrain_fn(plain.model, (plain.problem,), {}, values)


def _prior_score(prior: Density, values: Values) -> Values:
    return plain_score(prior, values)[1]


def _rows_score(model: Model, rows: Observed, values: Values) -> Values:
    whole = plain_score(Density(plain_model, (model, rows)), values)[1]
    return jax.tree.map(operator.sub, whole, _prior_score(prior_density(model, rows), values))


def _joined(sites: Records) -> np.ndarray:
    parts = [
        each.reshape(*each.shape[:2], np.prod(each.shape[2:], dtype=int)) for each in sites.values()
    ]
    return np.concatenate(parts, axis=2)


def check_table_scores(model: Model, table: Table, draws: Records, labels: Labels) -> Check:
    """The other draws get the score of a Gaussian like them, and the scored ones carry its error
    for their neighbours too. That is the difference estimator of survey sampling: a poor Gaussian
    adds noise, which the test allows for, and no bias."""
    prior = prior_density(model, table.rows)
    free = map_draws(_free_values, prior, draws, 0.0)
    chains, count = next(iter(free.values())).shape[:2]
    wanted = max(_LEAST_SCORED, _CHEAP // table.num_rows)
    stride = max(chains * count // wanted, 1)
    some = {name: each[:, ::stride] for name, each in draws.items()}
    pooled = {name: np.concatenate(each) for name, each in some.items()}
    of_rows = table.total(RowSum(_rows_score, model, pooled, 64, 100))
    of_prior = map_draws(_prior_score, prior, some, 0.0)
    exact = _joined({k: of_prior[k] + of_rows[k].reshape(of_prior[k].shape) for k in free})

    scores = _gaussian_scores(_joined(free))
    scores[:, ::stride] += count / exact.shape[1] * (exact - scores[:, ::stride])
    sizes = [each[0, 0].size for each in free.values()]
    parts = np.split(scores, np.cumsum(sizes)[:-1], axis=2)
    shaped = {k: part.reshape(free[k].shape) for k, part in zip(free, parts, strict=True)}
    return check_identities(free, shaped, labels)


def _gaussian_scores(positions: np.ndarray) -> np.ndarray:
    offsets = np.nan_to_num(np.concatenate(positions - positions.mean(axis=(0, 1))))
    sds = np.sqrt(np.mean(offsets**2, axis=0)) + 1e-300
    offsets /= sds
    precision = np.linalg.pinv(offsets.T @ offsets / len(offsets), hermitian=True)
    return -(offsets @ precision / sds).reshape(positions.shape)
