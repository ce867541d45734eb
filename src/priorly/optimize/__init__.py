"""Bayesian optimisation, with the acquisition averaged over the GP's hyperparameters."""

from .constraints import Constraint
from .loop import maximize, minimize
from .parameters import Choice, Integer, Real
from .result import Result
from .spreadsheet import SpaceExhausted, recommend, suggest

__all__ = [
    "Choice",
    "Constraint",
    "Integer",
    "Real",
    "Result",
    "SpaceExhausted",
    "maximize",
    "minimize",
    "recommend",
    "suggest",
]
