"""What the checks found, as sentences and as a table."""

from dataclasses import asdict, dataclass, field, fields, replace

import numpy as np
import pandas as pd

from .advice import Advice

# How often one check may raise a concern about a model that is right.
FALSE_ALARMS = 0.003
CHECKS = (
    "intercept",
    "kind of response",
    "bends",
    "interactions",
    "dependence within groups",
    "dependence along time",
    "dispersion",
    "zeros",
    "unequal variance",
    "outliers",
    "influential rows",
    "coverage",
    "prior",
)


@dataclass(frozen=True)
class Finding:
    """One check's worst case. It fails if that is both beyond chance and large enough to matter.

    `p_value` allows for every place that the check looked. A check that failed without a `concern`
    is a symptom of another's.
    """

    check: str
    passed: bool = True
    where: str = ""
    size: float = np.nan
    limit: float = np.nan
    p_value: float = np.nan
    concern: str = ""
    code: str = ""

    @classmethod
    def of(cls, check: str, where: str, size: float, limit: float, p_value: float) -> "Finding":
        failed = size >= limit and p_value < FALSE_ALARMS
        return cls(check, not failed, where, float(size), limit, float(np.fmin(p_value, 1.0)))

    @property
    def rank(self) -> tuple[bool, float]:
        """For sorting: the largest failure first, and then the nearest to being beyond chance."""
        return self.passed, self.p_value if self.passed else -self.size

    def advising(self, evidence: str, advice: Advice) -> "Finding":
        if self.passed:
            return self
        return replace(self, concern=f"{evidence}: {advice.words} {advice.code}", code=advice.code)

    def as_symptom(self) -> "Finding":
        return replace(self, concern="", code="")


@dataclass(frozen=True, eq=False, repr=False)
class ModelCheck:
    """`residuals` has each examined row's `observed` response, `fitted` mean and `residual`, a
    randomised quantile residual that is standard normal if the model is right.

    `unchecked` is the reason why nothing was examined, if nothing was.
    """

    findings: tuple[Finding, ...] = ()
    residuals: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(
            columns=["observed", "fitted", "residual"], dtype=float
        )
    )
    total_rows: int = 0
    unchecked: str = ""

    @property
    def concerns(self) -> list[str]:
        """A sentence for each, with its evidence and the change to try."""
        return [each.concern for each in self.findings if each.concern]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each check that applies to the model."""
        columns = [each.name for each in fields(Finding)]
        return pd.DataFrame(map(asdict, self.findings), columns=columns).set_index("check")

    @property
    def outcome(self) -> str:
        if self.unchecked:
            return f"not checked, since {self.unchecked}"
        count, rows = len(self.concerns), len(self.residuals)
        sample = f", in a sample of {rows:,} rows" * (rows < self.total_rows)
        return f"{count or 'no'} concern{'s' * (count != 1)}{sample}"

    @property
    def headline(self) -> str:
        return f"Model: {self.outcome}."

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"- {each}" for each in self.concerns)])


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
