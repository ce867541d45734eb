"""ArviZ's rank R-hat and effective sample sizes, for many parameters at once.

ArviZ ranks each parameter three times over and transforms every lag, one parameter at a time,
which takes several times longer than sampling thousands of group effects. Importing it takes longer
than a small fit.
"""

import functools

import numpy as np
from scipy import special

# Chains that mix well have lost their autocorrelation by one of these lags.
_LAGS = (12, 48)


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


def _autocovariances(chains: np.ndarray, lags: int) -> np.ndarray:
    """Averaged over the chains. A few lags are cheaper one by one than by a Fourier transform."""
    count, halves, length = chains.shape
    padded = np.zeros((count, halves, length + lags))
    np.subtract(chains, chains.mean(axis=2, keepdims=True), out=padded[:, :, :length])
    if lags > _LAGS[-1]:
        size = 1 << (length + lags - 1).bit_length()
        power = np.sum(np.abs(np.fft.rfft(padded, size)) ** 2, axis=1)
        return np.fft.irfft(power, size)[:, :lags] / (halves * length)
    flat = padded.reshape(count, -1)
    shifted = np.lib.stride_tricks.sliding_window_view(flat, flat.shape[1] - lags, axis=1)
    return np.vecdot(shifted[:, :1], shifted[:, :lags]) / (halves * length)


def _correlation_time(chains: np.ndarray, lags: int, is_last: bool) -> np.ndarray:
    """By Geyer's initial monotone sequence. If that outlasts these lags it is NaN, or is cut
    short if they are the last."""
    count, _, length = chains.shape
    covariances = _autocovariances(chains, lags)
    variance = covariances[:, :1] + chains.mean(axis=2).var(axis=1, ddof=1, keepdims=True)
    correlations = 1 - (covariances[:, :1] * length / (length - 1) - covariances) / variance
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    has_ended = pairs <= 0
    has_ended[:, -1] |= is_last
    rows, end = np.arange(count), has_ended.argmax(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(lags // 2) < end[:, None])
    even = correlations[rows, 2 * end]
    time = 2 * kept.sum(axis=1) - 1 + np.where(pairs[rows, end] < 0, np.maximum(even, 0), even)
    return np.where(variance[:, 0] == 0, 1, np.where(has_ended.any(axis=1), time, np.nan))


def _effective_sizes(chains: np.ndarray) -> np.ndarray:
    total, times = chains[0].size, np.full(len(chains), np.nan)
    most = max((chains.shape[2] - 1) // 2 * 2, 2)
    for lags in (*(each for each in _LAGS if each < most), most):
        if (left := np.isnan(times)).any() and chains.shape[2] >= 4:
            times[left] = _correlation_time(
                chains if left.all() else chains[left], lags, lags == most
            )
    return total / np.maximum(times, 1 / np.log10(total))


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
