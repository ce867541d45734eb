"""Priors, kernels, NumPyro models and their closed forms."""

from . import gaussian, kernels
from .errors import InputError
from .runtime import (
    Array,
    compiled,
    core_count,
    in_threads,
    map_rows,
    numerics,
    pad_rows,
    padded_size,
    row_blocks,
    to_numpy,
)
from .summary import Summary
from .flat import FlatModel
