"""Sampling a GP: which sampler, on which density, and tested against what."""

from dataclasses import dataclass

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special

from priorly.models import (
    Array,
    FlatModel,
    GPPredictor,
    GPPriors,
    InputError,
    Observed,
    Process,
    collapsed_gp_model,
    latent_gp_model,
    likelihoods,
    plain_gp_model,
)

from .chains import Records
from .density_run import MAX_MODES, DensityRun, Landscape
from .diagnostics import Labels, by_parameter
from .driver import Sampled, sample
from .exact_tests import check_quantiles, check_scores, map_draws, spaced
from .gp_starts import Starts
from .gp_tuning import fit_sites, posterior_modes
from .jumps import MAX_JUMPING_DIMENSION
from .latent import LatentTarget, Stretch
from .mixture import Component
from .modes import Mode
from .samplers import NUTS, Auto, Elliptical, Exact, Metropolis, Sampler, Settings, Surrogate
from .sites import follow_hyperparameters, stand_in
from .slicing import Point
from .target import Target
from .verdict import Check, Verdict

GP_SAMPLERS = ("metropolis", "nuts", "elliptical", "surrogate")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CollapsedTarget(Target):
    process: Process

    def evaluate(self, position: Array, latent: Array) -> Point:
        return Point(position, FlatModel(collapsed_gp_model, self.process).log_density(position))

    def record(self, point: Point, latent: Array) -> dict[str, Array]:
        return FlatModel(GPPriors.sample, self.process.priors).values(point.position)


def _density_gap(process: Process, values: dict[str, Array]) -> Array:
    with handlers.block():
        ours, plain = (
            log_density(model, (process,), {}, values)[0]
            for model in (collapsed_gp_model, plain_gp_model)
        )
    # The plain model sees each padded row as a standard normal value.
    padding = 1 - process.data.real
    return (
        ours
        - plain
        - padding
        @ ((process.data.y - process.priors.completed(values)["mean"]) ** 2 + np.log(2 * np.pi))
        / 2
    )


class GPSubject:
    def __init__(self, process: Process, rows: int, labels: Labels) -> None:
        self.process, self._rows, self.labels = process, rows, labels

    def _hyperparameters(self, records: Records) -> Records:
        return {name: records[name] for name in self.process.priors.inferred()}

    def posterior(self, records: Records) -> Records:
        latent = {"f": records["f"][..., : self._rows]} if "f" in records else {}
        return self._hyperparameters(records) | latent

    def exact_checks(self, records: Records, sampler: str) -> list[Check]:
        process, cost = self.process, self.process.data.cost
        few = spaced(records, 2000 if cost < 3e-5 else 400 if cost < 5e-3 else 200)
        sites = self._hyperparameters(few)
        if "f" not in records:
            scores = check_scores(
                FlatModel(collapsed_gp_model, process), sites, self.labels, 4 * cost
            )
            is_exact = isinstance(process.data, Observed)
            return [scores, self._against_plain_model(spaced(sites, 4))] if is_exact else [scores]
        if not sites and process.priors.likelihood is likelihoods.Gaussian:
            return [self._against_closed_form(records)]
        sites["white"] = few["white"]
        return [check_scores(FlatModel(latent_gp_model, process), sites, self.labels, 8 * cost)]

    def _against_plain_model(self, draws: Records) -> Check:
        """The scores use an analytic gradient, so the density behind it is held to the plain
        one."""
        gaps = map_draws(_density_gap, self.process, draws, cost=1.0)
        problem = (
            "The sampler's log density is {value:.2g} from the plain model's. Please report this."
        )
        return Check.at_most("gap to the plain density", np.abs(gaps).max(), 0.01, "", problem)

    def _against_closed_form(self, records: Records) -> Check:
        X, predictor = self.process.data.X[: self._rows], GPPredictor(self.process, {})
        exact = predictor.predict(X, np.ones(len(X)), 0.8, "latent")
        names, values = by_parameter(self.posterior(records), {})
        return check_quantiles(
            "closed form", names, values, np.array([exact.lower, exact.mean, exact.upper])
        )


def _components(modes: list[Mode]) -> list[Component]:
    """Laplace's weights are rough, so each mode that might matter keeps a share."""
    modes = [mode for mode in modes[:MAX_MODES] if mode.log_mass > modes[0].log_mass - 14]
    weights = special.softmax([mode.log_mass for mode in modes]) + 0.02
    weights /= weights.sum()
    return [
        Component(w, mode.position, mode.covariance) for w, mode in zip(weights, modes, strict=True)
    ]


def _exact_draws(process: Process, rows: int, settings: Settings) -> Sampled:
    if process.priors.inferred() or process.priors.likelihood is not likelihoods.Gaussian:
        raise InputError(
            "A GP has exact draws only with Gaussian noise and every hyperparameter fixed. "
            "Use sampler='auto'."
        )
    shape = (settings.num_chains, settings.num_samples or 1000, rows)
    rng, X = np.random.default_rng(settings.seed), process.data.X[:rows]
    f = GPPredictor(process, {}).draws(rng, X, np.ones(rows), shape[0] * shape[1], "latent")
    return Sampled({"f": f.reshape(shape)}, {}, "exact", Verdict(()))


def sample_gp(
    process: Process,
    starts: Starts,
    rows: int,
    labels: Labels,
    settings: Settings,
    modes: list[Mode] | None = None,
) -> Sampled:
    """`modes` spares the search, where the caller has made it already."""
    sampler: Sampler = settings.sampler
    if isinstance(sampler, Exact):
        return _exact_draws(process, rows, settings)
    settings.require_one_of(GP_SAMPLERS, "a GP")
    rng, dimension = np.random.default_rng(settings.seed), len(starts.centre)
    settings.progress("Finding modes", 0.0)
    target: Target = CollapsedTarget(process)
    cost, is_gaussian = process.data.cost, process.priors.likelihood is likelihoods.Gaussian
    if is_gaussian and dimension and not isinstance(sampler, Surrogate):
        modes = modes or posterior_modes(process, starts, rng)
    else:
        sites = fit_sites(process, starts)
        modes = posterior_modes(stand_in(process, sites), starts, rng)
        moving, modes[0] = follow_hyperparameters(process, sites, modes[0])
        stretch = Stretch(starts.marks("amplitude"), starts.marks("mean"))
        separable = process.priors.likelihood is likelihoods.Bernoulli
        target = LatentTarget(process, moving, stretch if separable and np.any(stretch) else None)
        cost = 2 * cost + 5e-5 if dimension else cost / 10 + 5e-5
    landscape = Landscape(target, _components(modes), cost, starts.jumps() if dimension else None)

    def with_nuts(learned: Landscape) -> DensityRun:
        return DensityRun(learned, NUTS(), settings.num_chains, rng)

    if not isinstance(sampler, Auto):
        run = DensityRun(landscape, sampler, settings.num_chains, rng)
    elif dimension > MAX_JUMPING_DIMENSION:
        run = with_nuts(landscape)
    else:
        first = Metropolis() if dimension else Elliptical()
        run = DensityRun(landscape, first, settings.num_chains, rng, with_nuts)
    return sample(run, GPSubject(process, rows, labels), settings)
