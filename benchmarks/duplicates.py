"""How many made copies the search for near duplicates finds, and what it joins among real photos.

python benchmarks/duplicates.py FOLDER [FOLDER ...]
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from myna.data.images.near_duplicates import duplicate_groups
from myna.data.images.photo import Photo
from myna.data.images.signatures import signature


def crop(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def third(image):
    return image.resize((image.width // 3, image.height // 3), Image.Resampling.LANCZOS)


# Each kind of copy: the change, and the JPEG quality at which it is saved.
COPIES = {
    "JPEG quality 30": (lambda image: image, 30),
    "a third of the size": (third, 85),
    "20% brighter": (lambda image: ImageEnhance.Brightness(image).enhance(1.2), 85),
    "30% less contrast": (lambda image: ImageEnhance.Contrast(image).enhance(0.7), 85),
    "30% more contrast": (lambda image: ImageEnhance.Contrast(image).enhance(1.3), 85),
    "3% off every edge": (lambda image: crop(image, 0.03, 0.03, 0.03, 0.03), 85),
    "4% off two edges": (lambda image: crop(image, 0.04, 0.04, 0, 0), 85),
    "mirrored": (ImageOps.mirror, 85),
    "third, crop, mirror": (lambda image: ImageOps.mirror(third(crop(image, 0.02, 0, 0.01, 0.03))), 60),
    "10% off every edge": (lambda image: crop(image, 0.1, 0.1, 0.1, 0.1), 85),
}


def signature_of(data, path):
    return signature(Photo(data, str(path)).pixels((224, 224), None, crop=0.875)[None])[0]


def signatures_of_copies(path):
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    rows = []
    for change, quality in COPIES.values():
        change(image).save(data := io.BytesIO(), "JPEG", quality=quality)
        rows.append(signature_of(data.getvalue(), path))
    return rows


def measure(folder, copies):
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    real = np.array([signature_of(path.read_bytes(), path) for path in paths])
    start = time.perf_counter()
    groups = duplicate_groups(real)
    print(f"{folder}: {len(paths):,} photos, searched in {time.perf_counter() - start:.2f} s")
    chosen = np.random.default_rng(0).permutation(len(paths))[:copies]
    made = np.array([signatures_of_copies(paths[i]) for i in chosen])
    for kind, name in enumerate(COPIES):
        found = duplicate_groups(np.concatenate([real, made[:, kind]]))
        print(f"  {name:<22}{np.mean(found[chosen] == found[len(real) :]):6.1%} of {len(chosen)}")
    shared = np.flatnonzero(np.bincount(groups) > 1)
    print(f"  real groups: {len(shared)}")
    for group in shared:
        print("   ", " ".join(str(paths[i].relative_to(folder)) for i in np.flatnonzero(groups == group)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=100, help="photos of each folder to make copies of")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        measure(folder, arguments.copies)
