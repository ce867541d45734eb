"""lme4's point estimate, as a time only. It runs in any Python that has pandas."""

import subprocess
import tempfile
from pathlib import Path

from .. import environments
from .workloads import WORKLOADS


def point_estimate(workload, path):
    own = WORKLOADS[workload]
    family = "binomial" if own.likelihood == "bernoulli" else own.likelihood
    if "|" not in own.formula or family == "ordinal":
        return
    response, terms = own.formula.split(" ~ ")
    response = f"cbind({response}, {own.trials} - {response})" if own.trials else response
    script = [*environments.program("lme4", "Rscript"), Path(__file__).with_name("lme4.R")]
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        own.table().to_csv(file.name, index=False)
        arguments = [file.name, f"{response} ~ {terms}", family, *own.factors]
        cpu, seconds = map(float, subprocess.check_output(script + arguments).split())
    yield {"cpu": cpu, "seconds": seconds}
