"""A GP on many rows: choosing an approximation, enlarging it, and testing it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorly.models import (
    GP,
    MAX_INDUCING_POINTS,
    BasisFunctions,
    GPPredictor,
    GPPriors,
    InducingPoints,
    InputError,
    Observed,
    Process,
    has_basis,
    likelihoods,
)

from .diagnostics import Labels
from .driver import Sampled
from .gp import sample_gp
from .gp_starts import Starts
from .gp_tuning import as_draws, modes_near, posterior_modes, values_at
from .modes import Mode
from .overlooked import with_overlooked_input
from .samplers import Progress, Settings
from .verdict import Check, Verdict

MAX_EXACT_ROWS = 1500
MAX_LATENT_ROWS = 3000
MAX_ERROR = 0.1  # in predictive sds
_PILOT_ROWS, _TEST_ROWS, _RESIDUAL_ROWS = 320, 2000, 20_000
_MAX_STRICTNESS, _MAX_BUILDS = 3, 9


def needs_approximation(model: GP, rows: int) -> bool:
    stated = model.approximation in ("basis", "inducing")
    if isinstance(model.likelihood, likelihoods.Gaussian):
        return stated or (model.approximation == "auto" and rows > MAX_EXACT_ROWS)
    if stated:
        raise InputError("Approximations need Gaussian noise. Use approximation='auto'.")
    if model.approximation == "auto" and rows > MAX_LATENT_ROWS:
        raise InputError(
            f"A GP with the {model.likelihood.name} likelihood takes at most "
            f"{MAX_LATENT_ROWS:,} rows, "
            f"not {rows:,}. Use a sample of them, add counts up into bins, or use Gaussian noise. "
            "approximation='exact' lifts the limit, but the fit will take hours."
        )
    return False


def _subset(X: np.ndarray, count: int) -> np.ndarray:
    """Random rows, and tight clusters of rows, without which short lengthscales look like noise."""
    order = np.random.default_rng(0).permutation(len(X))
    if len(X) <= count:
        return order
    units, size = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0), count // 16
    clusters = []
    for spacing, centre in zip((1, 1, 1, 8, 8, 64), order, strict=False):
        near = order[::spacing] if len(X) > 4 * spacing * size else order
        distances = (((X[near] - X[centre]) / units) ** 2).sum(axis=1)
        clusters.append(near[np.argpartition(distances, size)[:size]])
    rows = np.concatenate([*clusters, order[:count]])
    return rows[np.sort(np.unique(rows, return_index=True)[1])][:count]


@dataclass
class _Search:
    kind: str
    priors: GPPriors
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    strictness: int = 0

    def around(self, modes: list[Mode], spread: float) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        modes = [mode for mode in modes[:3] if mode.log_mass > modes[0].log_mass - 5]
        positions = [
            p
            for m in modes
            for p in rng.multivariate_normal(
                m.position, spread**2 * m.covariance, 20 // len(modes), method="cholesky"
            )
        ]
        values = [values_at(self.priors, position) for position in positions]
        return {name: np.array([each[name] for each in values]) for name in values[0]}

    def build(self, draws: dict[str, np.ndarray], generous: bool) -> Any:
        """Too few basis functions hold the lengthscales up, so a `generous` one looks shorter."""
        data = (self.X, self.y, self.weights)
        if self.kind == "inducing":
            return InducingPoints.sized_for(self.priors, draws, *data, self.strictness)
        shorter = {
            name: np.concatenate([each, each * (0.5 if name.endswith("lengthscale") else 1)])
            for name, each in draws.items()
        }
        for wanted in (shorter, draws) if generous else (draws,):
            if (
                basis := BasisFunctions.sized_for(self.priors, wanted, *data, self.strictness)
            ) is not None:
                return basis
        if self.kind == "basis":
            raise InputError(
                "The function is too rough, or its lengthscales too unequal, for basis functions. "
                "Use approximation='auto'."
            )
        self.kind, self.strictness = "inducing", 0
        return self.build(draws, generous)

    def settle(
        self, modes: list[Mode], draws: dict[str, np.ndarray], starts: Starts, progress: Progress
    ) -> tuple[Process, list[Mode]]:
        """Rebuild until the approximation suits the posterior that it gives."""
        generous = False
        for attempt in range(_MAX_BUILDS):
            progress("Sizing the approximation", attempt / _MAX_BUILDS)
            process = Process(self.priors, self.build(draws, generous))
            modes = modes_near(process, starts, modes[:4])
            draws = self.around(modes, 1.3)
            was_generous, generous = (
                generous and self.kind != "inducing",
                not process.data.covers(self.priors, draws),
            )
            if not (generous or was_generous):
                break
        return process, modes

    def enlarge(
        self, process: Process, modes: list[Mode], starts: Starts, progress: Progress
    ) -> tuple[Process, list[Mode]]:
        """Until its error leaves the verdict a margin."""
        while self.can_grow(process.data):
            draws = self.around(modes, 1.3)
            if self.error(process.data, draws) < 0.7 * MAX_ERROR:
                break
            self.strictness += 1
            process, modes = self.settle(modes, draws, starts, progress)
        return process, modes

    def recover_inputs(
        self, process: Process, modes: list[Mode], starts: Starts, progress: Progress
    ) -> tuple[Process, list[Mode]]:
        """Give ignored inputs a short lengthscale in turn, for as long as the evidence rises."""
        if self.kind != "inducing":
            return process, modes
        rows = np.random.default_rng(0).permutation(len(self.y))[:_RESIDUAL_ROWS]
        X, y, weights = self.X[rows], self.y[rows], self.weights[rows]
        for _ in range(X.shape[1]):
            values = values_at(self.priors, modes[0].position)
            fitted = GPPredictor(process, as_draws(values)).predict(X, weights, 0.5, "latent")
            residuals = (y - fitted.mean) * np.sqrt(weights)
            if (changed := with_overlooked_input(self.priors, values, X, residuals)) is None:
                break
            start = modes[0]._replace(position=starts.at(changed))
            other, found = self.settle([start], as_draws(changed), starts, progress)
            gain = found[0].log_density - modes[0].log_density
            if not gain + other.data.log_jacobian - process.data.log_jacobian > 0:
                break
            process, modes = other, found
        return process, modes

    def error(self, data: Any, draws: dict[str, np.ndarray]) -> float:
        """The largest gap between its predictive mean and the exact GP's, both given one subset."""
        X, y, weights = self.X, self.y, self.weights
        rows = np.union1d(_subset(X, _TEST_ROWS), data.anchors).astype(int)
        new = np.random.default_rng(1).permutation(len(y))[:256]
        few = {name: each[:: -(-len(each) // 2)] for name, each in draws.items()}
        subset = (X[rows], y[rows], weights[rows])
        exact, approximate = (
            GPPredictor(Process(self.priors, form), few).predict(
                X[new], weights[new], 0.5, "observation"
            )
            for form in (Observed.of(*subset), data.on(self.priors.kernel, *subset))
        )
        return float(np.max(np.abs(approximate.mean - exact.mean) / exact.sd))

    def can_grow(self, data: Any) -> bool:
        return self.strictness < _MAX_STRICTNESS and len(data.anchors) < MAX_INDUCING_POINTS


def sample_approximate_gp(
    kind: str,
    priors: GPPriors,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    starts: Starts,
    labels: Labels,
    settings: Settings,
) -> tuple[Process, Sampled]:
    settings.require_one_of(("metropolis", "nuts", "elliptical"), "an approximate GP")
    if not priors.inferred():
        raise InputError(
            "Every hyperparameter is fixed, so there is nothing to sample. Use priorly.exact."
        )
    if not has_basis(priors.kernel):
        if kind == "basis":
            raise InputError(
                "Basis functions need Matérn, squared exponential or fixed-period kernels, on "
                "at most "
                "three columns for each term. Use approximation='auto'."
            )
        kind = "inducing"
    search, rng = _Search(kind, priors, X, y, weights), np.random.default_rng(settings.seed)
    settings.progress("Finding modes", 0.0)
    pilot = _subset(X, _PILOT_ROWS)
    modes = posterior_modes(
        Process(priors, Observed.of(X[pilot], y[pilot], weights[pilot])), starts, rng
    )
    draws = search.around(modes, 0.5)
    for resampled in range(3):
        process, modes = search.settle(modes, draws, starts, settings.progress)
        for improve in (search.recover_inputs, search.enlarge):
            process, modes = improve(process, modes, starts, settings.progress)
        sampled = sample_gp(process, starts, len(y), labels, settings, modes)
        pooled = {
            name: each.reshape(-1, *each.shape[2:]) for name, each in sampled.posterior.items()
        }
        draws = {name: each[:: -(-len(each) // 40)] for name, each in pooled.items()}
        error, covered = search.error(process.data, draws), process.data.covers(priors, draws)
        if (covered and error <= MAX_ERROR) or not search.can_grow(process.data) or resampled == 2:
            break
        search.strictness += 1
    advice = (
        "Fit a smoother kernel or fewer inputs, or use approximation='exact' on a sample "
        "of the rows."
    )
    checks = (
        Check.at_most(
            "error against the exact GP",
            error,
            MAX_ERROR,
            process.data.description,
            f"With {{where}}, predictions are {{value:.2f}} predictive sds from the exact GP's. "
            f"{advice}",
        ),
        Check.at_least(
            "approximation covers the posterior",
            covered,
            1,
            process.data.description,
            f"The posterior has lengthscales that {{where}} cannot follow. {advice}",
        ),
    )
    return process, replace(sampled, verdict=Verdict(sampled.verdict.checks + checks))
