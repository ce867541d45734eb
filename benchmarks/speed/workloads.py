"""The posteriors that are sampled, and the time that a peer gets for each."""

from typing import NamedTuple

from ..environments import REFERENCE

LINEAR = ("gaussian", "laplace", "horseshoe", "flat")
GP = ("gp", "poisson", "bernoulli")


class Workload(NamedTuple):
    """`source` is a function of `datasets` with its arguments.

    A peer takes `warmup` steps, then draws until it has 1,000 a chain or has used `seconds`.
    """

    model: str
    source: tuple
    warmup: int = 400
    seconds: float = 10

    @property
    def group(self):
        return "light" if self.seconds <= 10 else "medium" if self.seconds <= 20 else "heavy"

    @property
    def missing(self):
        path = self.source[1]
        return isinstance(path, str) and not (REFERENCE / path).exists()


DIABETES = ("table", "real/diabetes.csv", "y")
PROSTATE = ("table", "real/prostate.csv", "lpsa", ["train"])
CONCRETE = ("table", "real/concrete.csv", "compressive_strength")
PENGUINS = ("table", "real/penguins.csv", "body_mass_g")
DIAMONDS = ("table", "posteriordb/diamonds-diamonds.csv", "y", ["intercept"])
GASOLINE = ("table", "real/gasoline.csv", "octane")
IONOSPHERE = ("table", "real/ionosphere.csv", "Class", ["V2"], 200)
BIRTHS = ("table", "real/births_1969_1988.csv", "births", ["day_of_year", "day_of_week"])

WORKLOADS = {
    "laplace-diabetes": Workload("laplace", DIABETES),
    "gaussian-diabetes": Workload("gaussian", DIABETES),
    "laplace-20000x50": Workload("laplace", ("sparse_linear", 20_000, 50, 0.9), 300, 15),
    "laplace-100x500": Workload("laplace", ("sparse_linear", 100, 500), 300, 15),
    "gp-200x3": Workload("gp", ("smooth_function", 200, 3), 150, 15),
    "gp-500x8": Workload("gp", ("smooth_function", 500, 8), 75, 80),
    "poisson-coal": Workload("poisson", ("coarse_counts", "real/coal_binned.csv", 8), 150, 20),
    "bernoulli-ionosphere": Workload("bernoulli", IONOSPHERE, 100, 70),
    "seasons-births": Workload("seasons", BIRTHS, 150, 240),
    "laplace-prostate": Workload("laplace", PROSTATE),
    "horseshoe-prostate": Workload("horseshoe", PROSTATE),
    "laplace-concrete": Workload("laplace", CONCRETE),
    "gaussian-penguins": Workload("gaussian", PENGUINS),
    "flat-penguins": Workload("flat", PENGUINS),
    "gaussian-diamonds": Workload("gaussian", DIAMONDS, 300, 15),
    "gaussian-gasoline": Workload("gaussian", GASOLINE, 300, 15),
    "gp-mcycle": Workload("gp", ("table", "real/mcycle.csv", "accel"), 200),
    "gp-prostate": Workload("gp", PROSTATE, 200),
}
GROUPS = {
    group: [name for name, each in WORKLOADS.items() if group in ("all", each.group)]
    for group in ("all", "light", "medium", "heavy")
}
