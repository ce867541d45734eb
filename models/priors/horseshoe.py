"""The horseshoe prior, with the mixture form of Makalic and Schmidt, "A simple sampler for the
horseshoe estimator"."""

import numbers
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
import numpyro.distributions as dist

from ..errors import InputError
from ..runtime import Array, pytree
from .base import ScaleMixture, Units


@pytree
@dataclass(frozen=True, eq=False)
class Horseshoe(ScaleMixture):
    """coef ~ Normal(0, scale · local), local ~ HalfCauchy(1): most near zero, a few left alone.

    `expected_nonzero` centres the default prior on the ratio. It is a tenth of the columns unless
    stated, but at least 1 and at most a fifth of the rows.
    """

    name = "horseshoe"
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

    def unit(self) -> dist.Distribution:
        return dist.Normal(0.0, 1.0, validate_args=False)

    def local(self) -> dist.Distribution:
        return dist.HalfCauchy(1.0, validate_args=False)

    def why_no_mode(self) -> str:
        return "The horseshoe has no MAP: its density is infinite at zero."

    def typical_ratio(self, rows: int, columns: int) -> float:
        usual = min(max(1.0, min(columns / 10, rows / 5)), columns / 2)
        nonzero = self.expected_nonzero or usual
        if nonzero >= columns:
            raise InputError(
                f"expected_nonzero={nonzero} must be less than the {columns} penalised columns."
            )
        return nonzero / (columns - nonzero) / np.sqrt(rows)

    def bound(self, units: Units) -> Self:
        plain = replace(self, expected_nonzero=None)
        # The default follows the typical ratio over the inputs' unit, so this moves it there.
        expected, usual = (each.typical_ratio(units.rows, units.columns) for each in (self, plain))
        return ScaleMixture.bound(plain, units._replace(input=units.input * (usual / expected)))

    def mixing_noise(self, rng: np.random.Generator, count: int, size: int) -> np.ndarray:
        return rng.standard_exponential((count, 6, size))

    def mixing_variances(self, magnitudes: Array, old: Array, noise: Array) -> Array:
        """A half-Cauchy's square is an inverse-gamma mixture of inverse gammas: alternate them."""
        variances = old
        for first, second in noise.reshape(len(noise) // 2, 2, -1):
            variances = (first * variances / (1 + variances) + magnitudes**2 / 2) / second
        return variances
