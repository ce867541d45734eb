"""Coefficients with group effects, under any likelihood."""

import numpy as np
from scipy import stats

from priorly.models import Coefficients, Group, InputError, Model

from ..adaptation.effects_start import NoStart
from ..chains import Records
from ..checks.convergence import MAX_RHAT, MIN_ESS
from ..checks.propriety import require_proper_coefficients
from ..checks.verdict import Check
from ..driver import Aims, Run, Sampled, sample
from ..options import NUTS, Auto, Gibbs, Hamiltonian, Sampler, Settings
from ..runs.mixed import MixedRun
from ..targets.effects import EffectsTarget
from ..targets.factors import MAX_DENSE
from .grouped import GroupedPlan

# A transition of NUTS costs tens of ours, so it pays only where ours are nearly useless.
_HOPELESS = 0.02
_MAX_PROPOSED = 7  # hyperparameters in one independent proposal
_MANY_EFFECTS = 200
_STORED_VALUES = 3e8


class MixedPlan(GroupedPlan):
    """Moves the effects of nested factors, the coefficients and their hyperparameters together."""

    @staticmethod
    def suits(model: Model) -> bool:
        term, *others = model.terms
        is_narrow = isinstance(term, Coefficients) and len(term.errors) < MAX_DENSE
        return is_narrow and bool(others) and all(isinstance(each, Group) for each in others)

    @property
    def samplers(self) -> tuple[str, ...]:  # type: ignore[override]
        term = self.model.terms[0]
        is_gaussian = self.model.likelihood.is_gaussian and term.prior.is_gaussian
        return ("gibbs",) * is_gaussian + ("hamiltonian", "nuts", "elliptical")

    def _aims(self, chains: int) -> Aims | None:
        """Among many effects, it is the worst R-hat that needs the draws."""
        count = sum(map(len, self.labels.values()))
        if count < _MANY_EFFECTS:
            return None
        halves = 2 * chains
        worst = stats.chi2.isf(0.02 / count, halves - 1) / (halves - 1)
        first = int(1.25 * halves * (worst - 1) / (MAX_RHAT**2 - 1))
        stored = max(first, min(int(_STORED_VALUES / count), 16_000))
        return Aims(first, MIN_ESS, stored // chains)

    def sample(self, settings: Settings) -> Sampled:
        settings.require_one_of(self.samplers, "this model")
        if isinstance(settings.sampler, NUTS):
            return super().sample(settings)
        require_proper_coefficients(self.model, self.rows, self.labels)
        rng = np.random.default_rng(settings.seed)
        target = EffectsTarget.of(self.model, self.rows, 3e5 + 150 * len(self.rows.y))
        return sample(
            self._run(target, settings, rng), self, settings, self._aims(settings.num_chains)
        )

    def _run(self, target: EffectsTarget, settings: Settings, rng: np.random.Generator) -> Run:
        sampler: Sampler = settings.sampler
        if is_auto := isinstance(sampler, Auto):
            is_small = max(map(len, target.moved)) <= _MAX_PROPOSED
            sampler = Gibbs() if target.is_gaussian and is_small else Hamiltonian()

        def alternative(efficiency: float) -> Run | None:
            if len(target.moved) > 1:
                joint = EffectsTarget.of(self.model, self.rows, np.inf)
                if len(joint.moved) < len(target.moved):
                    return self._run(joint, settings, rng)
            return self.plain_run(settings, rng) if is_auto and efficiency < _HOPELESS else None

        try:
            return MixedRun(target, sampler, settings.num_chains, rng, alternative)
        except NoStart:
            if is_auto:
                return self.plain_run(settings, rng)
            raise InputError(
                f"The {sampler.name!r} sampler found no start for this model. Use 'auto'."
            ) from None

    def _sites(self, records: Records) -> Records:
        """With the coefficients' sites in place of their weights."""
        if "weights" not in records:
            return records
        term, sites = self.model.terms[0], dict(records)
        weights = sites.pop("weights")
        own = weights[..., int(term.intercept is not None) :]
        pooled = own.reshape(own.shape[0] * own.shape[1], -1)
        coef = term.centre + (pooled @ term.basis.matrix.T).reshape(*own.shape[:2], -1)
        sites["coef"] = coef
        if term.intercept is not None:
            sites["intercept"] = (
                term.intercept.guess + weights[..., 0] - coef @ term.intercept.means
            )
        if own.size and len(surplus := term.basis.echelon.surplus):
            sites["surplus"] = own[..., surplus]
        return sites

    def posterior(self, records: Records) -> Records:
        return super().posterior(self._sites(records))

    def exact_checks(self, records: Records, sampler: str) -> list[Check]:
        return super().exact_checks(self._sites(records), sampler)
