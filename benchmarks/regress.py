"""Score and time the whole `myna train` command on the 20 standard splits of UCI regression sets.

    python benchmarks/regress.py DATA/uci

The folder holds NAME.csv, whose target is `y`, and NAME.test-rows.json with each split's test rows, counted from 0.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from commands import print_table, run_myna

# RMSE and log-likelihood of MC dropout, from its author's table in the repository DropoutUncertaintyExps.
MC_DROPOUT = {"concrete": (4.82, -2.93), "energy": (0.54, -1.21), "wine": (0.62, -0.93)}
FORMATS = {"rmse": ".3f", "log_likelihood": ".3f", "coverage": ".1%", "seconds": ".1f", "slowest": ".1f"}


def run_split(table, test_rows, scratch):
    header, *rows = table.read_text().splitlines()
    marked = (f"{row},{'test' if i in test_rows else 'train'}" for i, row in enumerate(rows))
    (scratch / "split.csv").write_text("\n".join([f"{header},split", *marked]))
    return run_myna(scratch / "split.csv", scratch / "cache", "--task", "regress")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=20)
    arguments, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for table in sorted(arguments.folder.glob("*.csv")):
            splits = json.loads(table.with_suffix(".test-rows.json").read_text())[: arguments.splits]
            if not rows:
                run_split(table, {0}, Path(scratch))  # Compiles the loss.
            runs = [run_split(table, set(test_rows), Path(scratch)) for test_rows in splits]
            means = {key: statistics.mean(run[key] for run in runs) for key in FORMATS if key in runs[0]}
            rows[f"{table.stem}, Myna"] = means | {"slowest": max(run["seconds"] for run in runs)}
            if published := MC_DROPOUT.get(table.stem):
                rows[f"{table.stem}, MC dropout"] = dict(zip(FORMATS, published, strict=False))
    print_table(("RMSE", "Log-likelihood", "Coverage", "Seconds", "Slowest"), FORMATS, rows)


if __name__ == "__main__":
    main()
