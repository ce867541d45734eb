"""Whether to trust a fit, in plain words."""

from dataclasses import asdict, dataclass, fields

import pandas as pd


@dataclass(frozen=True)
class Check:
    """One test. `where` is its worst parameter; `message` says what failed and what to do."""

    check: str
    passed: bool
    value: float
    limit: float
    where: str = ""
    message: str = ""

    @classmethod
    def at_most(cls, name: str, value: float, limit: float, where: str, problem: str) -> "Check":
        """`problem` is a template of `where` and `value`. NaN fails."""
        return cls._judged(name, bool(value <= limit), value, limit, where, problem)

    @classmethod
    def at_least(cls, name: str, value: float, limit: float, where: str, problem: str) -> "Check":
        return cls._judged(name, bool(value >= limit), value, limit, where, problem)

    @classmethod
    def _judged(
        cls, name: str, passed: bool, value: float, limit: float, where: str, problem: str
    ) -> "Check":
        message = "" if passed else problem.format(where=where, value=value)
        return cls(name, passed, float(value), float(limit), where, message)


@dataclass(frozen=True, repr=False)
class Verdict:
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def table(self) -> pd.DataFrame:
        columns = [each.name for each in fields(Check)]
        return pd.DataFrame(map(asdict, self.checks), columns=columns).set_index("check")

    @property
    def problems(self) -> list[str]:
        return [check.message for check in self.checks if not check.passed]

    @property
    def headline(self) -> str:
        if not self.checks:
            return "Nothing was tested: these are independent draws from the exact posterior."
        if self.passed:
            return f"Passed all {len(self.checks)} checks."
        return f"FAILED {len(self.problems)} of {len(self.checks)} checks. Do not rely on this fit."

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"- {problem}" for problem in self.problems)])
