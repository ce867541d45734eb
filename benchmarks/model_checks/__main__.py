"""How often `check_model` raises a false concern, finds a planted misfit, and mends it."""

import argparse
import time
from collections import Counter

import numpy as np

import priorly
from tests import misfits

from .. import tables

# These take seconds a fit, and so get a fraction of the replicates.
_SLOW = ("student_t", "groups", "smooth", "formula for sigma", "GP")
_SLOW_SHARE = 5


def _generators(name, count, seed):
    return (np.random.default_rng([seed, *name.encode(), each]) for each in range(count))


def _concerns(fit):
    table = fit.check_model().table
    return table[table["concern"] != ""]


def false_alarms(options):
    rows, seconds = [], []
    for name, scenario in misfits.RIGHT.items():
        count = options.right // (_SLOW_SHARE if name.startswith(_SLOW) else 1)
        raised, checks = 0, Counter()
        for fit in scenario.simulated_fits(_generators(name, count, options.seed)):
            start = time.process_time()
            found = _concerns(fit).index
            seconds.append(time.process_time() - start)
            raised, checks = raised + bool(len(found)), checks + Counter(found)
        named = ", ".join(f"{check} {times}" for check, times in checks.items())
        rows.append({"model": name, "fits": count, "with a concern": raised, "checks": named})
    fits, raised = (sum(row[key] for row in rows) for key in ("fits", "with a concern"))
    tables.show(
        "Data simulated from the fitted model",
        rows,
        f"{raised} of {fits:,} fits ({raised / fits:.1%}) raised a concern.",
        f"A check took {np.median(seconds):.3f} CPU seconds at the median.",
    )


def planted(options):
    rows = []
    for name, scenario in misfits.PLANTED.items():
        counts = Counter(dict.fromkeys(["found", "alone", "followed", "removed", "none left"], 0))
        for rng in _generators(name, options.planted, options.seed):
            table = scenario.table(rng)
            found = _concerns(scenario.fit(table))
            if scenario.check not in found.index:
                continue
            counts.update(found=1, alone=int(len(found) == 1))
            if counts["followed"] < options.followed:
                left = _concerns(misfits.followed(found.loc[scenario.check, "code"], table)).index
                counts.update(followed=1, removed=int(scenario.check not in left))
                counts["none left"] += not len(left)
        rows.append({"misfit": name, "rows": scenario.rows, "fits": options.planted, **counts})
    totals = {key: sum(row[key] for row in rows) for key in ("fits", *counts)}
    tables.show("Planted misfits", [*rows, {"misfit": "all", **totals}])


def trivial(options):
    rows = []
    for name, scenario in misfits.TRIVIAL.items():
        fit = scenario.fit(scenario.table(next(_generators(name, 1, options.seed))))
        start = time.process_time()
        concerns = fit.check_model().concerns
        seconds = time.process_time() - start
        rows.append({"likelihood": name, "concerns": len(concerns), "CPU seconds": seconds})
    tables.show("Trivial departures on a million rows", rows)


if __name__ == "__main__":
    parts = {"right": false_alarms, "planted": planted, "trivial": trivial}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--right", type=int, default=60, help="fits for each right model")
    parser.add_argument("--planted", type=int, default=30, help="fits for each misfit")
    parser.add_argument("--followed", type=int, default=3, help="refits for each misfit")
    parser.add_argument("--seed", type=int, default=300)
    arguments = parser.parse_args()
    priorly.enable_compilation_cache()
    for part in arguments.only:
        parts[part](arguments)
