"""Tiny made-up label files. A box is (name, left, top, right, bottom) on a photo of SIZE."""

import json

import numpy as np
from PIL import Image

from myna.data.dataset import ReadOptions
from myna.data.images.scan import scan
from myna.data.read import read_dataset

SIZE = (40, 20)
CAT, DOG = ("cat", 4, 2, 20, 10), ("dog", 10, 5, 30, 20)


def read(root, **options):
    return scan(read_dataset(root, ReadOptions(**options)))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def photo(path, size=SIZE, orientation=None):
    exif = Image.Exif()
    if orientation:
        exif[274] = orientation
    return save(path, np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8), exif=exif)


def coco(path, boxes_by_file, ids=None, size=SIZE, **extra):
    ids = ids or {"cat": 1, "dog": 2}
    rows = [(i, box) for i, boxes in enumerate(boxes_by_file.values()) for box in boxes]
    content = {
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "images": [{"id": i, "file_name": f, "width": size[0], "height": size[1]} for i, f in enumerate(boxes_by_file)],
        "annotations": [
            {"image_id": i, "category_id": ids[name], "bbox": [x, y, right - x, bottom - y]} | extra
            for i, (name, x, y, right, bottom) in rows
        ],
    }
    return write(path, json.dumps(content))


def yolo(path, boxes, names=("cat", "dog")):
    w, h = SIZE
    rows = [
        f"{names.index(name)} {(x + r) / 2 / w:.6f} {(y + b) / 2 / h:.6f} {(r - x) / w:.6f} {(b - y) / h:.6f}\n"
        for name, x, y, r, b in boxes
    ]
    return write(path, "".join(rows))


def voc(path, boxes, size=SIZE, head="", extra=""):
    objects = "".join(
        f"<object>{extra}<bndbox><ymax>{b}</ymax><xmin>{x}</xmin><xmax>{r}</xmax><ymin>{y}</ymin></bndbox>"
        f"<name>{name}</name></object>"
        for name, x, y, r, b in boxes
    )
    frame = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return write(path, f"<annotation>{head}{frame}{objects}</annotation>")


def labelme(path, shapes, size=SIZE, **extra):
    """A shape is a box, or the keys of one in the file."""
    shapes = [
        s if isinstance(s, dict) else {"label": s[0], "points": [s[3:], s[1:3]], "shape_type": "rectangle"}
        for s in shapes
    ]
    content = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": f"{path.stem}.jpg", "imageData": None}
    return write(path, json.dumps(content | {"imageHeight": size[1], "imageWidth": size[0]} | extra))


def labelled(dataset):
    """For each photo, its split and its class."""
    return {
        name: (split, label)
        for name, split, label in zip(dataset.ids, dataset.splits, dataset.targets.answers, strict=True)
    }


def boxes_in(dataset):
    return [dataset.targets.boxes(row, photo, dataset.targets.classes) for row, photo in enumerate(dataset.photos)]


def boxes_of(dataset):
    """For each example, its split and its boxes."""
    classes = dataset.targets.classes
    return [
        (split, [(classes[k], *xyxy) for k, xyxy in zip(boxes.labels, boxes.xyxy.tolist(), strict=True)])
        for split, boxes in zip(dataset.splits, boxes_in(dataset), strict=True)
    ]


def masks_of(dataset):
    return np.array([dataset.targets.read(row, photo) for row, photo in enumerate(dataset.photos)])


def reasons(entries):
    return sorted(entry.reason for entry in entries)
