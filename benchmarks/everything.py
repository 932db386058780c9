"""Run all the benchmarks, one after another, and print Markdown.

    python benchmarks/everything.py            # Every loss, measure and command, on made-up inputs.
    python benchmarks/everything.py DATA       # And training on the real data sets in that folder: about two hours.

docs/benchmarks.md names the data sets.
"""

import argparse
import subprocess
import sys
from pathlib import Path

MADE_UP = ["losses.py --seconds 0.4", "info.py --seconds 0.1", "tour.py"]
REAL = [
    "classify.py DATA/birds DATA/clothing",
    "dense.py DATA/bccd DATA/camvid DATA/aquarium --ignore-index 11 --peer-steps 28",
    "dense.py DATA/bccd DATA/camvid DATA/aquarium --ignore-index 11 --finetune",
    "regress.py DATA/uci",
    "audit.py DATA/birds DATA/clothing --reviewed DATA/cifar10",
    "duplicates.py DATA/birds/train DATA/clothing/train DATA/aquarium/train DATA/bccd DATA/houses",
    "scale.py DATA/clothing",
    "scale.py DATA/camvid --ignore-index 11",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?")
    data = parser.parse_args().data
    for line in MADE_UP + (REAL if data else []):
        script, *words = line.split()
        print(f"\n# {line}\n", flush=True)
        arguments = [word.replace("DATA", data or "") for word in words]
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)


if __name__ == "__main__":
    main()
