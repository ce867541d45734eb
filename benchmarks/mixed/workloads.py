"""The models with groups or other likelihoods that are timed."""

from typing import NamedTuple


class Workload(NamedTuple):
    """`source` is a reference table's name, or a function of `datasets` with its arguments.

    A peer runs `chains` of its usual length. Its rate a CPU second hardly depends on their number.
    """

    source: str | tuple
    formula: str
    likelihood: str = "gaussian"
    factors: tuple[str, ...] = ()
    trials: str | None = None
    chains: int = 4
    rivals: tuple[str, ...] = ("nutpie", "numpyro", "bambi")

    def table(self):
        from .. import datasets  # not above, since the list of workloads is read without pandas

        if isinstance(self.source, str):
            return datasets.grouped(self.source, self.factors)
        return getattr(datasets, self.source[0])(*self.source[1:])


WORKLOADS = {
    "sleepstudy": Workload("sleepstudy", "Reaction ~ Days + (1 + Days | Subject)"),
    "Penicillin": Workload("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
    "cbpp": Workload("cbpp", "incidence ~ period + (1 | herd)", "binomial", ("period",), "size"),
    "grouseticks": Workload(
        "grouseticks",
        "TICKS ~ YEAR + HEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
        "poisson",
        ("YEAR",),
        chains=2,
    ),
    "VerbAgg": Workload(
        "VerbAgg",
        "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        "bernoulli",
        chains=1,
    ),
    "InstEval": Workload(
        "InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)", chains=1, rivals=("nutpie",)
    ),
    "quine": Workload("quine", "Days ~ Eth + Sex + Age + Lrn", "negative_binomial"),
    "wine": Workload("wine", "rating ~ temp + contact + (1 | judge)", "ordinal"),
    "logistic-3000x4": Workload(("logistic", 3000, 4), "y ~ .", "bernoulli"),
    "logistic-100000x20": Workload(("logistic", 100_000, 20), "y ~ .", "bernoulli", chains=1),
    "logistic-600x60": Workload(("logistic", 600, 60), "y ~ .", "bernoulli"),
    "small-groups": Workload(
        ("small_groups", 500, 4, 2.5), "y ~ x + (1 | g)", "bernoulli", chains=2
    ),
}
