"""Running whole commands against the clock, for the benchmarks of training."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

# A small process starts the command: a child's peak memory begins at its parent's.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


class Done(NamedTuple):
    seconds: float
    gigabytes: float  # Peak resident memory.
    out: str


def timed(*arguments, **environment):
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stderr.split()[-2:])
    return Done(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, done.stdout)


def run_myna(data, cache, *options):
    with tempfile.TemporaryDirectory() as scratch:
        command = ("-m", "myna", "train", data, "--out", Path(scratch, "run"), "--json", *options)
        done = timed(*command, MYNA_CACHE=str(cache))
    return json.loads(done.out) | {"seconds": done.seconds, "gigabytes": done.gigabytes}


def run_myna_afresh(data, warm_cache, *options):
    """From a copy of a cache that holds the one-off work, but none of this data set's features."""
    with tempfile.TemporaryDirectory() as scratch:
        return run_myna(data, shutil.copytree(warm_cache, Path(scratch, "cache")), *options)


def run_peer(script, data, *options):
    """The seconds that a peer's script took, and the result that it wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        seconds = timed(script, data, Path(scratch, "result.json"), *options).seconds
        return seconds, json.loads(Path(scratch, "result.json").read_text())


def medians(runs, keys):
    return {key: statistics.median(run[key] for run in runs) for key in keys if key in runs[0]}


def print_table(headings, formats, rows):
    print("| |", " | ".join(headings), "|")
    print("|---" * (len(headings) + 1) + "|")
    for name, row in rows.items():
        print("|", name, "|", *(f"{format(row[key], spec) if key in row else ''} |" for key, spec in formats.items()))
