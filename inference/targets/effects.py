"""The posterior of a model with group effects, one block of unknowns at a time.

A block is the coefficients, the small factors and one branch of nested factors, with their
hyperparameters. Gaussian data, or pseudo-data that resemble the real ones, give its effects a
Gaussian posterior for any hyperparameters. The effects are moved as standard normal noise in that
Gaussian, which removes both the funnel and their correlation with the coefficients. It is only a
change of variables, so poor pseudo-data cost time and add no bias.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.linalg import block_diag
from numpyro.distributions import biject_to

from priorly.models import Array, Coefficients, Density, Model, Observed, Values, static
from priorly.models.solvers.nested import DensePrior, Nested, times_transpose

from .factors import Arrangement, Factor, arranged


class Sums(NamedTuple):
    """Pseudo-data with these `precisions`, summed as `Nested` takes them.

    They were fitted at `position`. As the likelihood's own parameters move from there, the log of
    the precisions follows by `slope`, and the response by the columns that come after its own.
    """

    precisions: Array
    by_level: tuple[Array, ...]
    dense: Array
    position: Array
    slope: Array


class Unknowns(NamedTuple):
    """The hyperparameters' unconstrained `position`, and the rest in units of their priors."""

    position: Array
    weights: Array
    effects: tuple[Array, ...]


def hyperparameter_model(model: Model) -> None:
    model.sample_hyperparameters()
    term = model.terms[0]
    assert isinstance(term, Coefficients)
    if (local := term.prior.local()) is not None:
        numpyro.sample("local", local.expand((len(term.errors) - term.flats,)).to_event())


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class EffectsTarget:
    """eta = `offset` + weights · `rows.X` + each factor's share. X has a row for each weight.

    The first weight is the intercept's, if there is one, with the Gaussian `level` (precision and
    shift) for a prior. `sizes` has each hyperparameter's number of places in a position.
    """

    model: Model
    rows: Observed
    offset: Array
    num_rows: Array
    level: Array
    factors: tuple[Factor, ...]
    parents: tuple[tuple[Array, ...], ...]
    sums: Sums | None
    arrangement: Arrangement = static()
    sizes: tuple[tuple[str, int], ...] = static()

    @classmethod
    def of(cls, model: Model, rows: Observed, operations: float) -> "EffectsTarget":
        """Still without `sums`. `operations` is what a factorisation may take."""
        term, *others = model.terms
        assert isinstance(term, Coefficients)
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
        factors = tuple(Factor.of(each, rows.X) for each in others)
        arrangement = arranged(factors, len(columns), operations)
        parents = tuple(
            tuple(factors[inner].parents_in(factors[outer]) for inner, outer in pairwise(branch))
            for branch in arrangement.branches
        )
        sizes = {
            name: math.prod(biject_to(prior.support).inverse_shape(prior.shape()))
            for name, prior in model.inferred().items()
        }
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
        term = self.model.terms[0]
        assert isinstance(term, Coefficients)
        return term

    @property
    def is_gaussian(self) -> bool:
        """Whether every weight and effect integrates out."""
        return self.model.likelihood.is_gaussian and self.coefficients.prior.is_gaussian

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
            sites[factor.term.effects_name] = factor.reported(white, values)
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


