"""A Gaussian process with its data, in a form that can integrate the function out."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import numpyro

from .hyperparameters import Values
from .kernels import Kernel
from .model import Model
from .runtime import Array

# The variable that an approximate GP samples in place of f, unless the noise is Gaussian: standard
# normal numbers, which the solver's `prior_root` turns into the weights of its `features`.
WHITE_WEIGHTS = "f_white"


class Belief(NamedTuple):
    """A Gaussian over eta at some rows.

    `spread` is its covariance, or just the diagonal, or None where each draw fixes eta.
    """

    mean: Array
    spread: Array

    def at(self, rows: slice | np.ndarray) -> "Belief":
        """Of a belief that is draws by rows."""
        return Belief(*(each if each is None else each[:, rows] for each in self))


class Solver(Protocol):
    """Observations of f under Gaussian noise. `values` has `mean`, and `sigma` unless it is 1."""

    @property
    def cost(self) -> float:
        """Rough seconds for one `log_evidence`."""

    def require_inside(self, X: np.ndarray) -> None:
        """Refuse new rows at which predictions would not hold."""

    def log_evidence(self, kernel: Kernel, values: Values) -> Array: ...

    def belief(
        self, kernel: Kernel, values: Values, new: Array, term: int | None, joint: bool
    ) -> Belief:
        """About f less its constant mean, or about one term of the kernel's sum."""

    @property
    def path_points(self) -> tuple[np.ndarray, int]:
        """The rows at which `path_weights` needs the prior functions, and the number of weights."""

    def path_weights(self, kernel: Kernel, values: Values, prior: Array, white: Array) -> Array:
        """The weights that turn prior functions into posterior ones, given standard normal noise.

        Each array has a column for each function.
        """

    def path_features(self, kernel: Kernel, new: Array, term: int | None) -> Array:
        """What `path_weights` multiply, as rows by weights."""


class Approximation(Solver, Protocol):
    """A solver for which f is a weighted sum of features that no hyperparameter changes."""

    def features(self, kernel: Kernel, X: np.ndarray) -> np.ndarray:
        """Rows by weights."""

    def prior_root(self, kernel: Kernel) -> Array:
        """The Cholesky factor of the weights' prior covariance, or its diagonal if that is all."""


def kernel_of(model: Model) -> Kernel:
    """Of the one term that has a kernel."""
    [kernel] = (term.kernel for term in model.terms if hasattr(term, "kernel"))
    return kernel


class GPPosterior(NamedTuple):
    """`data` is a `Solver`. The latent samplers need it to be the one that holds every row."""

    model: Model
    data: Any

    def at(self, values: Values) -> tuple[Kernel, Values]:
        """The kernel and every hyperparameter, given the values of those that are inferred."""
        values = self.model.completed(values)
        return kernel_of(self.model).at(values), values

    def log_evidence(self, values: Values) -> Array:
        return self.data.log_evidence(*self.at(values))


def collapsed_gp_model(process: GPPosterior) -> None:
    """Gaussian noise, with f integrated out by any solver."""
    numpyro.factor("y", process.log_evidence(process.model.sample_hyperparameters()))
