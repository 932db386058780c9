"""The reader for COCO JSON: boxes, polygons and run-length masks."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.annotations.outlines import run_bounds, unpack_runs
from myna.data.annotations.shapes import Drawing, Runs, Shape, Size, bounds, declared_size
from myna.data.formats.found import Found, Sheet, collect_named
from myna.data.formats.listing import Listing
from myna.data.formats.parsing import Place, class_of, corners, numbers, raw_text, read_json
from myna.data.images.decode import PIXEL_LIMIT

_KEYS = ("images", "annotations", "categories")
_OTHER_TASKS = ("captions", "person_keypoints", "stuff", "panoptic", "image_info")  # In COCO's own download.


def read_coco(listing: Listing) -> Found | None:
    category_ids: dict[str, int] = {}
    # Training first, so that its ids are the ones kept.
    sources = sorted(filter(_is_coco, listing.ending(".json")), key=lambda path: listing.file_split(path) != "train")
    with_instances = {path.parent for path in sources if path.name.startswith("instances")}
    others = {path for path in sources if path.parent in with_instances and path.name.startswith(_OTHER_TASKS)}
    files = {path: _read_file(path, category_ids) for path in sources if path not in others}
    if found := collect_named(listing, "COCO", {path: sheets for path, sheets in files.items() if sheets is not None}):
        found.category_ids = category_ids
        found.sources |= others
    return found


def _is_coco(path: Path) -> bool:
    text = raw_text(path)
    return sum(f'"{key}"'.encode() in text for key in _KEYS) > 1  # A file that was cut short lacks one.


def _read_file(path: Path, category_ids: dict[str, int]) -> list[Sheet] | None:
    """None for another kind of JSON. Adds the ids of the categories in use."""
    content = read_json(path)
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in _KEYS):
        return None
    names: dict[str, str] = {}
    images: dict[str, tuple[str, Size | None]] = {}
    shapes = defaultdict(list)
    with Place(path, "COCO") as place:
        for category in place.each("categories", content["categories"]):
            name = class_of(category["name"])
            if names.setdefault(_id(category["id"]), name) != name:
                raise ValueError("its id is taken")
        for image in place.each("images", content["images"]):
            entry = str(image["file_name"]).replace("\\", "/"), declared_size(image.get("width"), image.get("height"))
            if images.setdefault(_id(image["id"]), entry) != entry:
                raise ValueError(f"another image has the id {image['id']}")
        has_crowds = _has_real_crowds(content["annotations"])
        for annotation in place.each("annotations", content["annotations"]):
            image, category = _id(annotation["image_id"]), _id(annotation["category_id"])
            if image not in images or category not in names:
                raise ValueError(f"no image has the id {image}" if image not in images else f"no category {category}")
            shapes[images[image][0]].append(_shape(annotation, names[category], has_crowds))
            if category.isdecimal():
                category_ids.setdefault(names[category], int(category))
    # A file with no annotation at all only lists photos, as those of contests' test splits do.
    frames = dict(images.values()) if shapes else {}
    return [Sheet(Drawing(tuple(shapes[name]), frame), name=name) for name, frame in frames.items()]


def _has_real_crowds(annotations: list[Any]) -> bool:
    """CVAT sets iscrowd on whatever it saves as run lengths, and is known by the `occluded` that it gives each shape.

    Nor does anyone label nothing but crowds.
    """
    entries = [entry for entry in annotations if isinstance(entry, dict)]
    if any(isinstance(entry.get("attributes"), dict) and "occluded" in entry["attributes"] for entry in entries):
        return False
    return not all(entry.get("iscrowd") in (1, "1") for entry in entries)


def _id(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _shape(annotation: dict[str, Any], label: str, has_crowds: bool) -> Shape:
    outline, runs, polygons = annotation.get("segmentation") or [], None, []
    if isinstance(outline, dict):
        runs = _runs(outline)
    else:
        parts = outline if not outline or isinstance(outline[0], list) else [outline]
        polygons = [points.reshape(-1, 2) for part in parts if len(points := numbers(part)) >= 6]
    if box := annotation.get("bbox"):
        xyxy = corners(box)
    elif runs or polygons:
        xyxy = run_bounds(runs) if runs else bounds(np.concatenate(polygons))
    else:
        raise KeyError("bbox")
    is_crowd = annotation.get("iscrowd") in (1, "1") and (has_crowds or not runs)
    ignored = is_crowd or annotation.get("ignore") in (1, "1")
    return Shape(label, xyxy, ignored, tuple(polygons), runs)


def _runs(outline: dict[str, Any]) -> Runs:
    height, width = map(int, outline["size"])
    counts = outline["counts"]
    lengths = numbers(unpack_runs(counts) if isinstance(counts, str) else counts).astype(np.int64)
    if min(width, height) < 1 or (lengths < 0).any() or not lengths.sum() == width * height <= PIXEL_LIMIT:
        raise ValueError(f"its run lengths do not fill {width} × {height} pixels")
    return Runs((width, height), lengths)
