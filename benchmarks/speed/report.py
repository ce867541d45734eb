"""The tables, from saved rows."""

import math

from .. import ratios, tables
from .contenders import PEERS

MAX_RHAT = 1.01
MIN_ESS = 400
# Chance alone takes the largest of 500 differences to about 3.5 standard errors.
MAX_GAP = 4.5

LEGEND = (
    "\\* Cut short, and credited with the rate that 1,000 draws a chain would give. "
    f"† Not converged: R-hat above {MAX_RHAT}, an effective sample size below {MIN_ESS}, or "
    "priorly's verdict failed. Such a peer still counts as the best if its rate is highest. "
    "An empty cell was not run."
)


def best(rows):
    """The run with the median rate over seeds, under the settings for which that is highest."""
    done = [row for row in rows if "seconds" in row]
    if not done:
        return next((row for row in rows if "problem" in row), {})

    def rate(row):
        value = row.get("rate", 1 / row["seconds"])
        return value if math.isfinite(value) else 0.0

    def median(settings):
        own = sorted((row for row in done if row["settings"] == settings), key=rate)
        converged = sum(map(_converged, own))
        return own[len(own) // 2] | {"seeds": len(own), "converged": converged}

    finished = dict.fromkeys(row["settings"] for row in done)
    return max(map(median, finished), key=rate) | {"finished": ", ".join(finished)}


def _converged(row):
    if "ess" not in row or row["passed"] is False:
        return False
    return row["r_hat"] <= MAX_RHAT and min(row["ess"], row["ess_tail"]) >= MIN_ESS


def _rate(row):
    if "rate" not in row:
        return row.get("problem")
    return tables.cell(row["rate"]) + "\\*" * row["cut_short"] + "†" * (not _converged(row))


def _gap(row, ours):
    """The largest difference of posterior means, in combined Monte Carlo standard errors."""
    if row is ours or "means" not in row or "means" not in ours:
        return None
    columns = zip(row["means"], ours["means"], row["errors"], ours["errors"], strict=True)
    return max(abs(a - b) / math.hypot(*errors) for a, b, *errors in columns)


def _comparison(title, results, ours, peers):
    rows, leads = [], []
    peers = [name for name in peers if any(name in found for found in results.values())]
    for workload, found in results.items():
        if ours not in found:
            continue
        row = {"workload": workload}
        row |= {name: _rate(found.get(name, {})) for name in (ours, *peers)}
        rated = [found[name] for name in peers if found.get(name, {}).get("rate", 0) > 0]
        if rated and "rate" in found[ours]:
            row["ratio"] = found[ours]["rate"] / max(each["rate"] for each in rated)
            leads.append(ratios.Ratio(workload, row["ratio"], any(map(_converged, rated))))
        rows.append(row | {"seconds": found[ours].get("seconds")})
    tables.show(title, rows, ratios.summary(leads), LEGEND)
    return leads


def _details(results):
    columns = {"settings": "best settings", "finished": "of"}
    columns |= {"draws": "draws a chain", "ess": "bulk ESS", "peak_mb": "peak MB"}
    for workload, found in results.items():
        for name, row in found.items():
            if "rate" in row:
                gap = _gap(row, found.get("priorly", {}))
                yield {
                    "workload": workload,
                    "contender": name,
                    **tables.picked(row, columns),
                    "R-hat": f"{row['r_hat']:.3f}",
                    "divergences": row["divergences"],
                    "seeds converged": f"{row['converged']} of {row['seeds']}",
                    "gap to priorly": gap,
                    "agrees": None if gap is None else gap < MAX_GAP,
                }


def show(results):
    """From each workload's best row by contender. It returns priorly's ratios."""
    leads = _comparison("Least bulk effective samples a second", results, "priorly", PEERS)
    _comparison("The same, for NUTS alone", results, "priorly-nuts", ["numpyro"])
    tables.show(
        "Convergence and agreement",
        list(_details(results)),
        "The gap is the largest difference of posterior means, in combined Monte Carlo standard "
        f"errors. Answers agree below {MAX_GAP}.",
    )
    return leads
