"""What a fit's tables say about it, above and below their rows."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from .fit import Fit


def _joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def _in_one_line(priors: dict[str, str]) -> str:
    if priors.get("scale", "").startswith("fixed at ") and ", scale)" in priors.get("coef", ""):
        scale = priors["scale"].removeprefix("fixed at ")
        priors = {k: v for k, v in priors.items() if k != "scale"}
        priors["coef"] = priors["coef"].replace(", scale)", f", {scale})", 1)
    parts = [f"{k} {v}" if v.startswith("fixed") else f"{k} ~ {v}" for k, v in priors.items()]
    return f"Priors: {'; '.join(parts)}." * bool(parts)


class Heading(str):
    """The words around a table. As text it lacks the model's concerns, which take work to find.

    It is text so that pandas can copy, compare and store it among a frame's `attrs`.
    """

    above: str
    sampler: str
    concerns: Callable[[], str]
    below: str

    def __new__(
        cls, above: str, sampler: str, concerns: Callable[[], str] | str, below: str
    ) -> Self:
        heading = super().__new__(cls, _joined(above, sampler, below))
        heading.above, heading.sampler, heading.below = above, sampler, below
        heading.concerns = concerns if callable(concerns) else lambda: concerns
        return heading

    @classmethod
    def of(cls, fit: "Fit") -> "Heading":
        verdict, (chains, draws) = fit.check(), fit.shape
        title = f"{fit.title}, for {fit.encoding.response}, on {fit.num_rows:,} rows."
        how = f"{fit.sampler}, {chains} chains of {draws:,} draws, seed {fit.seed}"
        outcome = verdict.headline.split(".")[0]
        return cls(
            title if verdict.passed else _joined(repr(verdict), title),
            f"Sampler: {outcome} ({how}).",
            lambda: repr(fit.shown_check()),
            _joined(_in_one_line(fit.priors), *fit.notes),
        )

    @classmethod
    def of_several(cls, fits: Mapping[str, "Fit"], *above: str) -> "Heading":
        """For a table with a row for each fit."""
        fits = dict(fits)
        failed = ", ".join(str(name) for name, each in fits.items() if not each.check().passed)

        def concerns() -> str:
            said = (f"{k}: {x.shown_check().outcome}" for k, x in fits.items())
            return f"Model: {'; '.join(said)}."

        described = (
            f"{name}: {each.title}, for {each.encoding.response}; {each.sampler} sampler. "
            + _in_one_line(each.priors)
            for name, each in fits.items()
        )
        sampler = f"Sampler: FAILED for {failed}." if failed else "Sampler: Passed for every fit."
        return cls(_joined(*above), sampler, concerns, _joined(*described))

    def captioned(self, *lines: str) -> "Heading":
        return Heading(_joined(self.above, *lines), self.sampler, self.concerns, self.below)

    @property
    def footing(self) -> str:
        return _joined(self.sampler, self.concerns(), self.below)

    def __deepcopy__(self, memo: dict) -> Self:
        # pandas copies `attrs` at each operation, and must not copy the fit.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Heading, (self.above, self.sampler, self.concerns(), self.below)
