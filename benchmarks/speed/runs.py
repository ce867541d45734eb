"""Start one contender on one workload."""

from .. import jobs
from .contenders import CONTENDERS
from .plan import DRAWS, GRACE
from .workloads import WORKLOADS

COMPILING_SECONDS = 120


def run(path, workload, contender, options, seeds=1, settings=None, cache=None, **changes):
    """`options` is what `parser` gives. `changes` are to the `Plan`."""
    work, who = WORKLOADS[workload], CONTENDERS[contender]
    plan = {"warmup": work.warmup, "draws": DRAWS, "seconds": work.seconds * options.patience}
    if options.smoke:
        plan = {"warmup": 100, "draws": 100, "seconds": 10, "smoke": True}
    arguments = {"workload": workload, "contender": contender, "plan": plan | changes}
    return jobs.run(
        path,
        who.environment,
        "benchmarks.speed.measure:sampling",
        arguments | {"seeds": seeds, "settings": settings},
        limit=options.limit or COMPILING_SECONDS + 2 * GRACE * plan["seconds"],
        again=options.again,
        cache=cache,
        blas_threads=who.blas_threads,
    )


def parser(description):
    found = jobs.parser(description)
    found.add_argument("--patience", type=float, default=1.0, help="multiplies peers' time limits")
    found.add_argument("--limit", type=float, help="seconds after which a process is ended")
    return found
