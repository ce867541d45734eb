"""MAP comparison, plots and the HTML page."""

from .files import write_atomically
from .point_estimates import gp_comparison, linear_comparison
