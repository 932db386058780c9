"""The main job on scikit-learn's handwritten digits, which need no download."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from myna.api.model import Model
from myna.api.train import train
from myna.messages import log
from myna.runs.folder import check_destination

FLIPPED = 20


def demo(out: Path, overwrite: bool) -> tuple[Model, Path]:
    """Train, and leave the digits in the run folder. Return the model and their folder."""
    digits = out / "digits"
    overwrite = overwrite or (digits / "train" / "0").is_dir()  # An earlier demo may go; another run may not.
    check_destination(out, overwrite)
    log(f"Writing scikit-learn's digits as class folders, with {FLIPPED} training labels flipped on purpose.")
    with tempfile.TemporaryDirectory() as scratch:  # `out` must stay empty until the run is whole.
        write_digits(Path(scratch))
        model = train(scratch, out, backbone="none", overwrite=overwrite)
    write_digits(digits)
    return model, digits


def write_digits(folder: Path) -> None:
    """Every fourth digit is a test photo. A file that is already there is left alone."""
    from sklearn.datasets import load_digits

    digits, rng = load_digits(), np.random.default_rng(0)
    labels, is_test = digits.target.copy(), np.arange(len(digits.target)) % 4 == 0
    flipped = rng.choice(np.flatnonzero(~is_test), FLIPPED, replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, 10, FLIPPED)) % 10
    for i, ink in enumerate(digits.images):
        path = folder / ("test" if is_test[i] else "train") / str(labels[i]) / f"{i:04}.png"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 - ink * 255 / 16).astype(np.uint8)).save(path)
