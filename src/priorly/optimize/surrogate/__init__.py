"""The model of one outcome: a GP on warped values, and draws of its hyperparameters."""

from .observations import Hyperparameters, Measured, Observations
from .process import Process, Scenario, imagine, model
