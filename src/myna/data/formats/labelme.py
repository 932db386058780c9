"""The reader for LabelMe: one JSON file for each photo."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.annotations.geometry import ellipse, join_groups, outlined, painted, rectangle, stroke
from myna.data.annotations.shapes import Drawing, Shape, Size, bounds, declared_size
from myna.data.formats.found import Found, Sheet, collect_paired
from myna.data.formats.listing import Listing
from myna.data.formats.names import labelme_class
from myna.data.formats.parsing import Place, class_of, numbers, raw_text, read_json
from myna.data.images.decode import UnreadableError, open_photo

_LINE_WIDTH = 10  # As LabelMe draws lines into masks.
_KEYPOINTS = ("point", "points")


def read_labelme(listing: Listing) -> Found | None:
    sources = (path for path in listing.ending(".json") if _is_labelme(raw_text(path)))
    sheets = {path: _read_file(path) for path in sources}
    return collect_paired(listing, "LabelMe", sheets) if sheets else None


def _is_labelme(text: bytes) -> bool:
    """A file that was cut short has lost its last keys."""
    return b'"shapes"' in text and (b'"imagePath"' in text or (b'"label"' in text and b'"points"' in text))


def _read_file(path: Path) -> Sheet:
    content, shapes, unused = read_json(path), [], []
    with Place(path, "LabelMe") as place:
        frame = declared_size(content.get("imageWidth"), content.get("imageHeight"))
        for entry in place.each("shapes", content["shapes"]):
            if entry.get("shape_type") in _KEYPOINTS:
                unused.append("keypoint")
            else:
                shapes.append((_shape(entry, frame), entry.get("group_id")))
        tags = tuple(class_of(name) for name, is_set in (content.get("flags") or {}).items() if is_set)
        return Sheet(Drawing(join_groups(shapes), frame), tags, tuple(unused), str(content.get("imagePath")))


def _shape(entry: dict[str, Any], frame: Size | None) -> Shape:
    label, points = labelme_class(class_of(entry["label"])), numbers(entry["points"]).reshape(-1, 2)
    match entry.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            return outlined(label, points)
        case "rectangle":
            return outlined(label, rectangle(bounds(points)))
        case "circle":
            centre, rim = points
            return outlined(label, ellipse(centre, np.hypot(*(rim - centre))))
        case "line" | "linestrip":
            return outlined(label, *(stroke(points, _LINE_WIDTH) or [points]))
        case "mask":
            return painted(label, _decode(entry["mask"]), int(points[0, 0]), int(points[0, 1]), frame)
        case kind:
            raise ValueError(f"Myna does not know the shape_type '{kind}'")


def _decode(text: str) -> np.ndarray:
    try:
        with open_photo(io.BytesIO(base64.b64decode(text)), "A LabelMe mask") as image:
            return np.asarray(image.convert("L")) > 0
    except UnreadableError as error:
        raise ValueError(f"its mask is {error}") from None
