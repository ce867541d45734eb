"""What every plan for a model with groups has, however it samples."""

import numpy as np

from priorly.models import Array, Group, Model, Observed, Predictor, Values
from priorly.models.prediction.by_groups import in_two_parts

from .base import Estimate, Plan
from .mixed_estimates import mixed_estimate


class GroupedPlan(Plan):
    @staticmethod
    def suits(model: Model) -> bool:
        return any(isinstance(term, Group) for term in model.terms)

    def leave_one_out(self, predictor: Predictor, rows: Observed, seed: int) -> tuple[Array, str]:
        """A row that is alone in its level leaves that effect to the population, which importance
        sampling could not reach (Vehtari, Mononen, Tolvanen, Sivula and Winther, "Bayesian
        leave-one-out cross-validation approximations for Gaussian latent variable models")."""
        groups = (term for term in self.model.terms if isinstance(term, Group))
        is_alone = np.any([term.level_sizes(rows.X) == 1 for term in groups], axis=0)
        methods = []

        def some(chosen: np.ndarray) -> np.ndarray:
            values, method = Plan.leave_one_out(self, predictor, rows.at(chosen), seed)
            methods.append(method)
            return values

        # A term with a value at each row needs them all together.
        values = in_two_parts(is_alone & (not self.model.row_variables), some)
        alone = ", with the effects of one-row levels integrated out" * bool(is_alone.any())
        return values, methods[0] + alone

    def estimate(self, with_prior: bool, draws: Values | None = None) -> Estimate:
        return mixed_estimate(self, with_prior, draws)
