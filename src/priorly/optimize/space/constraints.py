"""Constraints among parameters, as the user states them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from priorly.models import InputError

from .parameters import is_number, require_count


@dataclass(frozen=True, init=False)
class Constraint:
    """A limit on a weighted sum of parameters, in their own units, or on how many are not zero.

    `Constraint(["flour", "water"], equals=1)`, `Constraint({"a": 2, "b": -1}, at_most=0)`, or for
    a mixture of at most three ingredients `Constraint(names, equals=1, max_nonzero=3)`.
    """

    weights: dict[str, float]
    at_least: float
    at_most: float
    max_nonzero: int | None

    def __init__(
        self,
        weights: Mapping[str, float] | Iterable[str],
        *,
        equals: float | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        max_nonzero: int | None = None,
    ) -> None:
        if isinstance(weights, str) or not isinstance(weights, Iterable):
            raise InputError(
                "A constraint sums a list of parameters' names, or a mapping from name to "
                f"weight, not {weights!r}."
            )
        named = (
            dict(weights) if isinstance(weights, Mapping) else dict.fromkeys(map(str, weights), 1)
        )
        stated = [limit for limit in (equals, at_least, at_most) if limit is not None]
        subject = f"The constraint on {list(named)}"
        if (not stated and max_nonzero is None) or (equals is not None and len(stated) > 1):
            raise InputError(
                f"{subject} needs either equals, or at_least, at_most or both, or max_nonzero."
            )
        if not all(map(is_number, [*named.values(), *stated])) or not any(named.values()):
            raise InputError(f"{subject} needs finite numbers, and a weight other than 0.")
        if equals is not None:
            at_least = at_most = equals
        vars(self).update(
            weights=named,
            at_least=-np.inf if at_least is None else at_least,
            at_most=np.inf if at_most is None else at_most,
            max_nonzero=None
            if max_nonzero is None
            else require_count("max_nonzero", max_nonzero, 1),
        )

    def __str__(self) -> str:
        terms = [name if w == 1 else f"{w:g} × {name}" for name, w in self.weights.items()]
        rules = []
        if np.isfinite([self.at_least, self.at_most]).any():
            rules.append(f"{' + '.join(terms)} {describe_range(self.at_least, self.at_most)}")
        if self.max_nonzero is not None:
            rules.append(f"at most {self.max_nonzero} of {', '.join(self.weights)} above 0")
        return " with ".join(rules)


def describe_range(at_least: float, at_most: float) -> str:
    if at_least == at_most:
        return f"= {at_most:g}"
    if np.isfinite([at_least, at_most]).all():
        return f"from {at_least:g} to {at_most:g}"
    return f"at most {at_most:g}" if np.isfinite(at_most) else f"at least {at_least:g}"
