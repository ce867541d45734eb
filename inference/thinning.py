"""A few draws that stand for many, where each one costs a factorisation.

They are chosen to match the mean and spread of all the draws, and their density. Whatever varies
smoothly over a posterior is then averaged about as well as by several times as many at random.
"""

import numpy as np

from priorly.models import Values

_CANDIDATES, _EXCHANGE_ROUNDS = 1000, 4


def evenly_spaced(total: int, count: int) -> np.ndarray:
    return np.arange(count) * total // count


def _similarities(draws: Values) -> np.ndarray:
    """Between each pair of draws: a kernel with a linear, a quadratic and a local part."""
    columns = np.column_stack([each.reshape(len(each), -1) for each in draws.values()])
    is_scale = (columns > 0).all(axis=0)
    columns[:, is_scale] = np.log(columns[:, is_scale])
    z = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-300)
    products, squares = z @ z.T, z**2 @ (z**2).T
    halves = products.diagonal() / 2
    nearness = np.exp((products - halves - halves[:, None]) / z.shape[1])
    return 4 * products + (squares + products**2 / z.shape[1]) / 2 + z.shape[1] * nearness


def representative(draws: Values, count: int) -> np.ndarray:
    """The places of `count` draws, each exchanged in turn for the one that suits the rest best."""
    total = len(next(iter(draws.values())))
    candidates = evenly_spaced(total, min(total, _CANDIDATES))
    if 4 * count > len(candidates):
        return evenly_spaced(total, count)
    kernel = _similarities({name: each[candidates].astype(float) for name, each in draws.items()})
    chosen = evenly_spaced(len(candidates), count)
    # Twice this, plus a draw's own similarity, is what taking it adds to the squared discrepancy.
    excess = kernel[chosen].sum(axis=0) - count * kernel.mean(axis=0)
    for place in np.tile(np.arange(count), _EXCHANGE_ROUNDS):
        excess -= kernel[chosen[place]]
        losses = 2 * excess + kernel.diagonal()
        losses[np.delete(chosen, place)] = np.inf
        chosen[place] = np.argmin(losses)
        excess += kernel[chosen[place]]
    return candidates[np.sort(chosen)]
