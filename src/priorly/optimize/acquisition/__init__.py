"""What trying a point is worth, and the search for the point that is worth most."""

from .beliefs import acquisition_of
from .search import ranked_points, shortlist
from .worth import ACQUISITIONS, Acquisition
