"""A Gaussian process: its modes are found, and its function integrated out or whitened."""

import math
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy import special

from priorly.models import (
    WHITE_WEIGHTS,
    Array,
    Covariance,
    Density,
    GaussianProcess,
    GPPosterior,
    InputError,
    Labels,
    Model,
    Observed,
    Predictor,
    Replicates,
    Solver,
    Values,
    collapsed_gp_model,
    core_count,
    gaussian,
    is_inferred,
    kernel_of,
    map_rows,
    memory_limit,
    plain_model,
    require_densities,
)

from ..adaptation.costly_modes import COSTLY, CostlyDensity
from ..adaptation.expectation_propagation import follow_hyperparameters, on_pseudo_data
from ..adaptation.gp_modes import as_draws, fit_pseudo_data, posterior_modes, tune
from ..adaptation.mixture import Component
from ..adaptation.modes import Mode
from ..adaptation.starts import Starts
from ..approximation.latent import sample_approximate_latent_gp
from ..approximation.sampling import needs_approximation, sample_approximate_gp
from ..chains import Records
from ..checks.convergence import MIN_ESS, by_parameter
from ..checks.exact import check_quantiles, check_scores, site_draws, spaced
from ..checks.plain_density import check_density_gap
from ..checks.verdict import Check, Verdict
from ..driver import Aims, Sampled, sample
from ..moves.base import Jumps
from ..options import Auto, Exact, Settings, Surrogate
from ..runs.density import MAX_MODES, Landscape
from ..runs.process import process_run
from ..targets.base import Target
from ..targets.collapsed import CollapsedTarget
from ..targets.latent import LatentTarget, Stretch
from ..targets.weight_space import FeatureRows, WeightSpaceTarget, weight_space_model
from .base import Estimate, Plan
from .costly_process import MAX_SCREENED_DIMENSION, Screening
from .fixed_process import FixedProcess, log_evidence

# The n × n matrices alive at once while one chain takes a gradient.
_MATRICES_PER_CHAIN = 12


def _components(modes: list[Mode]) -> list[Component]:
    """Laplace's weights are rough, so each mode that might matter keeps a share."""
    modes = [mode for mode in modes[:MAX_MODES] if mode.log_mass > modes[0].log_mass - 14]
    weights = special.softmax([mode.log_mass for mode in modes]) + 0.02
    weights /= weights.sum()
    return [
        Component(w, mode.position, mode.covariance) for w, mode in zip(weights, modes, strict=True)
    ]


