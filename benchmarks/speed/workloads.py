"""The posteriors that are sampled, and the time that a peer gets for each."""

from typing import NamedTuple

from ..environments import REFERENCE

LINEAR = ("gaussian", "laplace", "horseshoe", "flat")
GP = ("gp", "poisson", "bernoulli")


class Workload(NamedTuple):
    """`source` is a function of `datasets` with its arguments.

    A peer takes `warmup` steps, then draws until it has 1,000 a chain or has used `seconds`.
    `rivals` are the peers that can be the fastest, each with its best settings or None to try all.
    """

    model: str
    source: tuple
    warmup: int = 400
    seconds: float = 10
    rivals: dict = dict.fromkeys(["nutpie", "numpyro", "stan", "bambi"])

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

NUTPIE, LOW_RANK = {"nutpie": None}, {"nutpie": "low_rank"}
DIAGONAL, BOTH = {"nutpie": "diag", "numpyro": None}, {"nutpie": None, "numpyro": None}

WORKLOADS = {
    "laplace-diabetes": Workload("laplace", DIABETES),
    "laplace-prostate": Workload("laplace", PROSTATE),
    "laplace-concrete": Workload("laplace", CONCRETE),
    "laplace-20000x50": Workload("laplace", ("sparse_linear", 20_000, 50, 0.9), 300, 15, NUTPIE),
    "laplace-100x500": Workload("laplace", ("sparse_linear", 100, 500), 300, 20, DIAGONAL),
    "gaussian-diabetes": Workload("gaussian", DIABETES),
    "gaussian-penguins": Workload("gaussian", PENGUINS),
    "gaussian-diamonds": Workload("gaussian", DIAMONDS, 300, 15, NUTPIE),
    "gaussian-gasoline": Workload("gaussian", GASOLINE, 300, 20, DIAGONAL),
    "flat-penguins": Workload("flat", PENGUINS),
    "horseshoe-prostate": Workload("horseshoe", PROSTATE),
    "gp-mcycle": Workload("gp", ("table", "real/mcycle.csv", "accel"), 200, 10, BOTH),
    "gp-prostate": Workload("gp", PROSTATE, 200, 10, BOTH),
    "gp-200x3": Workload("gp", ("smooth_function", 200, 3), 150, 15, NUTPIE),
    "poisson-coal": Workload(
        "poisson", ("coarse_counts", "real/coal_binned.csv", 8), 150, 20, NUTPIE
    ),
    "bernoulli-ionosphere": Workload("bernoulli", IONOSPHERE, 100, 420, {"numpyro": None}),
    "gp-500x8": Workload("gp", ("smooth_function", 500, 8), 75, 200, LOW_RANK),
    "seasons-births": Workload("seasons", BIRTHS, 150, 240, LOW_RANK),
}
GROUPS = {
    group: [name for name, each in WORKLOADS.items() if group in ("all", each.group)]
    for group in ("all", "light", "medium", "heavy")
}
