"""A GP's predictions, as a mixture of each hyperparameter draw's closed form."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import special
from scipy.linalg import lapack

from .draws import Selection, add_noise, digest
from .errors import InputError
from .gp import Belief, Observed, Process
from .likelihoods import Gaussian, Values
from .posterior_functions import posterior_functions
from .predictive import Components, Prediction, interval_ends, normal_log_density
from .runtime import Array, compiled, in_threads, map_rows, repeat_last_row, row_blocks, to_numpy

MAX_JOINT_ROWS = 5000
_ROWS_AT_ONCE = 2048
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


def _belief(process: Process, values: Values, new: Array, term: int | None, joint: bool) -> Belief:
    values = process.priors.completed(values)
    belief = process.data.belief(process.priors.kernel.at(values), values, new, term, joint)
    return belief._replace(mean=belief.mean + values["mean"]) if term is None else belief


@dataclass(frozen=True)
class _Marginals:
    term: int | None

    def __call__(self, shared: tuple[Process, Array], values: Values) -> Belief:
        return _belief(shared[0], values, shared[1], self.term, joint=False)


_joint_belief = compiled(functools.partial(_belief, joint=True), static=(3,))


def _leave_one_out(process: Process, values: Values) -> Belief:
    values = process.priors.completed(values)
    return process.data.leave_one_out(process.priors.kernel.at(values), values)


def _log_tilted(shared: tuple, row: tuple[Belief, Values]) -> Array:
    priors, y, size = shared
    return priors.likelihood.tilted(*row[0], y, size, priors.completed(row[1]))[0]


def _padded(rows: np.ndarray) -> np.ndarray:
    size = next((size for size in (32, 256, 1024) if len(rows) <= size), None)
    return repeat_last_row(rows, size)


def semidefinite_root(covariance: np.ndarray) -> np.ndarray:
    """A factor of a covariance that may be singular, with no jitter added."""
    packed, order, rank, _ = lapack.dpstrf(covariance, lower=1)
    return np.tril(packed)[np.argsort(order), :rank]


class GPPredictor:
    """`draws` holds a row for each component: the inferred hyperparameters, and `f` if latent."""

    def __init__(self, process: Process, draws: Values) -> None:
        self.process, self.likelihood = process, process.priors.likelihood
        self.count = len(next(iter(draws.values()))) if draws else 1
        self._draws = draws | {"index": np.arange(self.count)}
        if "f" in draws:
            padding = len(process.data.y) - draws["f"].shape[1]
            self._draws["f"] = np.pad(draws["f"], [(0, 0), (0, padding)])
        values = process.priors.completed(draws)
        self._noise: Values = {
            name: np.broadcast_to(values[name], self.count)[:, None]
            for name in ("sigma", "df")
            if name in values
        }

    def _marginals(self, new: np.ndarray, term: int | None = None) -> Belief:
        shared = (self.process, _padded(new))
        belief = map_rows(_Marginals(term), shared, self._draws, self.process.data.cost)
        return Belief(*(each[:, : len(new)] for each in belief))

    def joint(self, new: np.ndarray, draw: int = 0, term: int | None = None) -> Belief:
        """The mean and full covariance of f under one draw."""
        rows = len(new)
        if rows > MAX_JOINT_ROWS:
            raise InputError(
                f"A GP's covariance takes at most {MAX_JOINT_ROWS:,} rows, not {rows:,}. "
                "Use predict or draws, which take any number."
            )
        if not rows:
            return Belief(np.zeros(0), np.zeros((0, 0)))
        values = jax.tree.map(lambda each: each[draw], self._draws)
        mean, covariance = to_numpy(_joint_belief(self.process, values, repeat_last_row(new), term))
        return Belief(mean[:rows], covariance[:rows, :rows])

    def predict(
        self, new: np.ndarray, size: np.ndarray, prob: float, of: str, term: int | None = None
    ) -> Prediction:
        def summarised(block: slice) -> list[Prediction]:
            mean, variance = self._marginals(new[block], term)

            def some(rows: slice) -> Prediction:
                belief = Belief(mean[:, rows], variance[:, rows])
                return self._summarised(belief, size[block][rows], prob, of)

            return in_threads(some, row_blocks(mean.shape[1], 64))

        blocks = row_blocks(len(new), _ROWS_AT_ONCE)
        return Prediction.joined([part for block in blocks for part in summarised(block)])

    def _summarised(self, belief: Belief, size: np.ndarray, prob: float, of: str) -> Prediction:
        likelihood, (mean, variance) = self.likelihood, belief
        if likelihood is Gaussian and of == "observation":
            variance = variance + likelihood.variance(mean, size, self._noise)
        latent = Components.equal(mean, np.sqrt(variance)).prediction(prob)
        if of == "latent" or likelihood is Gaussian or (of == "mean" and likelihood.has_sigma):
            return latent
        f = mean + np.sqrt(variance) * _HERMITE_NODES[:, None, None]

        def average(values: np.ndarray) -> np.ndarray:
            return np.average(np.broadcast_to(values, f.shape).mean(axis=1), 0, _HERMITE_WEIGHTS)

        means = likelihood.mean(f, size)
        spread = average((means - average(means)) ** 2)
        if of == "mean":
            ends = [likelihood.mean(end, size) for end in (latent.lower, latent.upper)]
        else:
            spread = spread + average(likelihood.variance(f, size, self._noise))
            ends = list(self._simulated_ends(belief, size, prob))
        return Prediction(average(means), np.sqrt(spread), *ends)

    def _simulated_ends(self, belief: Belief, size: np.ndarray, prob: float) -> np.ndarray:
        """Each row restarts the same random stream, so that it does not depend on the others."""
        ends = []
        for mean, variance, own_size in zip(belief.mean.T, belief.spread.T, size, strict=True):
            rng = np.random.default_rng(0)
            normal = rng.standard_normal((self.count, -(-20_000 // self.count)))
            f = mean[:, None] + np.sqrt(variance)[:, None] * normal
            y = self.likelihood.sample(rng, f, own_size, self._noise)
            ends.append(np.quantile(y, interval_ends(prob), method="inverted_cdf"))
        return np.transpose(ends)

    def _log_densities(self, belief: Belief, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Of each y under each draw."""
        mean, variance = belief
        if self.likelihood is Gaussian:
            return normal_log_density(
                y, mean, np.sqrt(variance + Gaussian.variance(mean, size, self._noise))
            )
        variance = np.maximum(variance, 1e-16 * (1 + mean**2))
        padded = Belief(_padded(mean.T).T, _padded(variance.T).T)
        noise = {name: each[:, 0] for name, each in self._noise.items()}
        shared = (self.process.priors, _padded(y), _padded(size))
        return map_rows(_log_tilted, shared, (padded, noise), cost=1e-4)[:, : len(y)]

    def log_predictive(self, new: np.ndarray, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        self.likelihood.check(y)
        parts = [
            special.logsumexp(self._log_densities(self._marginals(new[b]), y[b], size[b]), axis=0)
            for b in row_blocks(len(y), _ROWS_AT_ONCE)
        ]
        return np.concatenate([np.zeros(0), *parts]) - np.log(self.count)

    def leave_one_out(
        self, X: np.ndarray, y: np.ndarray, size: np.ndarray
    ) -> tuple[np.ndarray, Belief]:
        """For fitted rows, under each draw: y's log density and f's belief, given the other rows.

        An exact GP takes all its rows, and an approximate one any sample of them.
        """
        data = self.process.data
        if isinstance(data, Observed):
            belief = map_rows(_leave_one_out, self.process, self._draws, 3 * data.cost)
            belief = Belief(*(each[:, : len(y)] for each in belief))
        else:
            mean, variance = self._marginals(X)
            left = np.maximum(1 - variance / Gaussian.variance(mean, size, self._noise), 1e-3)
            belief = Belief(y - (y - mean) / left, variance / left)
        return self._log_densities(belief, y, size), belief

    def cumulative(
        self, rng: np.random.Generator, belief: Belief, y: np.ndarray, size: np.ndarray
    ) -> np.ndarray:
        """For each draw, an unbiased estimate of y's cumulative probability, with ties broken
        at random."""
        mean, variance = belief
        if self.likelihood is Gaussian:
            return special.ndtr(
                (y - mean) / np.sqrt(variance + Gaussian.variance(mean, size, self._noise))
            )
        f = mean + np.sqrt(variance) * rng.standard_normal(mean.shape)
        simulated = self.likelihood.sample(rng, f, size, self._noise)
        return (simulated < y) + (simulated == y) * rng.random(len(y))

    def observations(
        self, rng: np.random.Generator, f: np.ndarray, size: np.ndarray, draw: Any
    ) -> np.ndarray:
        """Noisy values around `f`, whose rows come from the components `draw`."""
        return self.likelihood.sample(rng, f, size, {k: v[draw] for k, v in self._noise.items()})

    def functions(
        self,
        selection: Selection,
        new: np.ndarray,
        size: np.ndarray,
        of: str,
        term: int | None = None,
    ) -> np.ndarray:
        """The selected functions at these rows, each the same function in every call."""
        # Seeding by the fit's own values keeps two fits' functions independent.
        key = digest(*jax.tree.leaves((self.process.data, self._draws)))
        f = posterior_functions(self.process, self._draws, selection, key, new, term)
        if of != "observation":
            return f if of == "latent" else self.likelihood.mean(f, size)
        components = selection.components(self.count)
        noise = {name: each[components, 0] for name, each in self._noise.items()}
        observe = functools.partial(self.likelihood.sample, values=noise)
        return add_noise(f, new, size, (selection.seed, key), observe)

    def draws(
        self,
        rng: np.random.Generator,
        new: np.ndarray,
        size: np.ndarray,
        count: int,
        of: str,
        term: int | None = None,
    ) -> np.ndarray:
        """`count` fresh joint draws at a few rows, spread evenly over the components."""
        component = np.arange(count) * self.count // count
        f = rng.standard_normal((count, len(new)))

        def fill(draw: int) -> None:
            mean, covariance = self.joint(new, draw, term)
            root, rows = (
                semidefinite_root(covariance) if len(new) else covariance,
                component == draw,
            )
            f[rows] = mean + f[rows, : root.shape[1]] @ root.T

        in_threads(fill, np.unique(component))
        if of == "observation":
            return self.observations(rng, f, size, component)
        return f if of == "latent" else self.likelihood.mean(f, size)
