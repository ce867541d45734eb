"""How eta is observed. To add a likelihood, subclass `Likelihood` and state its `distribution`."""

from .base import Likelihood, PseudoData
from .bernoulli import Bernoulli
from .gaussian import Gaussian
from .poisson import Poisson
from .student_t import StudentT

__all__ = ["Bernoulli", "Gaussian", "Likelihood", "Poisson", "StudentT"]

LIKELIHOODS = {each.name: each for each in (Gaussian, Bernoulli, Poisson, StudentT)}
