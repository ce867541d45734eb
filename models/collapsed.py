"""The linear model on compressed rows, with what is Gaussian integrated out."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from scipy import linalg

from .errors import InputError
from .flat import FlatModel
from .hyper import is_inferred
from .linear import Regression, Scales
from .linear_priors import LinearPriors
from .priors import FAMILIES
from .runtime import Array, pad_rows, padded_size
from .summary import Summary, triangular_factor


class Spectrum(NamedTuple):
    """b = A w + noise, through the decomposition A = U diag(singular) Vᵀ.

    The methods are for w ~ Normal(0, scale² I), and work on NumPy or JAX arrays.
    """

    singular: Array
    projected: Array  # Uᵀb
    vectors: Array  # V
    unexplained: Array  # the squared length of b outside U
    freedom: Array  # the rows, less the flat coefficients

    def shrinkage(self, sigma: Array, scale: Array) -> Array:
        return 1 / (1 + (scale / sigma * self.singular) ** 2)

    def log_evidence(self, sigma: Array, scale: Array) -> Array:
        shrinkage = self.shrinkage(sigma, scale)
        squares = self.unexplained + shrinkage @ self.projected**2
        return log_likelihood(squares, self.freedom, sigma) + 0.5 * jnp.log(shrinkage).sum()

    def posterior(self, sigma: Array, scale: Array) -> tuple[Array, Array]:
        """The means and sds of Vᵀw. Other directions keep their prior."""
        variance = scale**2 * self.shrinkage(sigma, scale)
        return variance * self.singular * self.projected / sigma**2, variance**0.5

    def weights(self, sigma: Array, scale: Array, normal: Array) -> Array:
        """A posterior draw of w from standard normal numbers."""
        mean, sd = self.posterior(sigma, scale)
        return scale * normal + (mean + (sd - scale) * (normal @ self.vectors)) @ self.vectors.T

    @property
    def rows(self) -> Array:
        """UᵀA, whose response is `projected`."""
        return (self.vectors * self.singular).T


def log_likelihood(squares: Array, rows: Array, sigma: Array) -> Array:
    return -0.5 * (squares / sigma**2 + rows * jnp.log(2 * jnp.pi * sigma**2))


def collapsed_model(problem: tuple[Scales, Spectrum]) -> None:
    scales, spectrum = problem
    numpyro.factor("y", spectrum.log_evidence(*scales.sample()))


class FlatBlock(NamedTuple):
    """The flat coefficients given the weights: `base - coupling @ w + sigma · root @ normal`."""

    base: Array
    coupling: Array
    root: Array

    def draw(self, weights: Array, sigma: Array, normal: Array) -> Array:
        return self.base - weights @ self.coupling.T + sigma * (normal @ self.root.T)


@dataclass(frozen=True, eq=False)
class Compressed:
    """A linear model in working coordinates: the intercept, the other flat ones, then the weights.

    `offset + to_reported @ working` is the user's `[intercept, *coef]`.
    """

    priors: LinearPriors
    summary: Summary
    flat_rows: np.ndarray
    spectrum: Spectrum
    offset: np.ndarray
    to_reported: np.ndarray
    fits_exactly: bool

    @classmethod
    def of(cls, priors: LinearPriors, summary: Summary) -> "Compressed":
        root = priors.root
        to_coef = priors.basis * root if root.ndim == 1 else priors.basis @ root
        order = np.argsort(priors.penalized, kind="stable")
        to_coef, centre = to_coef[:, order], priors.basis @ priors.mean
        factor = summary.factor.copy() if priors.intercept else summary.uncentred()
        means = summary.means * priors.intercept
        factor[0, 1:] *= not priors.intercept
        X, y = factor[:, 1:-1], factor[:, -1]
        ones = factor[:, : int(priors.intercept)]
        factor = triangular_factor(np.column_stack([ones, X @ to_coef, y - X @ centre]))
        flats = ones.shape[1] + int((~priors.penalized).sum())
        _require_identified(priors, factor, flats, summary.rows)

        spectrum = _decompose(factor[flats:, flats:], summary.rows - flats)
        rounding = 1e-28 * (y @ y + summary.total_weight * means[-1] ** 2)
        least = spectrum.freedom * priors.noise_floor**2
        overdetermined = spectrum.freedom > np.count_nonzero(spectrum.singular)
        exact = bool(overdetermined and spectrum.unexplained <= max(rounding, least))
        if exact:
            spectrum = spectrum._replace(unexplained=np.float64(least))

        to_reported = np.zeros((1 + len(centre), factor.shape[1] - 1))
        to_reported[0, : ones.shape[1]] = 1.0
        to_reported[:, ones.shape[1] :] = np.vstack([-means[:-1] @ to_coef, to_coef])
        offset = np.append(means[-1] - means[:-1] @ centre, centre)
        return cls(priors, summary, factor[:flats], spectrum, offset, to_reported, exact)

    @cached_property
    def flat_block(self) -> FlatBlock:
        flats = len(self.flat_rows)
        right = np.hstack([np.eye(flats), self.flat_rows[:, flats:]])
        solved = linalg.solve_triangular(self.flat_rows[:, :flats], right)
        return FlatBlock(solved[:, -1], solved[:, flats:-1], solved[:, :flats])

    @cached_property
    def regression(self) -> Regression:
        """The problem for `regression_model`, on a few rows that stand for all."""
        flats, spectrum, first = len(self.flat_rows), self.spectrum, int(self.priors.intercept)
        rows = np.zeros((flats + len(spectrum.singular) + 1, self.flat_rows.shape[1]))
        rows[:flats] = self.flat_rows
        rows[flats:-1, flats:] = np.column_stack([spectrum.rows, spectrum.projected])
        rows[-1, -1] = np.sqrt(spectrum.unexplained)
        penalized = np.sort(self.priors.penalized)
        return Regression(
            FAMILIES[self.priors.family],
            self.priors.scales,
            mean=np.zeros(len(penalized)),
            root=np.ones(len(penalized)),
            penalized=penalized,
            ones=rows[:, 0] if first else None,
            X=rows[:, first:-1],
            y=rows[:, -1],
            hidden_rows=np.float64(self.summary.rows - len(rows)),
            log_weight=np.float64(self.summary.log_weight),
        )

    @cached_property
    def stand_in(self) -> Spectrum:
        """The spectrum under a Gaussian prior like the model's, which it is if that is Gaussian."""
        sd = FAMILIES[self.priors.family].stand_in_sd
        return self.spectrum._replace(singular=self.spectrum.singular * sd)

    @property
    def collapsed(self) -> FlatModel:
        return FlatModel(collapsed_model, (self.priors.scales, self.stand_in))

    @property
    def is_gaussian(self) -> bool:
        return self.priors.family in ("gaussian", "flat")

    @property
    def notes(self) -> tuple[str, ...]:
        if not (self.fits_exactly and is_inferred(self.priors.scales.sigma)):
            return self.priors.notes
        exact = "The inputs explain the response exactly"
        floor = f", so sigma is held near {self.priors.noise_floor:.2g}"
        return (*self.priors.notes, f"{exact}{floor if self.priors.noise_floor else ''}.")

    def reported(self, working: np.ndarray) -> dict[str, np.ndarray]:
        values = self.offset + working @ self.to_reported.T
        intercept = {"intercept": values[..., 0]} if self.priors.intercept else {}
        return {**intercept, "coef": values[..., 1:]}


