"""What `s()` and `gp()` share: fixed functions of the rows, times independent normal weights."""

import numpy as np

from ..hyperparameters import Values
from ..model import Term
from ..runtime import Array


class Curve(Term):
    """`prefix` starts the names of its sites."""

    prefix: str

    @property
    def weights_name(self) -> str:
        return f"{self.prefix}_weights"

    @property
    def variables(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.weights_name,)

    @property
    def hidden_variables(self) -> tuple[str, ...]:
        return self.weights_name, *self.hyperparameters()

    @property
    def curves(self) -> tuple["Curve", ...]:
        return (self,)

    @property
    def num_weights(self) -> int:
        raise NotImplementedError

    def features(self, X: np.ndarray) -> np.ndarray:
        """Rows by weights."""
        raise NotImplementedError

    def weight_sds(self, values: Values) -> Array:
        raise NotImplementedError

    def guesses(self, size: float, features: np.ndarray) -> list[dict[str, float]]:
        """Hyperparameters from which to climb: first those of a gentle curve of about this `size`,
        and then rougher ones, which could otherwise pass for noise."""
        raise NotImplementedError
