"""The linear model: what the user states, and its NumPyro density."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from .errors import InputError
from .hyper import Hyper, draw, is_inferred
from .priors import FAMILIES, CoefficientPrior
from .runtime import Array


@dataclass(frozen=True, eq=False)
class Linear:
    """y = intercept + X coef + Normal(0, sigma) noise.

    Args:
        prior: "gaussian", "laplace", "horseshoe", "flat", or an object from `priorly.priors`.
        sigma: a number, a prior, or None for an exponential prior whose mean is sd(y).
        intercept: whether there is one. Its prior is flat.
        standardize: whether the prior acts on standardised inputs. Unless this is given, a default
            prior does and a stated one does not.
        unpenalized: the terms, columns or column positions that get a flat prior.
    """

    prior: Any = "gaussian"
    _: KW_ONLY
    sigma: Any = None
    intercept: bool = True
    standardize: bool | None = None
    unpenalized: Sequence[str | int] = ()

    def __post_init__(self) -> None:
        if isinstance(self.prior, str) and self.prior in FAMILIES:
            object.__setattr__(self, "prior", FAMILIES[self.prior]())
        if not isinstance(self.prior, CoefficientPrior):
            raise InputError(
                f"The prior must be one of {', '.join(map(repr, FAMILIES))}, or an object such as "
                f"priors.Laplace(scale=2), not {self.prior!r}."
            )
        if not isinstance(self.intercept, bool | np.bool_):
            raise InputError(
                "intercept must be True or False: its prior is always flat. To give it another, "
                "pass intercept=False and add a column of ones."
            )
        if isinstance(self.unpenalized, str | int):
            object.__setattr__(self, "unpenalized", (self.unpenalized,))


class Scales(NamedTuple):
    """Sigma and at most one of the prior's scale and ratio, as priors or as values."""

    sigma: Hyper
    scale: Hyper = None
    ratio: Hyper = None

    def stated(self) -> dict[str, Hyper]:
        return {name: hyper for name, hyper in self._asdict().items() if hyper is not None}

    def inferred(self) -> list[str]:
        return [name for name, hyper in self.stated().items() if is_inferred(hyper)]

    def at(self, values: dict[str, Array]) -> tuple[Array, Array]:
        """Sigma and the scale, given the values of those that are inferred."""
        sigma, scale, ratio = (values.get(name, own) for name, own in self._asdict().items())
        if ratio is not None:
            return sigma, ratio * sigma
        return sigma, (1.0 if scale is None else scale)

    def sample(self) -> tuple[Array, Array]:
        """Inside a NumPyro model: sigma and the scale."""
        return self.at({name: draw(name, hyper) for name, hyper in self.stated().items()})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Regression:
    """The arguments of `regression_model`.

    Each row is multiplied by the root of its weight, and `ones` is the intercept's column. The
    rows may be a triangular factor, which stands for `hidden_rows` more.
    """

    family: type[CoefficientPrior] = field(metadata={"static": True})
    scales: Scales
    mean: Array
    root: Array  # the prior's sds at unit scale, or the Cholesky factor of its covariance
    penalized: Array
    ones: Array
    X: Array
    y: Array
    hidden_rows: Array = 0.0
    log_weight: Array = 0.0


def regression_model(problem: Regression) -> None:
    sigma, scale = problem.scales.sample()
    level = 0.0
    if problem.ones is not None:
        flat = dist.ImproperUniform(dist.constraints.real, (), ())
        level = problem.ones * numpyro.sample("intercept", flat)
    if problem.root.ndim == 2:
        prior = dist.MultivariateNormal(problem.mean, scale_tril=scale * problem.root)
        coef = numpyro.sample("coef", prior)
    else:
        coef = problem.family.site(problem.mean, scale * problem.root, problem.penalized)
    numpyro.sample("y", dist.Normal(level + problem.X @ coef, sigma), obs=problem.y)
    normaliser = jnp.log(jnp.sqrt(2 * jnp.pi) * sigma)
    numpyro.factor("other_rows", problem.log_weight / 2 - problem.hidden_rows * normaliser)
