"""A linear model's predictions, from posterior draws or from the exact posterior."""

from functools import cached_property

import numpy as np

from .draws import Selection, add_noise, digest
from .linear_exact import LinearPosterior
from .predictive import Components, Prediction, interval_ends
from .runtime import in_threads, row_blocks
from .summary import triangular_factor

# Below this share of the noise variance, the coefficients' uncertainty counts as Gaussian. That
# moves an interval by less than its Monte Carlo error, and spares a pass over the draws.
_SLIGHT = 0.05


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


class LinearPredictor:
    """`draws` has `coef`, `sigma` and perhaps `intercept`, each with a row for each draw."""

    def __init__(self, draws: dict[str, np.ndarray]) -> None:
        self.count = len(draws["coef"])
        intercept = np.broadcast_to(draws.get("intercept", 0.0), self.count)
        self._coef = np.column_stack([intercept, draws["coef"]])
        self._sigma = np.broadcast_to(draws["sigma"], self.count)[:, None]

    @cached_property
    def _root(self) -> np.ndarray:
        return triangular_factor(self._coef - self._coef.mean(axis=0)) / np.sqrt(self.count)

    def _blocks(self, rows: int) -> list[slice]:
        return row_blocks(rows, 400_000 // self.count)

    def components(self, X: np.ndarray, size: np.ndarray) -> Components:
        """New observations under each draw."""
        return Components.equal(self._coef @ with_ones(X).T, self._sigma / np.sqrt(size))

    def predict(self, X: np.ndarray, size: np.ndarray, prob: float, of: str) -> Prediction:
        if of != "observation":

            def of_mean(block: slice) -> Prediction:
                return Prediction.of_draws((with_ones(X[block]) @ self._coef.T).T, prob)

            return Prediction.joined(in_threads(of_mean, self._blocks(len(X))))
        noise = Components.equal(np.zeros_like(self._sigma), self._sigma)
        reach = noise.quantile(interval_ends(prob)[1]) / noise.sd

        def of_observation(block: slice) -> Prediction:
            rows, noise_variance = with_ones(X[block]), noise.sd**2 / size[block]
            mean, variance = (
                rows @ self._coef.mean(axis=0),
                ((rows @ self._root.T) ** 2).sum(axis=1),
            )
            sd = np.sqrt(variance + noise_variance)
            result = np.array([mean, sd, mean - reach * sd, mean + reach * sd])
            uncertain = np.flatnonzero(variance > _SLIGHT * noise_variance)
            for some in (uncertain[part] for part in self._blocks(len(uncertain))):
                result[:, some] = self.components(X[block][some], size[block][some]).prediction(
                    prob
                )
            return Prediction(*result)

        blocks = row_blocks(len(X), np.clip(len(X) // 8, 32, 4096))
        return Prediction.joined(in_threads(of_observation, blocks))

    def functions(
        self, selection: Selection, X: np.ndarray, size: np.ndarray, of: str
    ) -> np.ndarray:
        """The selected functions at these rows, each the same function in every call."""
        chosen = selection.components(self.count)
        f, sigma = self._coef[chosen] @ with_ones(X).T, self._sigma[chosen, 0]
        if of != "observation":
            return f

        def observe(rng: np.random.Generator, mean: np.ndarray, weight: float) -> np.ndarray:
            return mean + sigma / np.sqrt(weight) * rng.standard_normal(len(mean))

        return add_noise(f, X, size, (selection.seed, digest(self._coef[0])), observe)

    def draws(
        self, rng: np.random.Generator, X: np.ndarray, size: np.ndarray, count: int, of: str
    ) -> np.ndarray:
        """As `functions`, with fresh noise."""
        chosen = np.arange(count) * self.count // count
        f = self._coef[chosen] @ with_ones(X).T
        if of == "observation":
            f += self._sigma[chosen] / np.sqrt(size) * rng.standard_normal(f.shape)
        return f

    def log_predictive(self, X: np.ndarray, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        parts = in_threads(
            lambda block: self.components(X[block], size[block]).log_density(y[block]),
            self._blocks(len(X)),
        )
        return np.concatenate([np.zeros(0), *parts])


class ExactLinearPredictor:
    count = 4000

    def __init__(self, posterior: LinearPosterior) -> None:
        self.posterior = posterior

    def predict(self, X: np.ndarray, size: np.ndarray, prob: float, of: str) -> Prediction:
        def some(block: slice) -> Prediction:
            noise = (of == "observation") / size[block]
            return self.posterior.marginals(with_ones(X[block]), noise).prediction(prob)

        return Prediction.joined(in_threads(some, row_blocks(len(X), 256)))

    def functions(
        self, selection: Selection, X: np.ndarray, size: np.ndarray, of: str
    ) -> np.ndarray:
        key = digest(
            self.posterior.problem.flat_block.base, self.posterior.problem.spectrum.projected
        )
        rng, numbers = np.random.default_rng([selection.seed, key]), selection.numbers
        rounds = [
            self.posterior.sample(rng, self.count) for _ in range(numbers[-1] // self.count + 1)
        ]
        draws = {
            name: np.concatenate([each[name] for each in rounds])[numbers] for name in rounds[0]
        }
        predictor = LinearPredictor({"sigma": self.posterior.scales.sigma} | draws)
        return predictor.functions(selection._replace(total=selection.num_draws), X, size, of)

    def log_predictive(self, X: np.ndarray, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        parts = (
            self.posterior.marginals(with_ones(X[block]), 1 / size[block]).log_density(y[block])
            for block in row_blocks(len(X), 256)
        )
        return np.concatenate([np.zeros(0), *parts])
