"""Predictions for any model, as a mixture over posterior draws or quadrature nodes."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar, cast

import numpy as np
from scipy import special

from ..columns import Observed
from ..errors import InputError
from ..hyperparameters import Values
from ..likelihoods import Likelihood
from ..model import Model
from ..process import Belief, Solver
from ..runtime import Array, in_threads, map_rows, padded_rows, row_blocks
from .mixtures import Components, GaussianNoise, Prediction
from .responses import filled, observation_ends, of_levels
from .selection import Selection, add_noise
from .shares import Share

Target = Literal["observation", "mean", "latent"]
Result = TypeVar("Result")

_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


def _log_density(
    shared: tuple[Likelihood, Array, Array], row: tuple[Belief, Values, Array]
) -> Array:
    (likelihood, y, size), ((mean, variance), values, own_size) = shared, row
    size = own_size if size is None else size
    if variance is None:
        return likelihood.log_density(mean, y, size, values)
    return likelihood.tilted(mean, variance, y, size, values)[0]


def _nodes(belief: Belief) -> np.ndarray:
    """Eta as quadrature nodes by draws by rows, with one node if each draw fixes it."""
    if belief.spread is None:
        return belief.mean[None]
    return belief.mean + np.sqrt(belief.spread) * _HERMITE_NODES[:, None, None]


def _average(at_nodes: np.ndarray) -> np.ndarray:
    return np.average(at_nodes.mean(axis=1), 0, _HERMITE_WEIGHTS if len(at_nodes) > 1 else None)


def _sum(beliefs: list[Belief]) -> Belief:
    spreads = [each.spread for each in beliefs if each.spread is not None]
    add = functools.partial(functools.reduce, np.add)
    return Belief(add([each.mean for each in beliefs]), add(spreads) if spreads else None)


@dataclass(frozen=True, eq=False)
class Predictor:
    """`values` holds the likelihood's parameters, as columns with a row for each of `count` draws.

    An exact posterior has `weights` for its nodes, or one node with `df` degrees of freedom.
    `log_sigma` is the log of each row's sigma over the likelihood's, if a formula makes it vary.
    """

    likelihood: Likelihood
    shares: tuple[Share, ...]
    values: Values
    count: int
    weights: np.ndarray | None = None
    df: float = np.inf
    log_sigma: Share | None = None

    @classmethod
    def of(cls, model: Model, draws: Values, solver: Solver | None = None) -> "Predictor":
        count = len(next(iter(draws.values()))) if draws else 1
        shares = tuple(term.share(model, draws, solver) for term in model.terms_of_eta)
        noise = next((x.share(model, draws, solver) for x in model.terms if x.scales_noise), None)
        values = model.likelihood_values(draws, count)
        return cls(model.likelihood, shares, values, count, log_sigma=noise)

    def sizes(self, X: np.ndarray, size: np.ndarray) -> np.ndarray:
        """`size`, or where sigma varies, the weights that have that effect, as draws by rows."""
        if self.log_sigma is None:
            return size
        return size * np.exp(-2 * np.clip(self.log_sigma.belief(X, None).mean, -150, 150))

    def require_inside(self, X: np.ndarray) -> None:
        for share in self.shares:
            share.require_inside(X)

    def require_component(self, component: str) -> None:
        names = dict.fromkeys(share.term_name for share in self.shares if share.term_name)
        if not names:
            self.shares[-1].require_component(component)
        elif not self._named(component):
            known = ", ".join(map(repr, names))
            raise InputError(f"The formula has no component {component!r}. It has {known}.")

    def _named(self, component: str) -> tuple[Share, ...]:
        bare = component.replace(" ", "")
        return tuple(x for x in self.shares if x.term_name and x.term_name.replace(" ", "") == bare)

    def _shares(self, component: str | None) -> tuple[Share, ...]:
        return self.shares if component is None else self._named(component) or self.shares[-1:]

    def _over_beliefs(
        self, X: np.ndarray, component: str | None, use: Callable[[Belief, slice], Result]
    ) -> Iterator[Result]:
        """`use(belief, rows)` for a few rows at a time, in order, on all cores."""
        shares = self._shares(component)
        at_once, few = max(each.rows_at_once for each in shares), max(64, 64_000 // self.count)

        def belief_at(block: slice) -> Belief:
            return _sum([each.belief(X[block], component) for each in shares])

        if at_once <= max(4 * few, 256) or len(X) <= few:
            blocks = row_blocks(len(X), at_once)
            yield from in_threads(lambda block: use(belief_at(block), block), blocks)
            return
        for block in row_blocks(len(X), at_once):
            whole = belief_at(block)

            def some(rows: slice, whole: Belief = whole, start: int = block.start) -> Result:
                return use(whole.at(rows), slice(start + rows.start, start + rows.stop))

            yield from in_threads(some, row_blocks(block.stop - block.start, few))

    def _mixture(self, belief: Belief, size: np.ndarray | None = None) -> Components:
        """Of eta, or with `size` of an observation under Gaussian noise."""
        mean, variance = belief
        variance = 0.0 if variance is None else variance
        if size is not None:
            variance = variance + self.likelihood.variance(mean, size, self.values)
        equal = Components.equal(mean, np.sqrt(variance))
        return (
            equal if self.weights is None else Components(mean, equal.scales, self.weights, self.df)
        )

    def predict(
        self, X: np.ndarray, size: np.ndarray, prob: float, of: Target, component: str | None = None
    ) -> Prediction:
        is_noisy = of == "observation" and self.likelihood.is_gaussian and self.log_sigma is None
        if is_noisy and self.weights is None and np.isinf(self.df):
            return Prediction.joined(list(self._noisy_predictions(X, size, prob)))
        return self._from_mixtures(X, size, prob, of, component)

    def _from_mixtures(
        self, X: np.ndarray, size: np.ndarray, prob: float, of: Target, component: str | None = None
    ) -> Prediction:
        def summarise(belief: Belief, rows: slice) -> Prediction:
            own = self.sizes(X[rows], size[rows]) if of == "observation" else size[rows]
            return self.summarised(belief, own, prob, of)

        return Prediction.joined(list(self._over_beliefs(X, component, summarise)))

    def _noisy_predictions(
        self, X: np.ndarray, size: np.ndarray, prob: float
    ) -> Iterable[Prediction]:
        """Under Gaussian noise of one sigma. Only the uncertain rows need the whole mixture."""
        noise = GaussianNoise.of(self.values["sigma"], prob)

        def from_belief(belief: Belief, block: slice) -> Prediction:
            def exactly(rows: np.ndarray) -> Prediction:
                return self._mixture(belief.at(rows), size[block][rows]).prediction(prob)

            within = 0.0 if belief.spread is None else belief.spread.mean(axis=0)
            variance = belief.mean.var(axis=0) + within
            return noise.around(belief.mean.mean(axis=0), variance, size[block], exactly)

        def from_moments(block: slice) -> Prediction:
            def exactly(rows: np.ndarray) -> Prediction:
                return self._from_mixtures(X[block][rows], size[block][rows], prob, "observation")

            mean, variance = cast(Belief, self.shares[0].moments(X[block]))
            return noise.around(mean, variance, size[block], exactly)

        if len(self.shares) > 1 or self.shares[0].moments(X[:0]) is None:
            return self._over_beliefs(X, None, from_belief)
        return in_threads(from_moments, row_blocks(len(X), np.clip(len(X) // 8, 32, 4096)))

    def summarised(self, belief: Belief, size: np.ndarray, prob: float, of: Target) -> Prediction:
        likelihood, (mean, variance), values = self.likelihood, belief, self.values
        if of == "observation" and likelihood.is_gaussian:
            return self._mixture(belief, size).prediction(prob)
        is_eta = of == "latent" or (of == "mean" and likelihood.is_additive)
        if variance is None and of != "observation":
            return Prediction.of_draws(
                mean if is_eta else likelihood.mean(mean, size, values), prob
            )
        if is_eta:
            return self._mixture(belief).prediction(prob)
        if of == "observation" and likelihood.scores is not None:
            return of_levels(self._chances(belief), likelihood.scores, prob)
        eta = _nodes(belief)
        means = np.broadcast_to(likelihood.mean(eta, size, values), eta.shape)
        centre = _average(means)
        spread = _average((means - centre) ** 2)
        if of == "observation":
            spread += _average(np.broadcast_to(likelihood.variance(eta, size, values), eta.shape))
            ends = observation_ends(likelihood, belief, size, values, prob)
        elif np.ptp(likelihood.mean(np.zeros((self.count, 1)), 1.0, values)):
            eta, own = filled(belief, values)
            ends = list(Prediction.of_draws(likelihood.mean(eta, size, own), prob)[2:])
        else:
            # The mean rises with eta, and depends on nothing else that is uncertain.
            latent = self._mixture(belief).prediction(prob)
            first = {name: each[0] for name, each in values.items()}
            ends = [likelihood.mean(end, size, first) for end in (latent.lower, latent.upper)]
        return Prediction(centre, np.sqrt(spread), *ends)

    def _chances(self, belief: Belief) -> np.ndarray:
        above = [_average(each) for each in self.likelihood.exceeding(_nodes(belief), self.values)]
        return np.abs(np.diff(above, axis=0, prepend=1.0, append=0.0))

    def chances(self, X: np.ndarray) -> np.ndarray:
        """Of each level of a binary or ordered response, as rows by levels."""
        assert self.likelihood.scores is not None
        parts = self._over_beliefs(X, None, lambda belief, _: self._chances(belief))
        return np.hstack([np.empty((len(self.likelihood.scores), 0)), *parts]).T

    def log_densities(self, belief: Belief, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Of each y under each draw."""
        if self.likelihood.is_gaussian:
            return self._mixture(belief, size).log_densities(y)
        mean, variance = belief
        if variance is not None:
            variance = padded_rows(np.maximum(variance, 1e-16 * (1 + mean**2)).T).T
        values = {name: each[:, 0] for name, each in self.values.items()}
        size = padded_rows(size.T).T
        shared_size, own_size = (size, None) if size.ndim == 1 else (None, size)
        shared = (self.likelihood, padded_rows(y), shared_size)
        draws = (Belief(padded_rows(mean.T).T, variance), values, own_size)
        return map_rows(_log_density, shared, draws, 0.0 if variance is None else 1e-4)[:, : len(y)]

    def log_predictive(self, rows: Observed) -> np.ndarray:
        self.likelihood.check(rows.y, rows.size)

        def some(belief: Belief, block: slice) -> np.ndarray:
            y, size = rows.y[block], self.sizes(rows.X[block], rows.size[block])
            if self.likelihood.is_gaussian:
                return self._mixture(belief, size).log_density(y)
            return special.logsumexp(self.log_densities(belief, y, size), 0) - np.log(self.count)

        return np.concatenate([np.zeros(0), *self._over_beliefs(rows.X, None, some)])

    def left_out(self, rows: Observed) -> Callable[[slice], Belief]:
        """For some of the fitted rows, under each draw: the belief at each, given the others."""
        is_gaussian, size = self.likelihood.is_gaussian, self.sizes(rows.X, rows.size)
        noise = self.likelihood.variance(None, size, self.values) if is_gaussian else np.ones(())
        beliefs = [share.left_out(rows.X, rows.y, noise) for share in self.shares]
        return lambda block: _sum([each(block) for each in beliefs])

    def means(self, rng: np.random.Generator, belief: Belief, size: np.ndarray) -> np.ndarray:
        """For each draw, an unbiased estimate of the mean of y."""
        eta, variance = belief
        if variance is not None and not self.likelihood.is_additive:
            eta = eta + np.sqrt(variance) * rng.standard_normal(eta.shape)
        return self.likelihood.mean(eta, size, self.values)

    def cumulative(
        self, rng: np.random.Generator, belief: Belief, y: np.ndarray, size: np.ndarray
    ) -> np.ndarray:
        """For each draw, an unbiased estimate of y's cumulative probability, with ties broken
        at random."""
        if self.likelihood.is_gaussian:
            return self._mixture(belief, size).cumulative(y)
        eta, variance = belief
        if variance is not None:
            eta = eta + np.sqrt(variance) * rng.standard_normal(eta.shape)
        simulated = self.likelihood.sample(rng, eta, size, self.values)
        return (simulated < y) + (simulated == y) * rng.random(len(y))

    def functions(
        self, selection: Selection, X: np.ndarray, component: str | None = None
    ) -> tuple[np.ndarray, Values]:
        """Eta as the selected functions by rows, and the likelihood's parameters for each."""
        chosen = selection.components(self.count)
        values = {name: each[chosen, 0] for name, each in self.values.items()}
        parts = [share.functions(selection, X, component) for share in self._shares(component)]
        eta = functools.reduce(np.add, (part for part, _ in parts))
        return eta, values | {name: each for _, own in parts for name, each in own.items()}

    def between_groups(self, selection: Selection, X: np.ndarray) -> np.ndarray | None:
        """The variance of eta over which a mean is averaged, if it is one over groups."""
        return None

    def draws(
        self,
        selection: Selection,
        X: np.ndarray,
        size: np.ndarray,
        of: Target,
        component: str | None = None,
    ) -> np.ndarray:
        """The selected functions at these rows, each the same function in every call."""
        eta, values = self.functions(selection, X, component)
        if of == "latent":
            return eta
        if of == "mean":
            return self.likelihood.mean(eta, size, {k: v[:, None] for k, v in values.items()})
        observe = functools.partial(self.likelihood.sample, values=values)
        seed = (selection.seed, self.shares[0].key)
        if self.log_sigma is not None:
            noise = add_noise(np.zeros_like(eta), X, size, seed, observe)
            return eta + noise * np.exp(self.log_sigma.functions(selection, X, None)[0])
        return self.likelihood.shown(add_noise(eta, X, size, seed, observe))
