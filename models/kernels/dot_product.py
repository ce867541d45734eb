"""The kernel of linear functions."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

from ..hyperparameters import log_normal
from ..runtime import Array, pytree
from .base import Elementary, Spread


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class DotProduct(Elementary):
    """Σⱼ aⱼ bⱼ / lengthscaleⱼ²: a linear function whose slopes have sd amplitude / lengthscale.

    With both omitted it acts on standardised inputs. With only `amplitude` stated the lengthscale
    is 1.
    """

    ignores_constants = False
    _: KW_ONLY
    _centre: Array = 0.0

    def with_defaults(self, spread: Spread) -> Self:
        adaptive = self.lengthscale is None and self.amplitude is None
        own = replace(self, _centre=spread.X.mean(axis=0) * adaptive)
        if spread.amplitude is not None and self.lengthscale is not None:
            own = own.unless_stated(amplitude=log_normal(spread.amplitude, 3.0))
        own = own.unless_stated(lengthscale=spread.reach if adaptive else 1.0)
        return Elementary.with_defaults(own, spread)

    def unit_covariance(self, a: Array, b: Array) -> Array:
        lengthscale = self.by_column(self.lengthscale)
        return ((a - self._centre) / lengthscale) @ ((b - self._centre) / lengthscale).T
