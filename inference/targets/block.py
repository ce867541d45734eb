"""The posterior of a model with group effects, one block of unknowns at a time.

A block is the coefficients, the small factors and one branch of nested factors, with their
hyperparameters. Gaussian data, or pseudo-data that resemble the real ones, give its effects a
Gaussian posterior for any hyperparameters. The effects are moved as standard normal noise in that
Gaussian, which removes both the funnel and their correlation with the coefficients. It is only a
change of variables, so poor pseudo-data cost time and add no bias.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from priorly.models import Array, Values
from priorly.models.solvers.nested import DensePrior, Nested

from .effects import EffectsTarget, Unknowns
from .factors import IN_BOUNDS


class Block:
    """One branch and the dense block, given the other branches' effects. Made while tracing.

    Another move takes care of the weights along any `lines`.
    """

    def __init__(
        self, target: EffectsTarget, branch: int, unknowns: Unknowns, lines: Array = ()
    ) -> None:
        assert target.sums is not None
        self.lines = lines
        self.target, self.unknowns, self._sums = target, unknowns, target.sums
        self.moved = np.array(target.moved[branch], dtype=int)
        self._branch, self._parents = target.arrangement.branches[branch], target.parents[branch]
        self._by_level = target.sums.by_level[branch]
        self._held: dict[int, Array] = {}
        self._level_shift: Array = 0.0
        self._square_shift: Array = 0.0
        self._dense_shift = jnp.zeros(len(target.sums.dense))
        if len(target.arrangement.branches) > 1:
            self._hold_others(branch)
        self._others = sum(target.factors[k].share(each) for k, each in self._held.items())

    def _centred(self, unknowns: Unknowns, values: Values, chosen: tuple[int, ...]) -> dict:
        factors = self.target.factors
        return {k: factors[k].effects(unknowns.effects[k], values) for k in chosen}

    def _hold_others(self, branch: int) -> None:
        """Find what the other branches take from the response's sums."""
        target, sums = self.target, self._sums
        values = target.hyperparameters(self.unknowns.position)[1]
        for at, other in enumerate(target.arrangement.branches):
            if at == branch:
                continue
            centred = self._centred(self.unknowns, values, other)
            self._held |= centred
            finest = centred[other[-1]]
            for k, parents in zip(other[-2::-1], target.parents[at][::-1], strict=True):
                finest = jnp.hstack([centred[k], finest[parents]])
            crossed = finest.ravel() @ sums.by_level[at].reshape(finest.size, -1)
            self._dense_shift += crossed[finest.shape[1] :]
        _, levels, factors = target.bundles[branch]
        others = sum(factors[k].share(each) for k, each in self._held.items())
        weighted, empty = sums.precisions[branch] * others, jnp.zeros(len(self._by_level))
        columns = (each for k in self._branch for each in factors[k].columns())
        shifts = [empty.at[levels].add(sum(weighted * each), **IN_BOUNDS) for each in columns]
        self._level_shift = jnp.stack(shifts, axis=1)
        self._square_shift = jnp.sum(sum(weighted * others))

    def at(self, own: Array) -> Array:
        """The whole position, given the part that moves with this block."""
        position = jnp.asarray(self.unknowns.position)
        return own if len(own) == len(position) else position.at[self.moved].set(own)

    def _dense_prior(self, values: Values, unit: Array) -> DensePrior:
        target = self.target
        factors = [target.factors[each] for each in target.arrangement.dense]
        if any(each.correlated for each in factors):
            blocks = (jnp.kron(np.eye(each.count), each.scaling(values)) for each in factors)
            scaling = block_diag(jnp.diag(target.spreads(values)), *blocks)
        else:
            parts = (jnp.tile(each.sds(values), each.count) for each in factors)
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

    def lines_in_noise(self, own: Array) -> Array:
        """Orthonormal columns that span the `lines` in the dense block's noise, at `own`."""
        values = self.target.hyperparameters(self.at(own))[1]
        lower = self.factorized(self.at(own), values).lower[: self.lines.shape[1]]
        return jnp.linalg.qr(lower.T @ (self.lines / self.target.spreads(values)).T)[0]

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
