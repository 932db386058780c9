"""Time and score the whole `myna train` command beside an expert's script, in turns.

    python benchmarks/classify.py DATA/birds DATA/clothing --rounds 3

Each folder holds train/ and test/ with class folders inside, and may hold a validation split. One-off costs (the
download, preparing the backbone, compiling the loss) are paid first, on made-up photos. Each timed run then starts from
a copy of that cache, which holds none of the data set's features. Times are medians.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import medians, print_table, run_myna, run_myna_afresh, run_peer
from PIL import Image

from myna.uncertainty.calibration import calibration_error

PEER = Path(__file__).with_name("classify_peer.py")
FORMATS = {
    "seconds": ".1f",
    "without_imports": ".1f",
    "accuracy": ".1%",
    "bits": ".3f",
    "calibration_error": ".1%",
    "coverage": ".1%",
    "set_size": ".2f",
}


def run_script(data):
    seconds, result = run_peer(PEER, data)
    probabilities, labels = np.array(result["probabilities"]), np.array(result["labels"])
    correct = probabilities.argmax(1) == labels
    return {
        "seconds": seconds,
        "without_imports": result["seconds"],
        "accuracy": correct.mean(),
        "bits": -np.log2(probabilities[np.arange(len(labels)), labels]).mean(),
        "calibration_error": calibration_error(probabilities.max(1), correct),
    }


def write_other_photos(folder):
    rng = np.random.default_rng(0)
    for place in ("train/a", "train/b", "test/a", "test/b"):
        (folder / place).mkdir(parents=True)
        for i in range(5):
            Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).save(folder / place / f"{i}.jpg")
    return folder


def compare(data, warm_cache, rounds):
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(run_myna_afresh(data, warm_cache))
        theirs.append(run_script(data))
    myna, script = medians(ours, FORMATS), medians(theirs, FORMATS)
    print(f"\n{data.name}: {ours[0]['photos']} test photos\n")
    headings = ("Seconds", "Without imports", "Accuracy", "Bits", "Calibration error", "Coverage", "Set size")
    print_table(headings, FORMATS, {"Myna": myna, "Script": script})
    print(
        f"\nMyna's whole command takes {myna['seconds'] / script['seconds']:.2f} of the script's time, "
        f"and {myna['seconds'] / script['without_imports']:.2f} of its time without imports."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+", help="a folder with train/ and test/")
    parser.add_argument("--rounds", type=int, default=1, help="how often each of the two runs")
    arguments = parser.parse_args()
    for data in arguments.data:
        if not ((data / "train").is_dir() and (data / "test").is_dir()):
            parser.error(f"{data} needs the folders train and test")
    with tempfile.TemporaryDirectory() as scratch:
        other, warm_cache = write_other_photos(Path(scratch, "other")), Path(scratch, "cache")
        run_myna(other, warm_cache)
        run_script(other)
        for data in arguments.data:
            compare(data, warm_cache, arguments.rounds)


if __name__ == "__main__":
    main()
