"""Time and peak memory of `myna train` on a data set, and on one ten times its size.

    python benchmarks/scale.py DATA/clothing
    python benchmarks/scale.py DATA/camvid --ignore-index 11

The larger set holds each file ten times, under other names and with other trailing bytes, so the cache cannot help.
Further arguments go to `myna train`.
"""

import argparse
import tempfile
from pathlib import Path

from commands import print_table, run_myna, run_myna_afresh

from myna.data.files import is_photo


def multiplied(data, folder, times):
    for path in filter(is_photo, data.rglob("*")):
        place = folder / path.relative_to(data)
        place.parent.mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            place.with_name(f"{copy}-{place.name}").write_bytes(path.read_bytes() + bytes(copy))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="class folders, or photos with mask files")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    (arguments, options), rows = parser.parse_known_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        cache, few = Path(scratch, "cache"), Path(scratch, "few")
        for folder in {path.parent for path in filter(is_photo, (arguments.data / "train").rglob("*"))}:
            (place := few / folder.relative_to(arguments.data)).mkdir(parents=True)
            for path in sorted(filter(is_photo, folder.iterdir()))[:3]:
                (place / path.name).write_bytes(path.read_bytes() + b"other")
        run_myna(few, cache, *options, *(["--epochs", 1] if options else []))  # Pays the one-off costs.
        for times in arguments.times:
            data = multiplied(arguments.data, Path(scratch, str(times)), times)
            rows[f"{arguments.data.name} × {times}"] = run_myna_afresh(data, cache, *options)
    formats = {"seconds": ".0f", "gigabytes": ".2f", "accuracy": ".1%", "miou": ".1%"}
    print_table(("Seconds", "Peak GB", "Accuracy", "Mean IoU"), formats, rows)


if __name__ == "__main__":
    main()
