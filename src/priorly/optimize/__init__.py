"""Bayesian optimisation, with the acquisition averaged over the GP's hyperparameters."""

from .campaign import UnusualTrials
from .goal import Limit
from .loop import maximize, minimize
from .result import Result
from .space import Choice, Constraint, Integer, Levels, Real
from .suggestions import SpaceExhausted, recommend, suggest

__all__ = [
    "Choice",
    "Constraint",
    "Integer",
    "Levels",
    "Limit",
    "Real",
    "Result",
    "SpaceExhausted",
    "UnusualTrials",
    "maximize",
    "minimize",
    "recommend",
    "suggest",
]
