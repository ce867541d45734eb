"""The distribution of a stationary kernel's frequencies (Bochner's theorem), by their length.

An isotropic spectrum is a uniform direction times a length. The lengths of the built-in kernels
have closed forms, and those of any other are recovered from its correlation.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from ..errors import InputError
from ..runtime import Array, compiled, to_numpy
from .stationary import Matern, RationalQuadratic, SquaredExponential, Stationary

# Bins of log length. At any distance that matters, the first is a constant and the last is noise.
_STEP, _HALF = 0.01, 2000
_CENTRES = _STEP * np.arange(-_HALF, _HALF + 1)
_EDGES = np.append(_CENTRES - _STEP / 2, _CENTRES[-1] + _STEP / 2)
_DISTANCES = np.exp(np.r_[-12:-3:0.1, -3:4:0.01, 4:12:0.1])
# The e-folds of the tail that dense data can expose, given the least noise that a GP allows.
_DEPTH = 28.0


def stratified(rng: np.random.Generator, count: int) -> np.ndarray:
    """One uniform number from each of `count` equal parts of (0, 1], in random order."""
    return (rng.permutation(count) + 1 - rng.random(count)) / count


def tail_heavy(rng: np.random.Generator, count: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Tail probabilities with importance weights, `share` of them uniform in their logarithm.

    Given dense and precise data, all the variance that is left lies far out in the spectrum.
    """
    place = stratified(rng, count)
    tail = np.exp(-_DEPTH * np.minimum(place / share, 1))
    tail = np.where(place > share, (place - share) / (1 - share), tail)
    return tail, 1 / (1 - share + share * (tail >= np.exp(-_DEPTH)) / (_DEPTH * tail))


class Lengths(NamedTuple):
    """Log lengths in falling order, with the log probability of exceeding each."""

    log_lengths: np.ndarray
    log_tails: np.ndarray
    variance: float

    @classmethod
    def of_bins(cls, masses: np.ndarray) -> "Lengths":
        tails = np.append(0, np.cumsum(masses[::-1])) / masses.sum()
        return cls(_EDGES[::-1], np.log(np.maximum(tails, 1e-300)), masses.sum())

    def exceeded_with(self, probability: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(np.log(probability), self.log_tails, self.log_lengths))


def _gamma_bins(shape: float, rate: float) -> np.ndarray:
    """The mass in each bin of the root of a gamma variable, with its tails in the end bins."""
    inner = rate * np.exp(2 * _EDGES[1:-1])
    below = np.diff(special.gammainc(shape, inner), prepend=0, append=1)
    above = -np.diff(special.gammaincc(shape, inner), prepend=1, append=0)
    return np.where(rate * np.exp(2 * _CENTRES) < shape, below, above)


@functools.lru_cache(maxsize=16)
def _chi_bins(dimension: int) -> np.ndarray:
    return _gamma_bins(dimension / 2, 0.5)


def _gaussian_mixture(scales: np.ndarray, dimension: int) -> np.ndarray:
    """The bins of a Gaussian vector's length, given the bins of its scale."""
    product = np.convolve(*(each * (each > 1e-30) for each in (scales, _chi_bins(dimension))))
    return np.add.reduceat(product, np.r_[0, _HALF + 1 : 3 * _HALF + 1])


@functools.lru_cache(maxsize=16)
def _closed_form(shape: float, inverted: bool, dimension: int) -> Lengths:
    """For a Gaussian whose variance, or else its inverse, is gamma with mean 1."""
    if np.isinf(shape):
        return Lengths.of_bins(_chi_bins(dimension))
    scales = _gamma_bins(shape, shape)
    return Lengths.of_bins(_gaussian_mixture(scales[::-1] if inverted else scales, dimension))


def _shell(phase: np.ndarray, dimension: int) -> np.ndarray:
    """The correlation of frequencies of one length, at that length times the distance."""
    return np.cos(phase) if dimension == 1 else special.hyp0f1(dimension / 2, -(phase**2) / 4)


