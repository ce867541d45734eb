"""Priors, kernels, NumPyro models and their closed forms."""

from . import gaussian, kernels, likelihoods, priors
from .basis_functions import Basis, BasisFunctions, has_basis
from .collapsed import Compressed, FlatBlock, Spectrum, collapsed_model, log_likelihood
from .draws import Selection
from .errors import InputError, name_hint
from .flat import FlatModel
from .gp import (
    GP,
    Belief,
    GPPriors,
    Observed,
    Process,
    collapsed_gp_model,
    latent_gp_model,
    plain_gp_model,
)
from .gp_predictive import GPPredictor
from .gp_priors import Inputs, find_term, gp_priors, per_input, term_labels
from .hyper import (
    DescribedOnly,
    Power,
    SquareRoot,
    core_of,
    describe,
    is_improper,
    is_inferred,
    log_hyperprior,
    require_densities,
)
from .inducing import MAX_INDUCING_POINTS, InducingPoints
from .likelihoods import Sites
from .linear import Linear, Regression, Scales, regression_model
from .linear_exact import LinearPosterior, least_squares, locate_scales, penalized_solution, penalty
from .linear_predictive import ExactLinearPredictor, LinearPredictor, with_ones
from .linear_priors import Design, LinearPriors
from .predictive import Components, Prediction, check_target, interval_ends, normal_log_density
from .quadrature import Quadrature, Region
from .runtime import (
    Array,
    compiled,
    core_count,
    in_threads,
    map_rows,
    memory_limit,
    numerics,
    pad_rows,
    padded_size,
    row_blocks,
    to_numpy,
)
from .summary import Summary
