"""Where to look: parameters, the constraints among them, and a file that states both."""

from .choice import Choice
from .constraints import Constraint
from .parameters import Integer, Levels, Real
from .space import Candidates, Parameter, Space
