"""priorly's lead over its fastest peer, on each workload and over many."""

import statistics
from typing import NamedTuple

MAX_RATIO = 100


class Ratio(NamedTuple):
    """`value` is to the peer with the highest rate, whether or not that one converged."""

    workload: str
    value: float
    some_peer_converged: bool


def summary(ratios):
    """A rate without convergence is only rough, so those workloads are counted and not averaged."""
    fair = [each for each in ratios if each.some_peer_converged]
    rest = [each.workload for each in ratios if not each.some_peer_converged]
    sentences = []
    if fair:
        mean = statistics.geometric_mean(min(each.value, MAX_RATIO) for each in fair)
        lowest = min(fair, key=lambda each: each.value)
        sentences.append(
            f"Over the {len(fair)} workloads on which a peer converged, the geometric mean of the "
            f"ratios, each capped at {MAX_RATIO}, is **{mean:.3g}**. "
            f"The lowest is {lowest.value:.3g}, on {lowest.workload}."
        )
    if rest:
        sentences.append(f"No peer converged on {len(rest)}: {', '.join(rest)}.")
    return " ".join(sentences) or "No workload has a rate on both sides."
