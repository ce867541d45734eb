"""Priors on the coefficients of a linear model, and textbook priors on sigma."""

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import numpyro
import numpyro.distributions as dist

from .errors import InputError
from .hyper import Power, SquareRoot, TextbookPrior
from .runtime import Array

__all__ = ["Flat", "Gaussian", "Horseshoe", "Jeffreys", "Laplace", "OnSquare"]


class CoefficientPrior:
    """Independent, equal priors on weights, which the design maps to coefficients."""

    family: ClassVar[str]
    # The sd, at unit scale, of the Gaussian that stands in for this prior when preconditioning.
    stand_in_sd: ClassVar[float] = 1.0

    @staticmethod
    def site(mean: Array, scale: Array, penalized: Array) -> Array:
        """Inside a NumPyro model: the coefficients, flat where not `penalized`."""
        return numpyro.sample("coef", dist.Normal(mean, scale).mask(penalized))


@dataclass(frozen=True)
class Flat(CoefficientPrior, TextbookPrior):
    """A constant density: on the coefficients, or on a positive hyperparameter such as sigma."""

    family = "flat"

    def as_distribution(self) -> dist.Distribution:
        return Power(np.float64(0))


@dataclass(frozen=True)
class Jeffreys(TextbookPrior):
    """p(sigma) ∝ 1 / sigma, which is also p(sigma²) ∝ 1 / sigma²."""

    def as_distribution(self) -> dist.Distribution:
        return Power(np.float64(-1))


@dataclass(frozen=True)
class OnSquare(TextbookPrior):
    """A prior on the square, such as `OnSquare(InverseGamma(2, 1))` on the noise variance."""

    distribution: Any

    def as_distribution(self) -> dist.Distribution:
        square = self.distribution
        if isinstance(square, TextbookPrior):
            square = square.as_distribution()
        if not isinstance(square, dist.Distribution):
            raise InputError(f"OnSquare takes a NumPyro distribution, not {square!r}.")
        return SquareRoot(square)


@dataclass(frozen=True, eq=False)
class ScaledPrior(CoefficientPrior):
    """A prior with a `scale`, or a `ratio`, which is scale / sigma."""

    scale: Any = None
    _: KW_ONLY
    ratio: Any = None

    def __post_init__(self) -> None:
        if self.scale is not None and self.ratio is not None:
            raise InputError("Give the prior a scale or a ratio (scale / sigma), not both.")

    @property
    def is_default(self) -> bool:
        return self.scale is None and self.ratio is None

    def typical_ratio(self, rows: int, columns: int) -> float:
        """On standardised inputs: the ratio at which signal and noise are about equal."""
        return 1 / (self.stand_in_sd * np.sqrt(columns))


@dataclass(frozen=True, eq=False)
class Gaussian(ScaledPrior):
    """coef ~ Normal(mean, scale² · cov). Its mode is ridge regression.

    With `cov`, the scale is 1 unless stated.
    """

    family = "gaussian"
    _: KW_ONLY
    mean: Any = 0
    cov: Any = None

    @property
    def is_default(self) -> bool:
        return super().is_default and self.cov is None and not np.any(self.mean)


@dataclass(frozen=True, eq=False)
class Laplace(ScaledPrior):
    """p(coef) ∝ exp(-|coef| / scale). Its mode is the lasso."""

    family = "laplace"
    stand_in_sd = 2**0.5

    @staticmethod
    def site(mean: Array, scale: Array, penalized: Array) -> Array:
        return numpyro.sample("coef", dist.Laplace(mean, scale).mask(penalized))


@dataclass(frozen=True, eq=False)
class Horseshoe(ScaledPrior):
    """coef ~ Normal(0, scale · local), local ~ HalfCauchy(1): most near zero, a few left alone.

    `expected_nonzero` centres the default prior on the ratio. It is a tenth of the columns unless
    stated, but at least 1 and at most a fifth of the rows.
    """

    family = "horseshoe"
    _: KW_ONLY
    expected_nonzero: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expected_nonzero is None:
            return
        if not self.is_default:
            raise InputError("Give the horseshoe one of scale, ratio and expected_nonzero.")
        if not isinstance(self.expected_nonzero, numbers.Real) or not self.expected_nonzero > 0:
            raise InputError(f"expected_nonzero must be above 0, not {self.expected_nonzero!r}.")

    def typical_ratio(self, rows: int, columns: int) -> float:
        usual = min(max(1.0, min(columns / 10, rows / 5)), columns / 2)
        nonzero = self.expected_nonzero or usual
        if nonzero >= columns:
            raise InputError(
                f"expected_nonzero={nonzero} must be less than the {columns} penalised columns."
            )
        return nonzero / (columns - nonzero) / np.sqrt(rows)

    @staticmethod
    def site(mean: Array, scale: Array, penalized: Array) -> Array:
        # Not centred, since the centred density has no finite gradient moments.
        local = numpyro.sample("local", dist.HalfCauchy(np.ones(len(mean))))
        unit = numpyro.sample("unit", dist.Normal(np.zeros(len(mean))).mask(penalized))
        return numpyro.deterministic("coef", mean + unit * (scale * local) ** penalized)


FAMILIES: dict[str, type[CoefficientPrior]] = {
    prior.family: prior for prior in (Gaussian, Laplace, Horseshoe, Flat)
}
