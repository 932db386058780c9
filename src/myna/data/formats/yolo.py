"""The reader for YOLO: one text file for each photo, with a row for each box or polygon."""

import os
import re
from pathlib import Path

import numpy as np

from myna.data.annotations.shapes import SHARES, Drawing, Shape, bounds
from myna.data.dataset import SPLIT_NAMES
from myna.data.files import read_lines
from myna.data.formats.found import Found, Sheet
from myna.data.formats.listing import Listing
from myna.data.formats.names import is_name_list, read_name_list
from myna.data.formats.pairing import name_in, pair
from myna.data.formats.yolo_config import Config, find_config, read_config
from myna.errors import InputError

_ROW = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*[^\s,]+(?:[ \t,]+(?:[-+]?[\d.][\d.eE+-]*|nan)){4,}[ \t]*$", re.MULTILINE)
_FARTHEST = 1.5  # A box may hang over the edge. A larger value is in pixels.


def read_yolo(listing: Listing) -> Found | None:
    texts, photos = [path for path in listing.ending(".txt") if not is_name_list(path)], listing.photos
    has_labels = any(_has_rows(path) for path in texts if listing.is_sidecar(path) or not photos)
    config_path = listing.config or (find_config(listing.offered) if has_labels or not photos else None)
    if not config_path and not has_labels:
        return None
    texts = [path for path in texts if path.stem.casefold() not in SPLIT_NAMES or listing.is_sidecar(path)]
    found = Found(listing, "YOLO", few_are_background=True)
    config = read_config(config_path) if config_path else None
    splits = {}
    if config and config.splits:
        splits = {listing.root / name_in(listing.root, photo): split for photo, split in config.splits.items()}
        found.sources.update(filter(listing.is_sidecar, texts))
        photos = [*splits, *_forgotten(found, config, [photo for photo in photos if photo not in splits])]
        usual = {label for photo in photos if (label := _usual_label(photo))}
        texts = sorted(usual.union(path for path in texts if _belongs(path, config)))
    pairs = pair(listing.top, photos, texts)
    lists = {p.parent: dict(enumerate(read_name_list(p))) for p in listing.files if not config and is_name_list(p)}
    if not config and not lists:
        found.notes.append("There is no data.yaml or classes.txt, so the classes go by their numbers.")
    for photo in photos:
        sheet = None
        if label := pairs.get(photo):
            names = config.names if config else _nearest(lists, label)
            sheet = Sheet(_read_file(label, names, bool(config and config.has_keypoints)))
        found.add(photo, splits.get(photo), sheet, label)
    found.skip_labels(filter(_has_rows, sorted(set(texts).difference(pairs.values()))))
    found.notes += config.notes if config else []
    return found


def _has_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_ROW.search(file.read(4096).replace(b"\0", b"").replace(b"\r", b"\n")))


def _belongs(path: Path, config: Config) -> bool:
    """Where `path:` leads to another folder, what lies around data.yaml is another data set."""
    return name_in(config.path.parent, config.base) == "." or not name_in(config.base, path).startswith("../")


def _forgotten(found: Found, config: Config, unlisted: list[Path]) -> list[Path]:
    """The photos in the folder of a split that data.yaml does not name. The others are skipped."""
    forgotten = []
    for photo in unlisted:
        if found.listing.folder_split(photo) in (None, *config.named_splits) or not _belongs(photo, config):
            found.skip([photo], f"not in {config.path.name}")
        else:
            forgotten.append(photo)
    return forgotten


def _usual_label(photo: Path) -> Path | None:
    """Where YOLO looks, which may be outside the folder of data.yaml."""
    before, images, after = f"/{photo.as_posix()}".rpartition("/images/")
    places = [Path(f"{before}/labels/{after}"[1:])] if images else []
    return next(filter(os.path.isfile, (place.with_suffix(".txt") for place in [*places, photo])), None)


def _nearest(lists: dict[Path, dict[int, str]], label: Path) -> dict[int, str] | None:
    """Each split may list the classes in its own order."""
    return next((lists[folder] for folder in label.parents if folder in lists), next(iter(lists.values()), None))


def _read_file(path: Path, names: dict[int, str] | None, has_keypoints: bool) -> Drawing:
    rows = {number: line for number, line in read_lines(path).items() if not line.startswith("#")}
    shapes = (_shape(f"{path}, line {number}", line, names, has_keypoints) for number, line in rows.items())
    return Drawing(tuple(shapes), SHARES)


def _shape(place: str, line: str, names: dict[int, str] | None, has_keypoints: bool) -> Shape:
    try:
        number, *values = map(float, line.split())
    except ValueError:
        raise InputError(f"{place}: '{line[:60]}' is not numbers with spaces between and decimal points.") from None
    if has_keypoints or len(values) == 5:  # A fifth value is a confidence or a track.
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise InputError(f"{place}: a row is a class and then x y width height, or the x y pairs of a polygon.")
    if not number.is_integer() or number < 0 or (names is not None and int(number) not in names):
        known = f" The data set names {len(names)}, counted from 0." if names else ""
        raise InputError(f"{place}: there is no class {number:g}.{known}")
    if far := [value for value in values if not abs(value) <= _FARTHEST]:
        raise InputError(
            f"{place}: {far[0]:g} is not a share of the photo, from 0 to 1. "
            "If these are pixels, divide them by the photo's width and height."
        )
    label = str(int(number)) if names is None else names[int(number)]
    if len(values) > 4:
        points = np.array(values).reshape(-1, 2)
        return Shape(label, bounds(points), polygons=(points,))
    x, y, width, height = values
    return Shape(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
