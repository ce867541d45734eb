"""Effective samples a second, side by side with the peers. See benchmarks/README.md.

Contenders run in the order given. The tables cover everything saved so far.
"""

import sys
import time

from .. import jobs
from . import report, runs
from .contenders import CONTENDERS
from .workloads import GROUPS, WORKLOADS


def _options():
    parser = runs.parser(__doc__)
    parser.add_argument("--workloads", nargs="*", choices=[*GROUPS, *WORKLOADS], default=["all"])
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seeds", type=int, default=3, help="for runs that are quick")
    parser.add_argument("--settings", help="only these, such as nutpie's low_rank")
    parser.add_argument("--starts", action="store_true", help="add first-ever and new-process runs")
    parser.add_argument("--minutes", type=float, default=1e9, help="start nothing after this long")
    parser.add_argument("--report", action="store_true", help="only print the tables")
    return parser.parse_args()


def _pairs(options):
    chosen = [name for each in options.workloads for name in GROUPS.get(each, [each])]
    for name in chosen:
        if WORKLOADS[name].missing:
            print(f"Skipping {name}: ../shared/reference lacks its table.", file=sys.stderr)
    return [
        (name, contender)
        for contender in options.contenders
        for name in dict.fromkeys(chosen)
        if WORKLOADS[name].model in CONTENDERS[contender].models and not WORKLOADS[name].missing
    ]


def main():
    options = _options()
    folder, end = jobs.folder("speed", options.smoke), time.monotonic() + 60 * options.minutes
    for workload, contender in [] if options.report else _pairs(options):
        if time.monotonic() > end:
            print(f"Out of time at {workload}, {contender}. Run again to go on.", file=sys.stderr)
            break
        path, *starts = report.paths(folder, workload, contender)
        rows = runs.run(path, workload, contender, options, options.seeds, options.settings)
        best = report.best(rows)
        if options.starts and "seconds" in best:
            runs.run_starts(starts, workload, contender, options, best["settings"])
    report.show(folder)


if __name__ == "__main__":
    main()