class Block:
    """One branch and the dense block, given the other branches' effects. Made while tracing."""

    def __init__(self, target: EffectsTarget, branch: int, unknowns: Unknowns) -> None:
        assert target.sums is not None
        self.target, self.unknowns, self._sums = target, unknowns, target.sums
        self.moved = np.array(target.moved[branch], dtype=int)
        self._branch, self._parents = target.arrangement.branches[branch], target.parents[branch]
        self._by_level = target.sums.by_level[branch]
        self._others = self._level_shift = self._square_shift = 0.0
        self._dense_shift = jnp.zeros(len(target.sums.dense))
        if len(target.arrangement.branches) > 1:
            self._hold_others(branch)

    def _centred(self, unknowns: Unknowns, values: Values, chosen: tuple[int, ...]) -> dict:
        factors = self.target.factors
        return {k: times_transpose(unknowns.effects[k], factors[k].scaling(values)) for k in chosen}

    def _hold_others(self, branch: int) -> None:
        """Find what the other branches take from the response's sums."""
        target, sums = self.target, self._sums
        values = target.hyperparameters(self.unknowns.position)[1]
        for at, other in enumerate(target.arrangement.branches):
            if at == branch:
                continue
            centred = self._centred(self.unknowns, values, other)
            self._others += sum(target.factors[k].share(each) for k, each in centred.items())
            finest = centred[other[-1]]
            for k, parents in zip(other[-2::-1], target.parents[at][::-1], strict=True):
                finest = jnp.hstack([centred[k], finest[parents]])
            crossed = finest.ravel() @ sums.by_level[at].reshape(finest.size, -1)
            self._dense_shift += crossed[finest.shape[1] :]
        weighted, first = sums.precisions * self._others, target.factors[self._branch[0]]
        columns = (each for k in self._branch for each in target.factors[k].columns())
        self._level_shift = jnp.stack(
            [
                jnp.zeros(first.count)
                .at[first.levels]
                .add(weighted * each, mode="promise_in_bounds", wrap_negative_indices=False)
                for each in columns
            ],
            axis=1,
        )
        self._square_shift = weighted @ self._others

    def at(self, own: Array) -> Array:
        """The whole position, given the part that moves with this block."""
        position = jnp.asarray(self.unknowns.position)
        return own if len(own) == len(position) else position.at[self.moved].set(own)

    def _dense_prior(self, values: Values, unit: Array) -> DensePrior:
        target = self.target
        factors = [target.factors[each] for each in target.arrangement.dense]
        roots = [(each.count, each.scaling(values)) for each in factors]
        if any(each.term.correlated for each in factors):
            blocks = (jnp.kron(np.eye(count), root) for count, root in roots)
            scaling = block_diag(jnp.diag(target.spreads(values)), *blocks)
        else:
            parts = (jnp.tile(jnp.diagonal(root), count) for count, root in roots)
            scaling = jnp.concatenate([target.spreads(values), *parts])
        rest = np.arange(len(target.level), len(scaling))
        precision = jnp.append(target.level[:, 0], 1.0 * (rest >= target.unpenalized))
        return DensePrior(unit * scaling, precision, jnp.append(target.level[:, 1], 0.0 * rest))

    def factorized(self, position: Array, values: Values) -> Nested:
        target, sums, width = self.target, self._sums, self.target.arrangement.width
        if target.model.likelihood.is_gaussian:
            unit, mix = 1 / values["sigma"], jnp.ones(1)
        else:
            change = position[np.array(target.own, dtype=int)] - sums.position
            unit, mix = jnp.exp(sums.slope @ change / 2), jnp.append(1.0, change)
        depth = self._by_level.shape[1]
        responses = self._by_level[:, :, depth + width :]
        response = sum(responses[:, :, j] * each for j, each in enumerate(mix)) - self._level_shift
        by_level = jnp.dstack([self._by_level[:, :, : depth + width], unit * response])
        crossed = unit * (sums.dense[:width, width:] @ mix - self._dense_shift[:width])
        squares = sums.dense[width, width] - 2 * self._dense_shift[width] + self._square_shift
        dense = jnp.vstack(
            [
                jnp.column_stack([sums.dense[:width, :width], crossed]),
                jnp.append(crossed, unit**2 * squares),
            ]
        )
        factors = [target.factors[each] for each in self._branch]
        counts = tuple(each.count for each in factors)
        scalings = tuple(unit * each.scaling(values) for each in factors)
        prior = self._dense_prior(values, unit)
        return Nested.of(by_level, dense, self._parents, counts, scalings, prior)

    def collapsed(self, position: Array) -> tuple[Array, Nested]:
        """For a Gaussian target: the log density with the block's effects integrated out."""
        log_prior, values = self.target.hyperparameters(position)
        nested = self.factorized(position, values)
        log_noise = self.target.num_rows * jnp.log(values["sigma"])
        return log_prior - log_noise - nested.squares / 2 - nested.log_determinant, nested

    def drawn(self, position: Array, nested: Nested, noise: Array) -> Unknowns:
        dense, own = nested.draw(self._parents, noise)
        effects = dict(enumerate(self.unknowns.effects)) | dict(zip(self._branch, own, strict=True))
        start = count = len(self.target.rows.X)
        for each in self.target.arrangement.dense:
            size = effects[each].size
            effects[each] = dense[start : start + size].reshape(effects[each].shape)
            start += size
        return Unknowns(position, dense[:count], tuple(effects.values()))

    def noise(self) -> tuple[Array, Array]:
        """The noise that gives the current unknowns, and the log Jacobian of the map to them."""
        position, weights, effects = self.unknowns
        nested = self.factorized(position, self.target.hyperparameters(position)[1])
        dense = [weights, *(effects[each].ravel() for each in self.target.arrangement.dense)]
        own = [effects[each] for each in self._branch]
        return nested.noise_of(self._parents, jnp.concatenate(dense), own), -nested.log_determinant

    def evaluate(self, position: Array, noise: Array) -> tuple[Array, Array, Unknowns]:
        """The log posterior of the unknowns that this noise gives, the log Jacobian, and those."""
        target = self.target
        log_prior, values = target.hyperparameters(position)
        nested = self.factorized(position, values)
        unknowns = self.drawn(position, nested, noise)
        centred = self._centred(unknowns, values, self._branch + target.arrangement.dense)
        eta = target.eta(target.spreads(values) * unknowns.weights, centred) + self._others
        log_prior += target.log_white_prior(unknowns)
        return log_prior + target.log_likelihood(eta, values), -nested.log_determinant, unknowns
