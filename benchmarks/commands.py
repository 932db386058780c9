"""Running whole commands against the clock, for the benchmarks of training."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(*arguments, **environment):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def run_myna(data, cache, *options):
    with tempfile.TemporaryDirectory() as scratch:
        command = ("-m", "myna", "train", data, "--out", Path(scratch, "run"), "--json", *options)
        seconds, out = timed(*command, MYNA_CACHE=str(cache))
    return json.loads(out) | {"seconds": seconds}


def run_myna_afresh(data, warm_cache, *options):
    """From a copy of a cache that holds the one-off work, but none of this data set's features."""
    with tempfile.TemporaryDirectory() as scratch:
        return run_myna(data, shutil.copytree(warm_cache, Path(scratch, "cache")), *options)


def run_peer(script, data, *options):
    """The seconds that a peer's script took, and the result that it wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        seconds, _ = timed(script, data, Path(scratch, "result.json"), *options)
        return seconds, json.loads(Path(scratch, "result.json").read_text())


def medians(runs, keys):
    return {key: statistics.median(run[key] for run in runs) for key in keys if key in runs[0]}


def print_table(headings, formats, rows):
    print("| |", " | ".join(headings), "|")
    print("|---" * (len(headings) + 1) + "|")
    for name, row in rows.items():
        print("|", name, "|", *(f"{format(row[key], spec) if key in row else ''} |" for key, spec in formats.items()))
