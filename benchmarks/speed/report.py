"""The tables, from saved rows."""

import math
import statistics

from .. import jobs, tables
from .contenders import CONTENDERS, PEERS
from .workloads import WORKLOADS

MAX_RATIO = 100
MAX_RHAT = 1.01
MIN_ESS = 400
# Chance alone takes the largest of 500 differences to about 3.5 standard errors.
MAX_GAP = 4.5

LEGEND = (
    "\\* Cut short, and credited with the rate that 1,000 draws a chain would give. "
    f"† Not converged: R-hat above {MAX_RHAT}, an effective sample size below {MIN_ESS}, or "
    "priorly's verdict failed. Such a peer still counts as the best if its rate is highest."
)


def paths(folder, workload, contender):
    """Where the warm, first-ever and new-process runs are saved."""
    return [folder / f"{workload}.{contender}{end}.jsonl" for end in ("", ".first", ".new")]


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
    rows, ratios = [], []
    for workload, found in results.items():
        if ours not in found:
            continue
        row = {"workload": workload}
        row |= {name: _rate(found.get(name, {})) for name in (ours, *peers)}
        rates = [found[name]["rate"] for name in peers if found.get(name, {}).get("rate", 0) > 0]
        if rates and "rate" in found[ours]:
            row["ratio"] = found[ours]["rate"] / max(rates)
            ratios.append(min(row["ratio"], MAX_RATIO))
        rows.append(row)
    mean = (
        f"Geometric mean of {len(ratios)} ratios, each capped at {MAX_RATIO}: "
        f"**{statistics.geometric_mean(ratios):.3g}**. The lowest is {min(ratios):.3g}. "
        "An empty cell was not run."
        if ratios
        else "No workload has a rate on both sides."
    )
    tables.show(title, rows, mean, LEGEND)


def _details(results):
    columns = {"settings": "best settings", "finished": "of"}
    columns |= {"draws": "draws a chain", "ess": "bulk ESS"}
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


def whole_process(rows):
    """Seconds from the start of a process to its first result."""
    return rows[0].get("problem", rows[0].get("since_start")) if rows else None


def _times(results, folder):
    for workload, found in results.items():
        for name, row in found.items():
            first, new = map(jobs.read, paths(folder, workload, name)[1:])
            yield {
                "workload": workload,
                "contender": name,
                "first ever": whole_process(first),
                "new process": whole_process(new),
                "warm": row.get("seconds", row.get("problem")),
                "peak MB": row.get("peak_mb"),
                "compilations when warm": row.get("compilations") or None,
            }


def show(folder):
    results = {
        workload: {
            name: best(rows)
            for name in CONTENDERS
            if (rows := jobs.read(paths(folder, workload, name)[0]))
        }
        for workload in WORKLOADS
    }
    _comparison("Minimum bulk effective samples a second", results, "priorly", PEERS)
    _comparison("The same, for NUTS alone", results, "priorly-nuts", ["numpyro"])
    tables.show(
        "Convergence and agreement",
        list(_details(results)),
        "The gap is the largest difference of posterior means, in combined Monte Carlo standard "
        f"errors. Answers agree below {MAX_GAP}.",
    )
    tables.show("Seconds and memory", list(_times(results, folder)))
