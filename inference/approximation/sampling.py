"""A GP on many rows: finding the exact GP's mode, sampling an approximation, and testing it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from priorly.models import (
    GPPosterior,
    InputError,
    Labels,
    Model,
    Observed,
    Predictor,
    Solver,
    Values,
    has_basis,
    kernel_of,
    kernels,
)

from ..adaptation.gp_modes import as_draws, values_at
from ..adaptation.modes import Mode
from ..adaptation.starts import Starts
from ..checks.verdict import Check, Verdict
from ..driver import Sampled
from ..options import Settings
from .nearest_neighbours import (
    NearestNeighbours,
    column_scales,
    neighbour_modes,
    rows_at_every_scale,
    spreads,
)
from .residual_structure import Structure, residual_structure
from .sizing import CLOSE, MAX_ERROR, Sizing

MAX_EXACT_ROWS = 1500
MAX_LATENT_ROWS = 3000
MAX_STRUCTURE = 5.0  # a z score
# The search acts on less than the verdict fails, which leaves a margin.
_SUSPECT = 4.0
_SEARCH_ROWS, _RIVAL_ROWS, _RESIDUAL_ROWS = 2048, 8192, 20_000
_ADVICE = (
    "Use approximation='exact', on a sample of the rows if they are many, or fit fewer inputs, "
    "a narrower range of them, or a smoother kernel."
)


def needs_approximation(kind: str, model: Model, rows: int) -> bool:
    stated = kind in ("basis", "inducing")
    if model.likelihood.is_gaussian:
        return stated or (kind == "auto" and rows > MAX_EXACT_ROWS)
    if stated:
        raise InputError("Approximations need Gaussian noise. Use approximation='auto'.")
    if kind == "auto" and rows > MAX_LATENT_ROWS:
        raise InputError(
            f"A GP with the {model.likelihood.name} likelihood takes at most "
            f"{MAX_LATENT_ROWS:,} rows, "
            f"not {rows:,}. Use a sample of them, add counts up into bins, or use Gaussian noise. "
            "approximation='exact' lifts the limit, but the fit will take hours."
        )
    return False


class _Search:
    """Looks for the mode that the exact GP would find, and holds the approximation built there."""

    def __init__(self, blank: Sizing, rng: np.random.Generator) -> None:
        self._blank, self._model, self._starts = blank, blank.model, blank.starts
        # Structure that the exact GP would leave too, as under a fixed lengthscale.
        self._excused: list[Structure] = []
        self._rows, few = (self._some_rows(count) for count in (_RESIDUAL_ROWS, _SEARCH_ROWS))
        units = column_scales(self._model, values_at(self._model, self._starts.centre), few.X)
        points = self._starts.everywhere(
            GPPosterior(self._model, NearestNeighbours.of(few, units)), rng
        )
        self.best = blank.at(neighbour_modes(self._model, few, self._starts, points, units))

    def _some_rows(self, count: int) -> Observed:
        X, y, weights = self._blank.X, self._blank.y, self._blank.weights
        rows = np.random.default_rng(0).permutation(rows_at_every_scale(X, count))
        return Observed(X[rows], y[rows], weights[rows], np.ones(len(rows)))

    def structure(self, values: Values) -> Structure:
        """The strongest in the residuals at `values`, of that which has no excuse."""
        X, y, weights, *_ = self._rows
        fitted = Predictor.of(self._model, as_draws(values), self.best.process.data).predict(
            X, weights, 0.5, "latent"
        )
        columns = sorted({j for leaf in kernel_of(self._model).leaves() for j in leaf.columns})
        for found in residual_structure(X, (y - fitted.mean) * np.sqrt(weights), columns):
            if not any(
                found.z < 1.25 * each.z and set(found.columns) & set(each.columns)
                for each in self._excused
            ):
                return found
        return Structure(0.0, 0.0, (), 0.0)

    def _shortened(self, structure: Structure) -> list[Values]:
        """The best values, with each kernel in turn given lengthscales that follow `structure`."""
        values, wanted = self.best.values(), np.full(self._rows.X.shape[1], np.inf)
        columns = list(structure.columns)
        wanted[columns] = 5 * max(structure.reach, 1e-3) * spreads(self._rows.X)[columns]
        found = []
        for leaf in kernel_of(self._model).leaves():
            name, own = leaf.site("lengthscale"), wanted[list(leaf.columns)]
            if isinstance(leaf, kernels.Stationary) and name in values and own.min() < np.inf:
                groups = np.zeros(len(own)) if leaf.shared else np.array(leaf._groups)
                short = np.reshape(
                    [own[groups == each].min() for each in np.unique(groups)], values[name].shape
                )
                halved = np.where(short < np.inf, values[name] / 2, values[name])
                found.append(values | {name: np.minimum(short, halved)})
        return found

    def _is_finer(self, mode: Mode, structure: Structure) -> bool:
        """Whether a mode is clearly shorter than the best along `structure`."""
        other, best = (
            column_scales(self._model, values_at(self._model, each.position), self._rows.X)
            for each in (mode, self.best.modes[0])
        )
        return bool((other < 0.7 * best)[list(structure.columns)].any())

    def _modes_following(self, structure: Structure, shortened: list[Values]) -> list[Mode]:
        model, rows = self._model, self._some_rows(_RIVAL_ROWS)
        points = np.array([self._starts.at(each) for each in shortened])
        units = np.min([column_scales(model, each, rows.X) for each in shortened], axis=0)
        modes = neighbour_modes(model, rows, self._starts, points, units)
        return [mode for mode in modes if self._is_finer(mode, structure)]

    def _adopt(self, rival: Sizing, structure: Structure) -> bool:
        """Whether `rival` wins outright. If it is close, the fit takes both modes."""
        gain = rival.log_mass - self.best.log_mass
        if abs(gain) <= CLOSE and self._is_finer(rival.modes[0], structure):
            rival.include(self.best.modes)
            self.best = rival
        elif gain > CLOSE:
            self.best = rival
        return gain > CLOSE

    def _resolve(self, structure: Structure) -> bool:
        """Move to a fit that follows `structure`, or excuse it. False if neither can be done."""
        shortened, is_settled = self._shortened(structure), True
        if shortened and (modes := self._modes_following(structure, shortened)):
            rival = self._blank.at(modes)
            if self._adopt(rival, structure):
                return True
            # Unless it is accurate, it may have lost only because nothing can represent it.
            is_settled = rival.enlarge()
            if self._adopt(rival, structure):
                return True
        # Dense neighbours absorb faint structure, so an approximation climbs for itself too.
        for values in shortened:
            rival, start = replace(self._blank), self._starts.at(values)
            rival.settle([self.best.modes[0]._replace(position=start)], as_draws(values))
            if self._adopt(rival, structure):
                return True
        best = self.best
        if best.missed_share(best.values()) > max(structure.share / 2, MAX_ERROR**2):
            if can_grow := best.can_grow():
                best.grow(best.around(best.modes, 1.3))
            return can_grow
        if is_settled:
            self._excused.append(structure)
        return is_settled

    def improve(self) -> None:
        """Remove each structure from the residuals, or show that the exact GP would leave it."""
        for _ in range(self._rows.X.shape[1] + 4):
            self.best.enlarge()
            structure = self.structure(self.best.values())
            if structure.z < _SUSPECT or not self._resolve(structure):
                return
        self.best.enlarge()


def _input_names(model: Model, labels: Labels, columns: tuple[int, ...]) -> str:
    names = {
        column: labels[leaf.site("lengthscale")][group]
        for leaf in kernel_of(model).leaves()
        if leaf.site("lengthscale") in labels
        for column, group in zip(leaf.columns, leaf._groups or (), strict=True)
    }
    return ", ".join(dict.fromkeys(names.get(j, f"input {j + 1}") for j in columns))


def _approximation_checks(sizing: Sizing, draws: Values) -> tuple[Check, ...]:
    if sizing.is_exact:
        return ()
    return (
        Check.at_most(
            "error against the exact GP",
            sizing.error(draws),
            MAX_ERROR,
            sizing.process.data.description,
            "With {where}, predictions are {value:.2f} predictive sds from the exact GP's. "
            + _ADVICE,
        ),
        Check.at_least(
            "approximation covers the posterior",
            sizing.covers(draws),
            1,
            sizing.process.data.description,
            "The posterior has lengthscales that {where} cannot follow. " + _ADVICE,
        ),
    )


def sample_approximate_gp(
    kind: str,
    model: Model,
    rows: Observed,
    starts: Starts,
    labels: Labels,
    settings: Settings,
    sample_with: Callable[[Solver | None, list[Mode]], Sampled],
) -> Sampled:
    """`sample_with` takes the approximation, or None for the exact GP, and its modes."""
    settings.require_one_of(("metropolis", "nuts", "elliptical"), "an approximate GP")
    if not model.inferred():
        raise InputError(
            "Every hyperparameter is fixed, so there is nothing to sample. Use priorly.exact."
        )
    if kind == "basis" and not has_basis(kernel_of(model)):
        raise InputError(
            "Basis functions need Matérn, squared exponential or fixed-period kernels, on at most "
            "three columns for each term. Use approximation='auto'."
        )
    settings.progress("Finding modes", 0.0)
    tries_basis = kind != "inducing" and has_basis(kernel_of(model))
    search = _Search(
        Sizing(kind, model, rows.X, rows.y, rows.size, starts, settings.progress, tries_basis),
        np.random.default_rng(settings.seed),
    )
    search.improve()
    best = search.best
    for resampled in range(3):
        sampled = sample_with(None if best.is_exact else best.process.data, best.modes)
        pooled = {
            name: each.reshape(-1, *each.shape[2:]) for name, each in sampled.posterior.items()
        }
        draws = {name: each[:: -(-len(each) // 40)] for name, each in pooled.items()}
        checks = _approximation_checks(best, draws)
        if Verdict(checks).passed or not best.can_grow() or resampled == 2:
            break
        best.grow(draws)
        best.enlarge()
    left = search.structure({name: np.median(each, axis=0) for name, each in pooled.items()})
    structure = Check.at_most(
        "structure missed",
        left.z,
        MAX_STRUCTURE,
        _input_names(model, labels, left.columns),
        "Rows that lie together in {where} have similar residuals (z = {value:.1f}), so the "
        "function has finer structure than this fit can follow. " + _ADVICE,
    )
    return replace(sampled, verdict=Verdict((*sampled.verdict.checks, *checks, structure)))
