"""Time and score the whole `myna train` command beside FCOS (boxes) or a U-Net (masks), in turns.

    python benchmarks/dense.py DATA/bccd DATA/aquarium DATA/camvid --ignore-index 11

Each folder needs a test or validation split. Myna also learns from the validation photos if there is a test split; the
peers do not. One-off costs (downloads, preparing the backbone, compiling the losses) are paid first, on made-up photos
of the data's size. Each timed run starts from a copy of that cache, which holds none of the data set's features.
"Training steps" is the peer's seconds per step times its steps, without start-up and scoring. Times are medians.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import medians, print_table, run_myna, run_myna_afresh, run_peer
from PIL import Image

from myna import InputError
from myna.data.annotations.shapes import Drawing
from myna.data.dataset import ReadOptions
from myna.data.images.scan import scan
from myna.data.read import read_dataset
from myna.data.targets import Masks
from myna.tasks import task_for

PEER = Path(__file__).with_name("dense_peer.py")
TIMES = {"seconds": "Seconds", "training": "Training steps"}
SCORES = {"detect": {"map": "mAP50-95", "map50": "mAP50"}, "segment": {"miou": "Mean IoU"}}


def write_other_photos(folder, task, size):
    rng = np.random.default_rng(0)
    for split in ("train", "test"):
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True)
        for i in range(8):
            mask = np.zeros(size[::-1], np.uint8)
            mask[: size[1] // 2, : size[0] // 2] = 1
            photo = rng.integers(0, 128, (*mask.shape, 3), np.uint8) + 127 * mask[..., None]
            Image.fromarray(photo).save(folder / split / "images" / f"{i}.jpg")
            if task == "detect":
                (folder / split / "labels" / f"{i}.txt").write_text("0 0.25 0.25 0.5 0.5")
            else:
                Image.fromarray(mask).save(folder / split / "labels" / f"{i}.png")
    return folder


def compare(dataset, options, rounds, peer_steps):
    ours, theirs, task, root = [], [], task_for(dataset.targets).name, Path(dataset.source)
    with tempfile.TemporaryDirectory() as scratch:
        other = write_other_photos(Path(scratch, "other"), task, dataset.photos.items[0].size)
        warm_cache = Path(scratch, "cache")
        run_myna(other, warm_cache, "--epochs", 1)
        run_peer(PEER, other, "--steps", 4)
        for _ in range(rounds):
            ours.append(run_myna_afresh(root, warm_cache, *options))
            seconds, result = run_peer(PEER, root, *options, *(["--steps", peer_steps] if peer_steps else []))
            theirs.append(result if peer_steps else result | {"seconds": seconds})
    columns, name = TIMES | SCORES[task], theirs[0]["name"]
    formats = {key: ".0f" if key in TIMES else ".1%" for key in columns}
    myna, peer = medians(ours, ["seconds", *SCORES[task]]), medians(theirs, columns)
    print(f"\n{root.name}: {ours[0]['photos']} {dataset.scored_split} photos\n")
    print_table(columns.values(), formats, {"Myna": myna, name: peer})
    print(
        f"\nMyna's whole command takes {myna['seconds'] / peer['training']:.2f} of the time of {name}'s training steps."
    )
    if peer_steps:
        print(f"That time is extrapolated from {peer_steps} of its {theirs[0]['steps']} steps, so {name} has no score.")


def finetune(dataset, options):
    task, root = task_for(dataset.targets).name, Path(dataset.source)
    with tempfile.TemporaryDirectory() as scratch:
        other = write_other_photos(Path(scratch, "other"), task, dataset.photos.items[0].size)
        run_myna(other, Path(scratch, "cache"), "--epochs", 1)
        result = run_myna(root, Path(scratch, "cache"), "--finetune", *options)
    columns = {"seconds": "Seconds", "gigabytes": "Peak GB"} | SCORES[task]
    formats = dict.fromkeys(columns, ".1%") | {"seconds": ".0f", "gigabytes": ".2f"}
    print(f"\n{root.name}: on held-out photos, {result['training']['finetune']}\n")
    print_table(columns.values(), formats, {"Myna --finetune": result})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+", help="a folder of boxes or masks")
    parser.add_argument("--ignore-index", type=int, metavar="N", help="for those folders that hold mask files")
    parser.add_argument("--peer-steps", type=int, metavar="N", help="run N steps of the peer, and extrapolate its time")
    parser.add_argument("--rounds", type=int, default=1, help="how often each of the two runs")
    parser.add_argument("--finetune", action="store_true", help="time and score that option instead, with no peer")
    arguments = parser.parse_args()
    if arguments.peer_steps is not None and arguments.peer_steps < 4:
        parser.error("--peer-steps must be 4 or more, since the first three are not timed")
    try:
        datasets = [scan(read_dataset(data, ReadOptions())) for data in arguments.data]
    except InputError as error:
        parser.error(str(error))
    for dataset in datasets:
        if not dataset.targets.dense or not dataset.scored_split:
            parser.error(f"{dataset.source} needs boxes or masks, and a test or validation split")
    for dataset in datasets:
        has_mask_files = isinstance(dataset.targets, Masks) and not isinstance(dataset.targets.sources[0], Drawing)
        ignoring = arguments.ignore_index is not None and has_mask_files
        options = ["--ignore-index", arguments.ignore_index] if ignoring else []
        if arguments.finetune:
            finetune(dataset, options)
        else:
            compare(dataset, options, arguments.rounds, arguments.peer_steps)


if __name__ == "__main__":
    main()
