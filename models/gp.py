"""The Gaussian process: what the user states, and its NumPyro densities."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from . import gaussian
from .errors import InputError
from .hyper import Hyper, describe_all, draw, is_inferred
from .kernels import Kernel, Matern
from .likelihoods import LIKELIHOODS, Likelihood, Sites, Values
from .runtime import Array, pad_rows, padded_size, repeat_last_row

# The share of its prior variance that a latent function has as white noise, so that it factorises.
LATENT_JITTER = 1e-8
APPROXIMATIONS = ("auto", "exact", "basis", "inducing")


@dataclass(frozen=True, eq=False)
class GP:
    """f ~ GP(mean, kernel), observed through a likelihood.

    Args:
        kernel: from `priorly.kernels`. The default is Matérn 5/2 with a lengthscale for each input.
        sigma: the noise's sd, or its scale under the Student-t likelihood.
        mean: the constant mean of f.
        likelihood: "gaussian", "bernoulli", "poisson", "student_t", or an object from
            `priorly.likelihoods`.
        approximation: "exact", "basis" (Hilbert-space basis functions), "inducing" (inducing
            points), or "auto", which is exact while that is practical.
    """

    kernel: Any = None
    _: KW_ONLY
    sigma: Any = None
    mean: Any = None
    likelihood: Any = "gaussian"
    approximation: str = "auto"

    def __post_init__(self) -> None:
        if self.kernel is None:
            object.__setattr__(self, "kernel", Matern())
        if isinstance(self.likelihood, str) and self.likelihood in LIKELIHOODS:
            object.__setattr__(self, "likelihood", LIKELIHOODS[self.likelihood]())
        if not isinstance(self.kernel, Kernel):
            raise InputError(f"kernel must be one such as kernels.Matern(), not {self.kernel!r}.")
        if not isinstance(self.likelihood, Likelihood):
            known = ", ".join(map(repr, LIKELIHOODS))
            raise InputError(f"likelihood must be one of {known}, not {self.likelihood!r}.")
        if self.sigma is not None and not self.likelihood.has_sigma:
            raise InputError(f"The {self.likelihood.name} likelihood has no sigma. Leave it out.")
        if self.approximation not in APPROXIMATIONS:
            known = ", ".join(map(repr, APPROXIMATIONS))
            raise InputError(f"approximation must be one of {known}, not {self.approximation!r}.")


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class GPPriors:
    """The priors in force: every hyperparameter is a value or a distribution."""

    likelihood: type[Likelihood] = field(metadata={"static": True})
    kernel: Kernel
    mean: Hyper
    sigma: Hyper = None
    df: Hyper = None

    def hyperparameters(self) -> dict[str, Hyper]:
        own = {"sigma": self.sigma, "df": self.df, "mean": self.mean}
        return self.kernel.hyperparameters() | {k: v for k, v in own.items() if v is not None}

    def inferred(self) -> dict[str, Hyper]:
        return {name: each for name, each in self.hyperparameters().items() if is_inferred(each)}

    def completed(self, values: Values) -> Values:
        """The values of those inferred, with the fixed ones."""
        return self.hyperparameters() | values

    def sample(self) -> Values:
        """Inside a NumPyro model: every hyperparameter."""
        return {name: draw(name, hyper) for name, hyper in self.hyperparameters().items()}

    def describe(self) -> dict[str, str]:
        return describe_all(self.hyperparameters())


class Belief(NamedTuple):
    """A Gaussian over f at some rows. `spread` is its covariance, or just the diagonal."""

    mean: Array
    spread: Array


class Evidence(Protocol):
    """Observations of f under Gaussian noise, in a form that can integrate f out."""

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


def dense_cost(rows: int, columns: int) -> float:
    return 1e-5 + 1e-11 * rows**3 + 4e-10 * rows**2 * (columns + 10)


def conditional_belief(
    conditioned: gaussian.Conditioned,
    kernel: Kernel,
    known: Array,
    new: Array,
    term: int | None,
    joint: bool,
) -> Belief:
    part = kernel if term is None else kernel.terms()[term]
    cross = part.covariance(known, new)
    if not joint:
        return Belief(conditioned.mean(cross), conditioned.variance(cross, part.variance(new)))
    explained = conditioned.explained(cross)
    return Belief(conditioned.mean(cross), part.covariance(new, new) - explained.T @ explained)


class Observed(NamedTuple):
    """Every row, padded to a compiled size. `size` is the weight or exposure of each."""

    X: Array
    y: Array
    size: Array
    real: Array

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, size: np.ndarray) -> "Observed":
        real = pad_rows(np.ones(len(y)), padded_size(len(y)))
        return cls(repeat_last_row(X), repeat_last_row(y), repeat_last_row(size), real)

    @property
    def cost(self) -> float:
        return dense_cost(*self.X.shape)

    def require_inside(self, X: np.ndarray) -> None:
        """Predictions hold everywhere."""

    def standing_for(self, sites: Sites) -> "Observed":
        return self._replace(y=sites.value, size=1 / sites.variance)

    def covariance(self, kernel: Kernel, values: Values) -> Array:
        noise = values.get("sigma", 1.0) ** 2 / self.size
        return gaussian.with_noise(kernel.covariance(self.X, self.X), noise, self.real)

    def latent_covariance(self, kernel: Kernel) -> Array:
        covariance = kernel.covariance(self.X, self.X)
        # A dot product has no variance at the origin, so the jitter follows the average.
        jitter = LATENT_JITTER * (jnp.diagonal(covariance) @ self.real) / self.real.sum()
        return gaussian.with_noise(covariance, jitter, self.real)

    def conditioned(self, kernel: Kernel, values: Values) -> gaussian.Conditioned:
        """On the latent function, if `values` has an `f`, and otherwise on y."""
        if "f" in values:
            known, covariance = values["f"], self.latent_covariance(kernel)
        else:
            known, covariance = self.y, self.covariance(kernel, values)
        return gaussian.Conditioned.on(covariance, known - values["mean"], self.real)

    def log_evidence(self, kernel: Kernel, values: Values) -> Array:
        residual = self.y - values["mean"]
        return gaussian.log_density(self.covariance(kernel, values), residual, self.real)

    def belief(
        self, kernel: Kernel, values: Values, new: Array, term: int | None, joint: bool
    ) -> Belief:
        return conditional_belief(
            self.conditioned(kernel, values), kernel, self.X, new, term, joint
        )

    @property
    def path_points(self) -> tuple[np.ndarray, int]:
        return self.X[: int(self.real.sum())], len(self.X)

    def path_weights(self, kernel: Kernel, values: Values, prior: Array, white: Array) -> Array:
        noisy = self.latent_covariance(kernel) if "f" in values else self.covariance(kernel, values)
        noise = jnp.maximum(jnp.diagonal(noisy) - kernel.variance(self.X), 0.0)
        return self.conditioned(kernel, values).less(prior + jnp.sqrt(noise)[:, None] * white)

    def path_features(self, kernel: Kernel, new: Array, term: int | None) -> Array:
        return (kernel if term is None else kernel.terms()[term]).covariance(self.X, new).T

    def leave_one_out(self, kernel: Kernel, values: Values) -> Belief:
        """About f at each row, given all the other rows."""
        error, variance = self.conditioned(kernel, values).leave_one_out()
        if "f" in values:
            return Belief(values["f"] - error, variance)
        noise = values.get("sigma", 1.0) ** 2 / self.size
        return Belief(self.y - error, jnp.maximum(variance - noise, 1e-12 * variance))


class Process(NamedTuple):
    """The argument of each model below. `data` is `Observed`, or any other `Evidence`."""

    priors: GPPriors
    data: Any

    def log_evidence(self, values: Values) -> Array:
        values = self.priors.completed(values)
        return self.data.log_evidence(self.priors.kernel.at(values), values)


def collapsed_gp_model(process: Process) -> None:
    """Gaussian noise, with f integrated out, for any form of `Evidence`."""
    numpyro.factor("y", process.log_evidence(process.priors.sample()))


def plain_gp_model(process: Process) -> None:
    """Gaussian noise, as a textbook writes it, on rows without padding."""
    values = process.priors.sample()
    covariance = process.data.covariance(process.priors.kernel.at(values), values)
    mean = jnp.full(len(covariance), values["mean"])
    numpyro.sample("y", dist.MultivariateNormal(mean, covariance), obs=process.data.y)


def latent_gp_model(process: Process) -> None:
    """Any likelihood, with f = mean + chol(K) · white."""
    priors, data = process
    values = priors.sample()
    root = jnp.linalg.cholesky(data.latent_covariance(priors.kernel.at(values)))
    white = numpyro.sample("white", dist.Normal(np.zeros(len(root))))
    f = numpyro.deterministic("f", values["mean"] + root @ white)
    observed = priors.likelihood.distribution(f, data.size, values).mask(data.real > 0)
    numpyro.sample("y", observed, obs=data.y)