@functools.lru_cache(maxsize=4)
def _bands(width: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Log-normal bands of lengths from 0.05 to 400: their bins, and their correlations."""
    bins, peaks = np.arange(_HALF - 340, _HALF + 640), np.arange(_HALF - 300, _HALF + 600, width)
    bands = special.softmax(-0.5 * ((peaks[:, None] - bins) / width) ** 2, axis=1)
    phases, where = np.unique(
        np.round(_CENTRES[bins, None] + np.log(_DISTANCES), 6), return_inverse=True
    )
    shells = _shell(np.minimum(np.exp(phases), 1e3), dimension)[where].reshape(len(bins), -1)
    # Further out a band's waves have cancelled, and the bins are too coarse to show it.
    resolved = np.exp(_CENTRES[peaks, None]) * _DISTANCES < np.pi / _STEP
    margins = (int(bins[0]), 2 * _HALF - int(bins[-1]))
    return np.pad(bands, [(0, 0), margins]), bands @ shells * resolved


@functools.lru_cache(maxsize=16)
def _recovered(values: tuple[float, ...], dimension: int) -> Lengths | None:
    """By non-negative least squares on the correlation at zero and at `_DISTANCES`.

    A correlation that holds in every dimension is a mixture of Gaussians (Schoenberg's theorem).
    One that oscillates, or ends at some distance, needs bands of lengths as well.
    """
    variance, drop = values[0], 1 - np.array(values[1:]) / values[0]
    if not np.isfinite(drop).all():
        return None
    near = np.argmax(drop > 1e-8)
    line = np.sqrt(2 * dimension * abs(drop[near])) / _DISTANCES[near]
    if np.abs(1 - _shell(line * _DISTANCES, dimension) - drop)[_DISTANCES < 100].max() < 1e-4:
        return Lengths(np.log([line, line]), np.array([-_DEPTH, 0.0]), variance)
    scales = np.arange(0, 2 * _HALF + 1, 20)
    gaussians = -np.expm1(-0.5 * (np.exp(_CENTRES[scales, None]) * _DISTANCES) ** 2)
    # Errors count relative to the drop from 1, on which the variance between close rows rests.
    unit = np.clip(drop, 1e-6, 1)
    for width, tolerance in ((0, 1e-7), (4, 1e-5), (2, 1e-2)):
        bands, correlations = (
            _bands(width, dimension) if width else (np.zeros((0, len(_CENTRES))), gaussians[:0])
        )
        design = np.vstack([gaussians, 1 - correlations]) / unit
        design = np.column_stack([design, np.full(len(design), 100.0)]).T
        target, norms = np.append(drop / unit, 100.0), np.linalg.norm(design, axis=0)
        shares = scipy.optimize.nnls(design / norms, target, maxiter=100 * len(norms))[0] / norms
        if np.abs(design @ shares - target).max() < tolerance:
            mixing = np.bincount(scales, shares[: len(scales)])
            masses = _gaussian_mixture(mixing, dimension) + shares[len(scales) :] @ bands
            return Lengths.of_bins(variance * masses)
    return None


@compiled
def _correlations(kernel: Stationary, distances: Array) -> Array:
    return kernel.correlation(distances**2)


def frequency_lengths(kernel: Stationary, dimension: int) -> Lengths:
    """At unit lengthscale, for a kernel whose hyperparameters are numbers."""
    stated = type(kernel).correlation
    if stated is SquaredExponential.correlation:
        return _closed_form(np.inf, False, dimension)
    if isinstance(kernel, Matern) and stated is Matern.correlation:
        return _closed_form(kernel.nu, True, dimension)
    if isinstance(kernel, RationalQuadratic) and stated is RationalQuadratic.correlation:
        return _closed_form(float(kernel.alpha), False, dimension)
    values = to_numpy(_correlations(kernel, np.append(0, _DISTANCES)))
    if (lengths := _recovered(tuple(values.tolist()), dimension)) is None:
        raise InputError(
            f"Functions cannot be drawn from {kernel.outline()}: no spectrum reproduces its "
            f"correlation within 1%. Check that it is a covariance in {dimension} dimension(s), "
            "and use Periodic for a pattern that repeats."
        )
    return lengths
