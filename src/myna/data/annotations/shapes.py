"""Boxes and outlines, as an annotation file gives them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Size = tuple[int, int]  # Width and height.
Corners = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True, eq=False)
class Runs:
    """A run-length mask: lengths of outside and inside in turn, down one column after another."""

    size: Size
    lengths: np.ndarray


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    label: str
    xyxy: Corners
    ignored: bool = False
    polygons: tuple[np.ndarray, ...] = ()  # Each n × 2.
    runs: Runs | None = None

    @property
    def has_outline(self) -> bool:
        return bool(self.polygons) or self.runs is not None

    def key(self) -> tuple[object, ...]:
        """Equal for shapes that are the same in every number."""
        arrays = (*self.polygons, *([self.runs.lengths] if self.runs else []))
        return self.label, self.xyxy, self.ignored, *(array.tobytes() for array in arrays)


@dataclass(frozen=True, slots=True)
class Drawing:
    """What was drawn on one photo, in the annotation file's own coordinates."""

    shapes: tuple[Shape, ...] = ()
    frame: Size | None = None  # The photo's size as the file declares it. (1, 1) means shares of the photo.
    stored: bool = False  # The file as a whole is in stored pixels, before the photos' EXIF rotation.

    def digest(self) -> bytes:
        digest = hashlib.sha256(ascii(self.frame).encode() + b"stored" * self.stored)
        for shape in self.shapes:
            digest.update(ascii((shape.label, shape.xyxy, shape.ignored)).encode())
            for array in (*shape.polygons, *([shape.runs.lengths] if shape.runs else [])):
                digest.update(array.tobytes())
        return digest.digest()


@dataclass(frozen=True, slots=True)
class StoredMask:
    """A mask's file that is in stored pixels, before its photo's EXIF rotation."""

    path: Path

    def digest(self) -> bytes:
        return hashlib.sha256(self.path.read_bytes() + b"stored").digest()


SHARES: Size = (1, 1)
NO_CLASS = "__ignore__"  # LabelMe's label for a region that belongs to no class.


def bounds(points: np.ndarray) -> Corners:
    (left, top), (right, bottom) = points.min(0).tolist(), points.max(0).tolist()
    return left, top, right, bottom


def declared_size(width: object, height: object) -> Size | None:
    """None where a tool wrote nothing, or zeros."""
    try:
        size = round(float(str(width))), round(float(str(height)))
    except (ValueError, OverflowError):
        return None
    return size if 1 < min(size) <= max(size) < 2**31 else None
