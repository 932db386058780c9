"""The reader for COCO JSON: boxes, polygons and run-length masks."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.annotations.outlines import run_bounds, unpack_runs
from myna.data.annotations.shapes import Drawing, Runs, Shape, Size, bounds, declared_size
from myna.data.dataset import Split
from myna.data.files import clean_name, is_photo
from myna.data.formats.labelled import Found
from myna.data.formats.mask_folders import without_masks
from myna.data.formats.pairing import folders_of, split_named
from myna.data.images.decode import PIXEL_LIMIT
from myna.errors import InputError
from myna.text import some

_KEYS = ("images", "annotations", "categories")
_FARTHEST = 1e9  # No coordinate is this large, and NaN is not below it.


def read_coco(root: Path, files: list[Path], only: Path | None = None) -> Found | None:
    """Every COCO file in a folder, or `only` the one that the user named."""
    sources = [only] if only else _find_sources(files)
    if not sources:
        return None
    photos = _Photos([path for path in files if is_photo(path)])
    found = Found(root, "COCO")
    taken: dict[Path, dict[Split | None, Path]] = defaultdict(dict)
    splits = {source: split_named([*folders_of(root, source), source.stem]) for source in sources}
    # Files of a split come first, so that one of everything beside them adds nothing twice.
    for source in sorted(sources, key=lambda source: (splits[source] is None, splits[source] != "train")):
        split = splits[source]
        drawings = _read_file(source, found.category_ids, required=only is not None)
        for name, photo in photos.locate(source, split, list(drawings)).items():
            if photo is None:
                found.skip([source.parent / name], "no such file")
            elif split in taken[photo]:
                raise InputError(f"{taken[photo][split]} and {source} both label {photo}. Pass one of them as DATA.")
            elif split or not taken[photo]:
                taken[photo][split] = source
                found.add(photo, split, drawings[name])
    if not only:
        for photo in without_masks(root, photos.paths):
            if photo not in taken:
                found.add(photo, None)
    return found if found.labelled or found.skipped or only else None


def _find_sources(files: list[Path]) -> list[Path]:
    sources = []
    for path in files:
        if path.suffix.lower() == ".json" and path.is_file():
            data = path.read_bytes().replace(b"\0", b"")
            if sum(f'"{key}"'.encode() in data for key in _KEYS) > 1:  # A file that was cut short lacks one.
                sources.append(path)
    # COCO's own download has captions and keypoints for the same photos.
    with_instances = {path.parent for path in sources if path.name.startswith("instances")}
    others = ("captions", "person_keypoints", "stuff", "panoptic", "image_info")
    return [path for path in sources if not (path.parent in with_instances and path.name.startswith(others))]


def _read_file(path: Path, category_ids: dict[str, int], required: bool) -> dict[str, Drawing]:
    """The drawings by file name. Adds the ids of the categories in use."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in _KEYS):
        if required:
            raise InputError(f"{path} is not a COCO file, which has the lists images, annotations and categories.")
        return {}
    place = ""
    try:
        names: dict[str, str] = {}
        images: dict[str, tuple[str, Size | None]] = {}
        for i, category in enumerate(content["categories"]):
            place = f"categories[{i}]"
            name = "" if category["name"] is None else clean_name(str(category["name"]))
            if names.setdefault(_id(category["id"]), name) != name or not name:
                raise ValueError("its id is taken, or its name is empty")
        for i, image in enumerate(content["images"]):
            place = f"images[{i}]"
            entry = str(image["file_name"]).replace("\\", "/"), declared_size(image.get("width"), image.get("height"))
            if images.setdefault(_id(image["id"]), entry) != entry:
                raise ValueError(f"another image has the id {image['id']}")
        shapes = defaultdict(list)
        for i, annotation in enumerate(content["annotations"]):
            place = f"annotations[{i}]"
            image, category = _id(annotation["image_id"]), _id(annotation["category_id"])
            if image not in images or category not in names:
                raise ValueError(f"no image has the id {image}" if image not in images else f"no category {category}")
            shapes[images[image][0]].append(_shape(annotation, names[category]))
            if category.isdecimal():
                category_ids.setdefault(names[category], int(category))
    except KeyError as error:
        raise InputError(f"{path}: {place} has no {error}.") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: {place} is not valid COCO: {error}.") from None
    # A file with no annotation at all only lists photos, as those of contests' test splits do.
    return {name: Drawing(tuple(shapes[name]), frame) for name, frame in images.values()} if shapes else {}


def _id(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _numbers(values: Any) -> np.ndarray:
    numbers = np.array(values, np.float64).ravel()
    if not (np.abs(numbers) < _FARTHEST).all():
        raise ValueError("a coordinate is not a usable number")
    return numbers


def _shape(annotation: dict[str, Any], label: str) -> Shape:
    outline, runs, polygons = annotation.get("segmentation") or [], None, []
    if isinstance(outline, dict):
        runs = _runs(outline)
    else:
        parts = outline if not outline or isinstance(outline[0], list) else [outline]
        polygons = [numbers.reshape(-1, 2) for part in parts if len(numbers := _numbers(part)) >= 6]
    if box := annotation.get("bbox"):
        if len(box) != 4:
            raise ValueError("bbox must be [x, y, width, height]")
        x, y, width, height = _numbers(box).tolist()
        xyxy = (x, y, x + width, y + height)
    elif runs or polygons:
        xyxy = run_bounds(runs) if runs else bounds(np.concatenate(polygons))
    else:
        raise KeyError("bbox")
    ignored = any(annotation.get(key) in (1, "1") for key in ("iscrowd", "ignore"))
    return Shape(label, xyxy, ignored, tuple(polygons), runs)


def _runs(outline: dict[str, Any]) -> Runs:
    height, width = map(int, outline["size"])
    counts = outline["counts"]
    lengths = _numbers(unpack_runs(counts) if isinstance(counts, str) else counts).astype(np.int64)
    if min(width, height) < 1 or (lengths < 0).any() or not lengths.sum() == width * height <= PIXEL_LIMIT:
        raise ValueError(f"its run lengths do not fill {width} × {height} pixels")
    return Runs((width, height), lengths)


class _Photos:
    """Finds a file_name, which may start from any folder, even one on another machine."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._by_path = {clean_name(os.path.normpath(path)): path for path in paths}
        self._folders = {folder for parent in {path.parent for path in paths} for folder in (parent, *parent.parents)}
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in paths:
            parts = tuple(clean_name(part).casefold() for part in path.parts)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(path)

    def locate(self, source: Path, split: Split | None, names: list[str]) -> dict[str, Path | None]:
        home = next((folder for folder in source.parents if folder in self._folders), source.parent)
        starts = (source.parent, home, home / "images", home / "data")
        located = {}
        for name in names:
            keys = (clean_name(os.path.normpath(start / name)) for start in starts)
            located[name] = next((self._by_path[key] for key in keys if key in self._by_path), None)
        claimed = set(located.values())
        for name in [name for name in names if located[name] is None]:
            parts = tuple(clean_name(part).casefold() for part in name.split("/"))
            endings = (self._by_ending.get(parts[start:], ()) for start in range(len(parts)))
            fitting = ([path for path in paths if path not in claimed and home in path.parents] for paths in endings)
            paths = next(filter(None, fitting), [])
            if len(paths) > 1:
                paths = [path for path in paths if split_named(folders_of(home, path)) == split] or paths
            if len(paths) > 1:
                raise InputError(f"{source} names {name}, which fits several photos: {some(map(str, paths))}.")
            if paths:
                located[name] = paths[0]
                claimed.add(paths[0])
        return located