class ProcessPlan(Plan):
    """`approximation` is the kind that the user asked for, or the solver that a fit settled on."""

    def __init__(
        self, model: Model, rows: Observed, labels: Labels, approximation: str | Solver
    ) -> None:
        super().__init__(model, rows, labels)
        self._kind = approximation if isinstance(approximation, str) else "auto"
        self.approximation = None if isinstance(approximation, str) else approximation
        # What the checks need to know of the latest run.
        self._screening: Screening | None = None
        self._feature_rows: FeatureRows | None = None

    @property
    def samplers(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("metropolis", "nuts", "elliptical", *("surrogate",) * (self.approximation is None))

    @cached_property
    def starts(self) -> Starts:
        return Starts(
            self.model, self.rows.X, self.model.likelihood.pseudo_data(*self.rows[1:3]).value
        )

    @property
    def process(self) -> GPPosterior:
        is_exact = self.approximation is None
        return GPPosterior(self.model, self._covariance if is_exact else self.approximation)

    @cached_property
    def _covariance(self) -> Covariance:
        return Covariance.padded(*self.rows[:3])

    @cached_property
    def _replicates(self) -> Replicates | None:
        return Replicates.of(self.rows) if self.model.likelihood.is_gaussian else None

    @property
    def _collapsed(self) -> GPPosterior:
        """The quickest with the evidence of `process`."""
        if self.approximation is not None or self._replicates is None:
            return self.process
        return GPPosterior(self.model, cast(Solver, self._replicates))

    def _require_memory(self, matrices: int = _MATRICES_PER_CHAIN) -> None:
        count, memory = len(self.rows.X), memory_limit()
        needed = 8 * count**2 * matrices * min(core_count(), 4)
        if self.approximation is None and needed > memory:
            raise InputError(
                f"An exact GP on {count:,} rows needs about {needed / 1e9:,.0f} GB, and this "
                f"process may use {memory / 1e9:.1f}. Fit it with approximation='auto', or use "
                "a sample of the rows."
            )

    @property
    def _is_fixed(self) -> bool:
        return not self.model.inferred() and self.model.likelihood.is_gaussian

    @cached_property
    def _with_mean(self) -> "ProcessPlan | None":
        """The same posterior, with the cutpoints' level as the GP's mean, which moves freely."""
        term, split = (
            cast(GaussianProcess, self.model.terms[0]),
            self.model.likelihood.level_apart(),
        )
        if split is None or is_inferred(term.mean) or term.mean != 0:
            return None
        model = Model((replace(term, mean=split[1]),), split[0])
        return ProcessPlan(model, self.rows, self.labels, self._kind)

    def sample(self, settings: Settings) -> Sampled:
        if self._with_mean is not None:
            sampled = self._with_mean.sample(settings)
            self.approximation = self._with_mean.approximation
            return sampled
        if needs_approximation(self._kind, self.model, len(self.rows.X)):
            return self._sample_approximately(settings)
        self._require_memory()
        if not isinstance(settings.sampler, Exact):
            settings.require_one_of(self.samplers, "a GP")
            return self._sample(settings)
        if not self._is_fixed:
            raise InputError(
                "A GP has exact draws only with Gaussian noise and every hyperparameter fixed. "
                "Use sampler='auto'."
            )
        shape = (settings.num_chains, settings.num_samples or 1000)
        f = self.closed_form().sample(np.random.default_rng(settings.seed), math.prod(shape))["f"]
        return Sampled({"f": f.reshape(*shape, -1)}, {}, "exact", Verdict(()))

    def _sample_approximately(self, settings: Settings) -> Sampled:
        def collapsed(solver: Solver | None, modes: list[Mode]) -> Sampled:
            self.approximation = solver
            return self._sample(settings, modes)

        def latent(target: WeightSpaceTarget, modes: list[Mode]) -> Sampled:
            self.approximation, self._feature_rows = target.rows.process.data, target.rows
            landscape = self._landscape(target, modes, target.cost)
            run = process_run(landscape, settings, np.random.default_rng(settings.seed))
            # R-hat among so many weights asks for more than this.
            return sample(run, self, settings, Aims(2000, MIN_ESS, growth=2.0))

        problem = (self._kind, self.model, self.rows, self.starts, self.labels, settings)
        if self.model.likelihood.is_gaussian:
            return sample_approximate_gp(*problem, collapsed)
        return sample_approximate_latent_gp(*problem, latent)

    def _sample(self, settings: Settings, modes: list[Mode] | None = None) -> Sampled:
        """`modes` spares the search, where it has been made already."""
        starts, sampler, likelihood = self.starts, settings.sampler, self.model.likelihood
        rng, dimension = np.random.default_rng(settings.seed), len(starts.centre)
        collapses = likelihood.is_gaussian and dimension and not isinstance(sampler, Surrogate)
        process = self._collapsed if collapses else self.process
        settings.progress("Finding modes", 0.0)
        target: Target = CollapsedTarget(process)
        cost, costly = process.data.cost, None
        if collapses:
            if cost > COSTLY and dimension <= MAX_SCREENED_DIMENSION:
                costly = CostlyDensity(Density(collapsed_gp_model, process), starts, modes)
                if not modes:
                    costly.search(starts.few(process, rng))
                modes = costly.explore().modes
            modes = modes or posterior_modes(process, starts, rng)
        else:
            pseudo, position = fit_pseudo_data(process, starts)
            modes = posterior_modes(on_pseudo_data(process, pseudo, position), starts, rng)
            moving, modes[0] = follow_hyperparameters(process, pseudo, modes[0])
            stretch = Stretch(starts.marks("amplitude"), starts.marks("location"))
            separable = likelihood.unbounded_side(*self.rows[1:3]).all() and np.any(stretch)
            target = LatentTarget(process, moving, stretch if separable else None)
            cost = 2 * cost + 5e-5 if dimension else cost / 10 + 5e-5
        landscape, self._screening = self._landscape(target, modes, cost), None
        if costly is None or not isinstance(sampler, Auto):
            return sample(process_run(landscape, settings, rng), self, settings)
        self._screening = Screening(process, costly, landscape, settings, rng)
        return sample(self._screening.run, self, settings, self._screening.aims)

    def _landscape(self, target: Target, modes: list[Mode], cost: float) -> Landscape:
        starts = self.starts
        # Lengthscales may swap with one another, which is how correlated inputs trade places.
        jumps = Jumps(starts.centre, starts.scale, np.flatnonzero(starts.marks("lengthscale")))
        return Landscape(target, _components(modes), cost, jumps if len(starts.centre) else None)

    def posterior(self, records: Records) -> Records:
        unpadded = {"f": records["f"][..., : len(self.rows.X)]} if "f" in records else {}
        return self.model.reported(records | unpadded)

    def exact_checks(self, records: Records, sampler: str) -> list[Check]:
        process = self.process
        cost = (process if "f" in records else self._collapsed).data.cost
        sites = spaced(site_draws(records), 2000 if cost < 3e-5 else 400 if cost < 5e-3 else 200)
        if self._is_fixed:
            names, values = by_parameter(self.posterior(records), {})
            exact = self.closed_form().quantiles(np.array([0.1, 0.5, 0.9]))
            return [check_quantiles("closed form", names, values, exact)]
        if WHITE_WEIGHTS in records:
            plain = Density(weight_space_model, self._feature_rows)
            return [check_scores(plain, spaced(sites, 200), self.labels, 1.0)]
        if "f" in records:
            plain = Density(plain_model, (self.model, process.data))
            return [check_scores(plain, sites, self.labels, 8 * cost)]
        if self._screening is not None and self._screening.is_in_use:
            scores = self._screening.check_scores(records, self.labels)
        else:
            collapsed = Density(collapsed_gp_model, self._collapsed)
            scores = check_scores(collapsed, sites, self.labels, 4 * cost)
        if self.approximation is not None:
            return [scores]
        return [scores, check_density_gap(self._collapsed, process, spaced(sites, 4))]

    def notes(self, draws: Values) -> tuple[str, ...]:
        if not self.model.likelihood.is_gaussian:
            return ()
        values = self.model.completed(draws)
        variance = sum(
            math.prod(values[leaf.site("amplitude")] for leaf in term.leaves()) ** 2
            for term in kernel_of(self.model).terms()
        )
        raised = np.any(values["sigma"] ** 2 / self.rows.size.max() < gaussian.JITTER * variance)
        note = (
            f"The noise is nearly zero, so its variance is raised to {gaussian.JITTER:g} of the "
            "prior variance wherever it is less."
        )
        return (note,) * bool(raised)

    def _integrated(self, draws: Values) -> Values:
        """Under Gaussian noise, f is better integrated out than conditioned on."""
        is_gaussian = self.model.likelihood.is_gaussian
        return {name: each for name, each in draws.items() if name != "f" or not is_gaussian}

    def predictor(self, draws: Values, most: int | None = None) -> Predictor:
        """Each draw costs a factorisation, so a larger GP averages over fewer of them."""
        cost, total = self.process.data.cost, len(next(iter(draws.values())))
        count = min(most or (1000 if cost < 2e-4 else 400 if cost < 5e-3 else 200), total)
        chosen = np.arange(count) * total // count
        draws = {name: each[chosen] for name, each in self._integrated(draws).items()}
        return Predictor.of(self.model, draws, self.process.data)

    def log_likelihood(self, draws: Values) -> np.ndarray:
        if self.approximation is not None and not self.model.likelihood.is_gaussian:
            raise InputError("Without Gaussian noise, this needs GP(approximation='exact').")
        if "f" in draws:
            return super().log_likelihood(draws)
        return map_rows(GPPosterior.log_evidence, self._collapsed, draws, self._collapsed.data.cost)

    def leave_one_out(self, predictor: Predictor, rows: Observed, seed: int) -> tuple[Array, str]:
        values, _ = super().leave_one_out(predictor, rows, seed)
        if predictor.count == 1 and self.approximation is None:
            return values, "exact"
        return values, "each row given the others, Pareto-smoothed over the draws"

    def exact_quantiles(self, probs: np.ndarray) -> np.ndarray | None:
        return self.closed_form().quantiles(probs) if self._is_fixed else None

    def closed_form(self) -> FixedProcess:
        if inferred := self.model.inferred():
            raise InputError(
                f"A GP has a closed form only with every hyperparameter fixed. Give numbers for "
                f"{', '.join(inferred)}, or sample them with priorly.fit."
            )
        if not self._is_fixed:
            raise InputError("A GP has a closed form only with Gaussian noise. Use priorly.fit.")
        self._require_memory(matrices=2)
        return FixedProcess(self.process, self.rows.X)

    def estimate(self, with_prior: bool, draws: Values | None = None) -> Estimate:
        likelihood, centre = self.model.likelihood, None
        if likelihood.is_additive and not likelihood.is_log_concave:
            raise InputError(
                f"The {likelihood.name} likelihood has no marginal likelihood to tune."
            )
        if self.approximation is not None and not likelihood.is_gaussian:
            raise InputError("An approximate GP has a point estimate only with Gaussian noise.")
        require_densities(self.model.priors())
        self._require_memory()
        own = self._with_mean or self
        if draws is not None:
            known = (name for name in own.model.inferred() if name in draws)
            centre = own.starts.at({name: np.median(draws[name], axis=0) for name in known})
        values, process = tune(own._collapsed, own.starts, with_prior, centre)
        process = self.process if likelihood.is_gaussian else process
        data = process.data
        if own is not self:
            data, values = data._replace(y=data.y - values["mean"]), own.model.reported(values)
        predictor = Predictor.of(self.model, as_draws(values), data)
        method = (
            "The tuned GPs hold their hyperparameters at the maximum likelihood (mle) or the "
            "posterior's mode (map). Tuning saw every row, which flatters their leave-one-out "
            "density."
        )
        values = self.model.completed(values)
        if likelihood.is_gaussian:
            values["log_evidence"] = np.asarray(log_evidence(process, values))
        else:
            method += " Their marginal likelihood is that of expectation propagation."
        return Estimate(values, predictor, method=method)
