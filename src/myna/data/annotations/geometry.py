"""Shapes from what annotation tools draw: rectangles, ellipses, lines and painted pixels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from myna.data.annotations.outlines import run_bounds
from myna.data.annotations.shapes import Corners, Runs, Shape, Size, bounds
from myna.data.images.decode import PIXEL_LIMIT

_ELLIPSE_SIDES = 64


def rectangle(xyxy: Corners) -> np.ndarray:
    return np.array(xyxy)[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def ellipse(centre: np.ndarray, radii: np.ndarray | float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_SIDES, endpoint=False)
    return centre + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def rotated(points: np.ndarray, degrees: float, pivot: np.ndarray) -> np.ndarray:
    """Clockwise, as seen in a photo, whose y points down."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot if degrees else points


def stroke(points: np.ndarray, width: float) -> list[np.ndarray]:
    """A line of this width, as a rectangle for each segment and a disc at each bend."""
    polygons = [ellipse(point, width / 2) for point in points[1:-1]]
    for start, end in pairwise(points):
        if length := np.hypot(*(end - start)):
            side = (end - start)[::-1] * [-1, 1] * width / 2 / length
            polygons.append(np.array([start + side, end + side, end - side, start - side]))
    return polygons


def outlined(label: str, *polygons: np.ndarray) -> Shape:
    return Shape(label, bounds(np.concatenate(polygons)), polygons=polygons)


def checked_size(size: Size | None) -> Size:
    if size is None or min(size) < 1 or size[0] * size[1] > PIXEL_LIMIT:
        raise ValueError("a mask needs a usable width and height")
    return size


def painted(label: str, patch: np.ndarray, left: int, top: int, size: Size | None) -> Shape:
    """The true pixels of a patch that lies at (left, top) in a photo of this size."""
    width, height = checked_size(size)
    patch, left, top = patch[max(-top, 0) :, max(-left, 0) :], max(left, 0), max(top, 0)
    columns = np.zeros((width, height), bool)
    window = columns[left : left + patch.shape[1], top : top + patch.shape[0]]
    window[:] = patch.T[: window.shape[0], : window.shape[1]]
    changes = np.flatnonzero(np.diff(columns.ravel(), prepend=False))
    runs = Runs((width, height), np.diff(changes, prepend=0, append=columns.size))
    return Shape(label, run_bounds(runs), runs=runs)


def join_groups(shapes: Iterable[tuple[Shape, object]]) -> tuple[Shape, ...]:
    """Polygons of one label in one group are the parts of one object. A group of None is no group."""
    objects: dict[object, list[Shape]] = defaultdict(list)
    for place, (shape, group) in enumerate(shapes):
        objects[(shape.label, str(group)) if group is not None and shape.polygons else place].append(shape)
    joined = []
    for first, *others in objects.values():
        polygons = (*first.polygons, *(polygon for other in others for polygon in other.polygons))
        joined.append(replace(first, xyxy=bounds(np.concatenate(polygons)), polygons=polygons) if others else first)
    return tuple(joined)
