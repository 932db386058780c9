"""How many made copies are kept in one fold and reported as conflicts, and what is joined among real photos.

A photo's folder is its label, and each made copy has another.

python benchmarks/duplicates.py FOLDER [FOLDER ...]
"""

import argparse
import io
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from myna.data.columns import objects
from myna.data.duplicates import list_copies, mark_duplicate_photos
from myna.data.images.photo import Photo
from myna.data.images.signatures import signature
from myna.data.in_memory import photos_of
from myna.data.targets import Labels


def crop(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def third(image):
    return image.resize((image.width // 3, image.height // 3), Image.Resampling.LANCZOS)


def spotted(image):
    """A spot of a fortieth of the shorter side, 50 levels off its ground."""
    image, x, y, side = image.copy(), image.width // 3, image.height // 2, max(min(image.size) // 40, 2)
    colour = tuple(level - 50 if level > 70 else level + 50 for level in image.getpixel((x, y)))
    ImageDraw.Draw(image).ellipse((x, y, x + side, y + side), colour)
    return image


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
    "brighter and cropped": (lambda image: ImageEnhance.Brightness(crop(image, 0.03, 0.03, 0, 0)).enhance(1.2), 85),
    "10% off every edge": (lambda image: crop(image, 0.1, 0.1, 0.1, 0.1), 85),
    "no copy: a small spot": (spotted, 85),
}


def signatures_of(files):
    return np.array([signature(Photo(data, "photo").pixels((224, 224), None, crop=0.875)[None])[0] for data in files])


def copy_of(path, change, quality):
    with Image.open(path) as file:
        change(ImageOps.exif_transpose(file).convert("RGB")).save(data := io.BytesIO(), "JPEG", quality=quality)
    return data.getvalue()


def marked(files, labels, signatures):
    dataset = replace(photos_of(files, with_folders=False), targets=Labels(objects(labels)))
    return mark_duplicate_photos(dataset, dataset.photos, signatures)


def measure(folder, copies):
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    files, labels = [path.read_bytes() for path in paths], [path.parent.name for path in paths]
    signatures, start = signatures_of(files), time.perf_counter()
    real = marked(files, labels, signatures)
    print(f"{folder}: {len(paths):,} photos, searched in {time.perf_counter() - start:.2f} s")
    chosen = np.random.default_rng(0).permutation(len(paths))[:copies]
    print(f"  {f'of {len(chosen)}':<22} one fold  conflict")
    for name, recipe in COPIES.items():
        made = [copy_of(paths[i], *recipe) for i in chosen]
        found = marked(files + made, labels + ["made/"] * len(made), np.concatenate([signatures, signatures_of(made)]))
        shares = (np.mean(groups[chosen] == groups[len(paths) :]) for groups in (found.duplicates, found.copies))
        print(f"  {name:<22}", *(f"{share:8.0%} " for share in shares))
    conflicts = [group.rows for group in list_copies(real) if group.conflict]
    print(f"  real groups: {(np.bincount(real.duplicates) > 1).sum()}; conflicts: {len(conflicts)}")
    for rows in conflicts:
        print("   ", *(paths[i].relative_to(folder) for i in rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=100, help="photos of each folder to make copies of")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        measure(folder, arguments.copies)
