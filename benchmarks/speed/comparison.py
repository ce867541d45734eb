"""Effective samples a second, side by side with the peers. See benchmarks/README.md."""

import sys

from .. import jobs
from . import report, runs
from .contenders import CONTENDERS
from .workloads import GROUPS, WORKLOADS


def _parser():
    parser = runs.parser(__doc__)
    parser.add_argument("--workloads", nargs="*", choices=[*GROUPS, *WORKLOADS], default=["all"])
    parser.add_argument(
        "--contenders", nargs="*", choices=CONTENDERS, help="in place of priorly and its rivals"
    )
    parser.add_argument("--seeds", type=int, default=3, help="for runs that are quick")
    return parser


def _compare(workload, folder, options):
    """Each contender's best row."""
    own, found = WORKLOADS[workload], {}
    for name in options.contenders or ["priorly", *own.rivals]:
        if own.model in CONTENDERS[name].models:
            path = folder / f"{workload}.{name}.jsonl"
            rows = runs.run(path, workload, name, options, options.seeds, own.rivals.get(name))
            found[name] = report.best(rows)
    return found


def main(arguments=None):
    options = _parser().parse_args(arguments)
    folder, results = jobs.folder("speed", options.smoke), {}
    for workload in dict.fromkeys(
        n for each in options.workloads for n in GROUPS.get(each, [each])
    ):
        if WORKLOADS[workload].missing:
            print(f"Skipping {workload}: ../shared/reference lacks its table.", file=sys.stderr)
        else:
            results[workload] = _compare(workload, folder, options)
    return report.show(results)
