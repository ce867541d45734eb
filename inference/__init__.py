"""Samplers, the chain driver and the checks."""

from .slicing import UNIFORMS_PER_SLICE, Point, slice_line
from priorly.models import FlatModel
from .modes import climb
