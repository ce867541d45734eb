"""The one place that looks at a model's structure, and picks how to solve and sample it."""

from priorly.models import Coefficients, GaussianProcess, Labels, Model, Observed, Solver, Summary

from .passes import Table
from .plans.base import Plan
from .plans.generalized import GeneralizedPlan
from .plans.grouped import GroupedPlan
from .plans.linear import LinearPlan
from .plans.mixed import MixedGroupsPlan, MixedPlan
from .plans.process import ProcessPlan


def plan(
    model: Model,
    rows: Observed,
    labels: Labels,
    summary: Summary | None = None,
    approximation: str | Solver = "auto",
    table: Table | None = None,
) -> Plan:
    """`rows` may be a sample, if `summary`, `approximation` or `table` stands for all of them."""
    structure = tuple(map(type, model.terms))
    general = (GroupedPlan if GroupedPlan.suits(model) else Plan)(model, rows, labels)
    if GeneralizedPlan.suits(model):
        general = GeneralizedPlan(model, table or Table.holding(rows), labels)
    if any(isinstance(term, Coefficients) and term.has_named_priors for term in model.terms):
        return general
    if structure == (Coefficients,) and summary is not None and LinearPlan.suits(model):
        return LinearPlan(model, rows, labels, summary)
    if structure == (GaussianProcess,):
        return ProcessPlan(model, rows, labels, approximation)
    if MixedPlan.suits_rows(model, len(rows.X)):
        return (MixedGroupsPlan if GroupedPlan.suits(model) else MixedPlan)(model, rows, labels)
    return general
