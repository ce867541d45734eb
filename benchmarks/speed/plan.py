"""What a contender is asked for, and what it hands back."""

from typing import NamedTuple

CHAINS = 4
DRAWS = 1000
# With fewer draws a chain, an effective sample size means little.
FEWEST_DRAWS = 50
# A peer that has too few draws at its time gets up to this multiple of it.
GRACE = 1.5


class Plan(NamedTuple):
    warmup: int
    draws: int
    seconds: float
    smoke: bool = False
    # Whether to make a tiny run first, where the first run of a process loads or compiles code.
    prime: bool = True

    def is_over(self, elapsed, draws):
        return elapsed > self.seconds * (1 if draws >= FEWEST_DRAWS else GRACE)


class Draws(NamedTuple):
    """Each variable by chain and draw.

    A peer that was cut short gives its `steps` (gradient or density evaluations) in warm-up, for
    the draws that are kept, and in all. `passed` is priorly's verdict.
    """

    posterior: dict
    divergences: int = 0
    steps: tuple | None = None
    passed: bool | None = None
    compilations: int = 0
