"""The posterior of coefficients with group effects and smooths, as arrays for samplers."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro

from priorly.models import (
    Array,
    Coefficients,
    Curve,
    Density,
    Group,
    Model,
    Observed,
    Offset,
    Values,
    pytree,
    static,
)

from .factors import Arrangement, Bundles, Factor, arranged


class Sums(NamedTuple):
    """Pseudo-data summed as `Nested` takes them, with their `precisions` in each of the bundles.

    They were fitted at `position`. As the likelihood's own parameters move from there, the log of
    the precisions follows by `slope`, and the response by the columns that come after its own.
    """

    precisions: tuple[Array, ...]
    by_level: tuple[Array, ...]
    dense: Array
    position: Array
    slope: Array


class Unknowns(NamedTuple):
    """The hyperparameters' unconstrained `position`, and the rest in units of their priors."""

    position: Array
    weights: Array
    effects: tuple[Array, ...]


def coefficients_of(model: Model) -> Coefficients:
    term = model.terms[0]
    assert isinstance(term, Coefficients)
    return term


def integrates_out(model: Model) -> bool:
    """Whether every weight and effect does."""
    return model.likelihood.is_gaussian and coefficients_of(model).prior.is_gaussian


def hyperparameter_model(model: Model) -> None:
    model.sample_hyperparameters()
    term = coefficients_of(model)
    if (local := term.prior.local()) is not None:
        numpyro.sample("local", local.expand((len(term.errors) - term.flats,)).to_event())


@pytree
@dataclass(frozen=True, eq=False)
class EffectsTarget:
    """eta = `offset` + weights · `rows.X` + each factor's share. X has a row for each weight.

    The first weight is the intercept's, if there is one, with the Gaussian `level` (precision and
    shift) for a prior. `sizes` has each hyperparameter's number of places in a position. Where
    several branches take turns, each has the rows in `bundles` of its own.
    """

    model: Model
    rows: Observed
    offset: Array
    num_rows: Array
    level: Array
    factors: tuple[Factor, ...]
    parents: tuple[tuple[Array, ...], ...]
    bundles: tuple[Bundles, ...]
    sums: Sums | None
    arrangement: Arrangement = static()
    sizes: tuple[tuple[str, int], ...] = static()

    @classmethod
    def of(cls, model: Model, rows: Observed, operations: float) -> "EffectsTarget":
        """Still without `sums`. `operations` is what a factorisation may take."""
        term, others = coefficients_of(model), model.terms[1:]
        X = rows.X[:, : len(term.centre)]
        offset, level = X @ term.centre, np.zeros((0, 2))
        if term.intercept is None:
            columns = (X @ term.basis.matrix).T
        else:
            prior, means, guess, *_ = term.intercept
            columns = np.vstack([np.ones(len(X)), ((X - means) @ term.basis.matrix).T])
            offset, level = offset + guess - means @ term.centre, np.zeros((1, 2))
            if prior is not None:
                level[0] = np.array([1, prior.loc - guess]) / prior.scale**2
        offset += sum(rows.X[:, each.column] for each in others if isinstance(each, Offset))
        factors = tuple(Factor.of(k, rows.X) for k in others if isinstance(k, Group | Curve))
        arrangement = arranged(factors, len(columns), operations)
        parents = tuple(
            tuple(factors[inner].parents_in(factors[outer]) for inner, outer in pairwise(branch))
            for branch in arrangement.branches
        )
        turns = arrangement.branches if len(arrangement.branches) > 1 else ()
        bundles = tuple(Bundles.of(factors[branch[0]], factors) for branch in turns)
        sizes = model.free_sizes()
        if term.prior.local() is not None:
            sizes["local"] = len(term.errors) - term.flats
        return cls(
            model,
            rows._replace(X=np.ascontiguousarray(columns)),
            offset,
            np.float64(len(X) if rows.counts is None else rows.counts.sum()),
            level,
            factors,
            parents,
            bundles,
            None,
            arrangement,
            tuple(sizes.items()),
        )

    @cached_property
    def places(self) -> dict[str, range]:
        """Of each hyperparameter in a position."""
        ends = accumulate(size for _, size in self.sizes)
        return {k: range(end - size, end) for (k, size), end in zip(self.sizes, ends, strict=True)}

    @cached_property
    def own(self) -> tuple[int, ...]:
        """The places of the likelihood's parameters."""
        names = self.model.likelihood.hyperparameters()
        return tuple(at for name in names for at in self.places.get(name, ()))

    @cached_property
    def moved(self) -> tuple[tuple[int, ...], ...]:
        """The places that move with each branch: all but those of the other branches."""
        branches, found = self.arrangement.branches, []
        for branch in branches:
            others = (self.factors[k].term for each in branches if each != branch for k in each)
            held = {name for term in others for name in term.hyperparameters()}
            found.append(tuple(at for k, own in self.places.items() if k not in held for at in own))
        return tuple(found)

    @property
    def coefficients(self) -> Coefficients:
        return coefficients_of(self.model)

    @property
    def unpenalized(self) -> int:
        return (self.coefficients.intercept is not None) + self.coefficients.flats

    def noise_size(self, branch: int) -> int:
        own = self.arrangement.branches[branch]
        return self.arrangement.width + sum(self.factors[each].unknowns for each in own)

    def hyperparameters(self, position: Array) -> tuple[Array, Values]:
        """Their log prior, and their values, the fixed ones included."""
        log_prior, values = Density(hyperparameter_model, self.model).evaluate(position)
        return log_prior, self.model.completed(values)

    def spreads(self, values: Values) -> Array:
        """Each weight's prior sd, or 1 if no hyperparameter governs it."""
        term, penalized = self.coefficients, len(self.rows.X) - self.unpenalized
        scale = term.scales(1.0).at(values)[1] * term.prior.sd * values.get("local", 1.0)
        return jnp.append(jnp.ones(self.unpenalized), scale * jnp.ones(penalized))

    def natural(self, unknowns: Unknowns) -> Values:
        """The weights, and the sites of the effects and of the hyperparameters."""
        _, sites = Density(hyperparameter_model, self.model).evaluate(unknowns.position)
        values = self.model.completed(sites)
        for factor, white in zip(self.factors, unknowns.effects, strict=True):
            sites[factor.name] = factor.reported(factor.effects(white, values))
        return sites | {"weights": self.spreads(values) * unknowns.weights}

    def eta(self, weights: Array, centred: dict[int, Array]) -> Array:
        """Without the offset, and with the chosen factors' effects alone."""
        shares = (self.factors[at].share(each) for at, each in centred.items())
        return sum(shares, weights @ self.rows.X)

    def log_likelihood(self, eta: Array, values: Values) -> Array:
        rows = self.rows
        each = self.model.likelihood.log_density(eta + self.offset, rows.y, rows.size, values)
        return (each if rows.counts is None else each * rows.counts).sum()

    def log_white_prior(self, unknowns: Unknowns) -> Array:
        prior, level = self.coefficients.prior, unknowns.weights[: len(self.level)]
        total = (level * (self.level[:, 1] - self.level[:, 0] * level / 2)).sum()
        if len(penalized := unknowns.weights[self.unpenalized :]):
            total += prior.log_density(prior.sd * penalized, 1.0).sum()
        return total - sum(jnp.vdot(each, each) for each in unknowns.effects) / 2
