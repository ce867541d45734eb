"""Who is measured.

Each `source` takes a problem and a plan, compiles what it needs, and returns for each of its
settings a function from a seed to `Draws`.
"""

from typing import NamedTuple

from ..workloads import GP, LINEAR


class Contender(NamedTuple):
    environment: str
    source: str
    models: tuple
    # Chains already fill the cores, and more BLAS threads would only compete with them.
    blas_threads: int | None = 1


EVERY = (*LINEAR, *GP, "seasons")
CONTENDERS = {
    "priorly": Contender("priorly", "ours:default", EVERY, None),
    "nutpie": Contender("pymc", "with_pymc:by_hand", EVERY),
    "priorly-nuts": Contender("priorly", "ours:nuts", EVERY, None),
    "numpyro": Contender("numpyro", "with_jax:nuts", LINEAR + GP),
    "stan": Contender("stan", "with_stan:nuts", LINEAR + GP),
    # Bambi's formulas cannot give the coefficients a shared, learned scale.
    "bambi": Contender("pymc", "with_pymc:by_formula", ("flat",)),
    # Elliptical slice needs a Gaussian prior, which only the GPs have.
    "blackjax": Contender("numpyro", "with_jax:elliptical", GP),
    "sklearn": Contender("sklearn", "with_sklearn:point", (*LINEAR, "gp", "bernoulli"), None),
}
PEERS = ("nutpie", "numpyro", "stan", "bambi", "blackjax")