def _decompose(rows: np.ndarray, freedom: int) -> Spectrum:
    A, b = rows[:, :-1], rows[:, -1]
    left, singular, right = np.linalg.svd(A, full_matrices=False)
    # Rank is judged with equal column lengths, so that units do not decide it.
    lengths = np.abs(right) @ np.linalg.norm(A, axis=0)
    singular = np.where(singular > 1e-13 * lengths, singular, 0.0)
    projected = np.where(singular > 0, left.T @ b, 0.0)
    unexplained = np.sum((b - left @ projected) ** 2)
    size = min(A.shape[1], padded_size(len(singular)))
    singular, projected, right = (pad_rows(part, size) for part in (singular, projected, right))
    return Spectrum(singular, projected, right.T, unexplained, np.float64(freedom))


def _require_identified(priors: LinearPriors, factor: np.ndarray, flats: int, rows: int) -> None:
    fix = "Remove columns, or give them a proper prior such as 'gaussian'."
    if rows < flats:
        raise InputError(
            f"{rows} rows cannot determine {flats} coefficients that have flat priors, so the "
            f"posterior is improper. {fix}"
        )
    block = factor[:flats, :flats]
    repeated = np.abs(np.diagonal(block)) <= 1e-11 * np.linalg.norm(block, axis=0)
    if repeated.any():
        column = np.flatnonzero(~priors.penalized)[np.argmax(repeated) - priors.intercept]
        raise InputError(
            f"Column {priors.names_in(np.array([column]))[-1]!r} is a combination of other columns "
            f"and has a flat prior, so the posterior is improper. {fix}"
        )
