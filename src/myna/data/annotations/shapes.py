"""Boxes and outlines: as an annotation file gives them, and as training takes them."""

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


@dataclass(frozen=True, slots=True)
class Drawing:
    """What was drawn on one photo, in the annotation file's own coordinates."""

    source: Path | None = None
    shapes: tuple[Shape, ...] = ()
    frame: Size | None = None  # The photo's size as the file declares it. (1, 1) means shares of the photo.


SHARES: Size = (1, 1)


@dataclass(frozen=True, slots=True, eq=False)
class Boxes:
    xyxy: np.ndarray  # n × 4 float32, in pixels of the upright photo.
    labels: np.ndarray  # n int64, into Dataset.classes.
    ignored: np.ndarray  # n bool: neither rewarded nor punished.

    def __len__(self) -> int:
        return len(self.labels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Boxes) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in ("xyxy", "labels", "ignored")
        )

    def __hash__(self) -> int:
        return hash(self.labels.tobytes())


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
