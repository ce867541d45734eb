"""MAP comparison, plots and the HTML page."""

from .point_estimates import gp_comparison, linear_comparison
