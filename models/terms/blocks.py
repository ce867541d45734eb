"""From a formula's blocks to the terms that follow the coefficients."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..columns import Block, Observed
from ..errors import InputError
from ..likelihoods import Likelihood
from ..model import Term
from .group_priors import bound_group, joined_blocks


class Setting(NamedTuple):
    """What a term's defaults adapt to. `spread` is a typical sd of eta, and `prefix` is the term's
    own, to start the names of its variables with."""

    rows: Observed
    likelihood: Likelihood
    spread: float
    prefix: str = ""


def _group(block: Block, setting: Setting) -> Term:
    return bound_group(block, setting.prefix, setting.rows, setting.likelihood, setting.spread)


TERMS: dict[str, Callable[[Block, Setting], Term]] = {"group": _group}


def bound_terms(blocks: Sequence[Block], setting: Setting) -> tuple[Term, ...]:
    terms, seen = [], Counter[str]()
    for block in joined_blocks(blocks):
        if block.kind not in TERMS:
            raise InputError(f"A linear model cannot take the term {block.name!r}.")
        # netCDF has no slash in a variable's name.
        seen[name := block.name.replace("/", "_")] += 1
        prefix = name if seen[name] == 1 else f"{name}_{seen[name]}"
        terms.append(TERMS[block.kind](block, setting._replace(prefix=prefix)))
    return tuple(terms)
