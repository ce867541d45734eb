"""Run one measurement in a process of its own, under a time limit, and keep what it finds.

A measurement is a generator of dictionaries. Each is written as a line of JSON when it is yielded.
"""

import argparse
import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from . import environments


def parser(description):
    """The options that every benchmark takes."""
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found.add_argument("--smoke", action="store_true", help="tiny sizes, to see that it runs")
    found.add_argument(
        "--resume", dest="again", action="store_false", help="keep what an earlier run measured"
    )
    return found


def folder(benchmark, smoke):
    path = environments.ROOT / "benchmarks" / "results" / ("smoke" if smoke else "") / benchmark
    path.mkdir(parents=True, exist_ok=True)
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def is_saved(path):
    return path.exists() and not any(row.get("failed") for row in read(path))


def timed(function, *arguments, **options):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def execute(command, variables, limit, log):
    """The exit status, or None past the limit. The command's own children end with it."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=environments.ROOT,
            env=variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    # `Popen.wait` with a timeout polls, which would add up to 50 ms to a time.
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(process.wait)
        try:
            return status.result(limit)
        except TimeoutError:
            return None
        finally:
            if not status.done():
                os.killpg(process.pid, signal.SIGKILL)


def run(path, environment, measurement, arguments, limit, again=False, **settings):
    """The rows of `measurement` ("module:function"), from `path` if it has run without failing.

    `settings` are those of `environments.variables`.
    """
    if is_saved(path) and not again:
        return read(path)
    partial, log = path.with_suffix(".partial"), path.with_suffix(".log")
    partial.write_text("")
    command = [*environments.program(environment), "-m", __spec__.name, measurement]
    command += [json.dumps(arguments), partial, str(time.time())]
    variables = environments.variables(environment, **settings)
    seconds, status = timed(execute, command, variables, limit, log)
    if status is None:
        _append(partial, {"problem": f"past {limit:g} s"})
    elif status:
        _append(partial, {"problem": f"failed: see {log.name}", "failed": True})
    rows = read(partial.replace(path))
    problems = [row["problem"] for row in rows if "problem" in row]
    print(f"{path.stem}: {seconds:.1f} s", *problems, sep=", ", file=sys.stderr, flush=True)
    return rows


def _append(path, row):
    with open(path, "a") as file:
        file.write(json.dumps(row) + "\n")


def _measure(measurement, arguments, path, started):
    warnings.simplefilter("ignore")
    module, function = measurement.split(":")
    for row in getattr(importlib.import_module(module), function)(**json.loads(arguments)):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
        _append(path, {"since_start": time.time() - float(started), "peak_mb": megabytes} | row)


if __name__ == "__main__":
    _measure(*sys.argv[1:])
