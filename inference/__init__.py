"""Samplers, the chain driver and the checks."""

from priorly.models import FlatModel

from .approximate import needs_approximation, sample_approximate_gp
from .diagnostics import Convergence, by_parameter
from .driver import Sampled
from .exact_tests import spaced
from .gp import GP_SAMPLERS, sample_gp
from .gp_starts import Starts
from .gp_tuning import tune
from .leave_one_out import Loo, smoothed_loo
from .linear import exact_quantiles, linear_samplers, sample_linear
from .modes import climb
from .numpyro_kernel import EllipticalSlice
from .samplers import (
    NUTS,
    Auto,
    Elliptical,
    Exact,
    Gibbs,
    Metropolis,
    Progress,
    Settings,
    Surrogate,
    as_sampler,
    no_progress,
    require_count,
)
from .slicing import UNIFORMS_PER_SLICE, Point, slice_ellipse, slice_line
from .verdict import Check, Verdict
