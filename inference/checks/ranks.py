"""ArviZ's rank R-hat and effective sample sizes, for many parameters at once.

ArviZ ranks each parameter three times over and transforms every lag, one parameter at a time,
which takes several times longer than sampling thousands of group effects.
"""

import functools
import threading

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

# Chains that mix well have lost their autocorrelation by one of these lags.
_LAGS = (12, 48)
# ArviZ silences warnings and then restores them. Two threads doing so would leave them silenced.
_IN_ARVIZ = threading.Lock()


@functools.lru_cache(maxsize=4)
def _half_rank_scores(count: int) -> np.ndarray:
    """Entry k is for the average rank k / 2 + 1."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalise each row, with ties averaged; and the rows sorted."""
    count = values.shape[1]
    order = values.argsort(axis=1)
    order += np.arange(0, values.size, count)[:, None]
    ordered, table = values.take(order), _half_rank_scores(count)
    is_first = np.ones(values.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    scores = np.empty(values.size)
    if is_first.all():
        scores[order] = table[::2]
    else:
        starts = np.flatnonzero(is_first)
        lengths = np.diff(starts, append=values.size)
        within = starts - starts // count * count
        scores[order.ravel()] = np.repeat(table[2 * within + lengths - 1], lengths)
    return scores.reshape(values.shape), ordered


def _rhat(chains: np.ndarray) -> np.ndarray:
    length, means = chains.shape[2], chains.mean(axis=2)
    within = (np.vecdot(chains, chains) - length * means**2).mean(axis=1) / (length - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def _correlation_time(chains: np.ndarray, lags: int) -> np.ndarray:
    """By Geyer's initial monotone sequence. It is NaN unless that ends within these lags."""
    count, halves, length = chains.shape
    means, padded = chains.mean(axis=2), np.zeros((count, halves, length + lags))
    np.subtract(chains, means[:, :, None], out=padded[:, :, :length])
    flat = padded.reshape(count, -1)
    shifted = np.lib.stride_tricks.sliding_window_view(flat, flat.shape[1] - lags, axis=1)
    covariances = np.vecdot(shifted[:, :1], shifted[:, :lags]) / (halves * length)
    variance = covariances[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlations = 1 - (covariances[:, :1] * length / (length - 1) - covariances) / variance
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    end = np.argmax(pairs <= 0, axis=1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(lags // 2) < end[:, None])
    time = 2 * kept.sum(axis=1) - 1 + np.maximum(correlations[np.arange(count), 2 * end], 0)
    return np.where(end > 0, time, np.nan)


def _effective_sizes(chains: np.ndarray) -> np.ndarray:
    total, sizes = chains[0].size, np.full(len(chains), np.nan)
    for lags in _LAGS:
        if (left := np.isnan(sizes)).any() and lags < chains.shape[2] - 3:
            time = _correlation_time(chains if left.all() else chains[left], lags)
            sizes[left] = total / np.maximum(time, 1 / np.log10(total))
    if (left := np.isnan(sizes)).any():
        with _IN_ARVIZ:
            sizes[left] = array_stats.ess(chains[left], method="identity")
    return sizes


def rank_statistics(values: np.ndarray) -> np.ndarray:
    """Rank R-hat, and the bulk and tail effective sample sizes, of split chains.

    `values` is parameters by chains by draws.
    """
    half = values.shape[2] // 2
    shape = (len(values), 2 * values.shape[1], half)
    split = np.stack([values[:, :, :half], values[:, :, -half:]], axis=2).reshape(len(values), -1)
    scores, ordered = _normal_scores(split)
    count = split.shape[1]
    median = ordered[:, count // 2 - 1 : count // 2 + 1].mean(axis=1, keepdims=True)
    folded, _ = _normal_scores(np.abs(split - median))
    tails = [1.0 * (split <= ordered[:, [int(prob * (count - 1))]]) for prob in (0.05, 0.95)]
    with np.errstate(all="ignore"):
        rhats = [_rhat(each.reshape(shape)) for each in (scores, folded)]
        sizes = [_effective_sizes(each.reshape(shape)) for each in (scores, *tails)]
    return np.array([np.fmax(*rhats), sizes[0], np.minimum(sizes[1], sizes[2])])
