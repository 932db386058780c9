"""Turning polygons and run-length masks into pixels."""

import numpy as np

from myna.data.annotations.scheme import BACKGROUND, IGNORED, MaskScheme
from myna.data.annotations.shapes import Corners, Drawing, Runs, Shape, Size, bounds


def unpack_runs(text: str) -> list[int]:
    """COCO's compressed lengths: five bits a character, and from the fourth on a difference to the last but one."""
    lengths: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or shift > 40:
            raise ValueError("not compressed run lengths")
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= (1 << shift) if code & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


def run_bounds(runs: Runs) -> Corners:
    height, ends = runs.size[1], runs.lengths.cumsum()
    inside = runs.lengths[1::2] > 0
    first, last = (ends - runs.lengths)[1::2][inside], ends[1::2][inside] - 1
    if not len(first):
        return 0, 0, 0, 0
    wraps = first // height != last // height
    tops, bottoms = np.where(wraps, 0, first % height), np.where(wraps, height, last % height + 1)
    return float(first[0] // height), float(tops.min()), float(last[-1] // height + 1), float(bottoms.max())


def is_just_its_box(shape: Shape) -> bool:
    """Some tools export each box as a polygon too."""
    if len(shape.polygons) != 1:
        return False
    points = shape.polygons[0]
    left, top, right, bottom = bounds(points)
    corners = {(left, top), (right, top), (right, bottom), (left, bottom)}
    return {(x, y) for x, y in points.tolist()} == corners


def rasterise(drawing: Drawing, size: Size, scheme: MaskScheme) -> np.ndarray:
    """Class indices for a photo of this size. Small shapes lie on top, and a bare box hides what it covers."""
    index = {name: i for i, name in enumerate(scheme.names)}
    background = index.get(BACKGROUND, scheme.values.index(0) if 0 in scheme.values else IGNORED)
    canvas = np.full(size[::-1], background, np.int16)
    scale = np.divide(size, drawing.frame or size)

    def depth(shape: Shape) -> tuple[bool, float]:
        left, top, right, bottom = shape.xyxy
        return shape.has_outline, -abs((right - left) * (bottom - top))

    for shape in sorted(drawing.shapes, key=depth):
        value = index.get(shape.label, IGNORED)
        if shape.runs:
            canvas[_expand(shape.runs, size)] = value
        for polygon in shape.polygons:
            _fill(canvas, polygon * scale, value)
        if not shape.has_outline:
            _fill(canvas, np.array(shape.xyxy)[[[0, 1], [2, 1], [2, 3], [0, 3]]] * scale, IGNORED)
    return canvas


def _expand(runs: Runs, size: Size) -> np.ndarray:
    inside = np.repeat(np.arange(len(runs.lengths)) % 2 == 1, runs.lengths).reshape(runs.size)
    if runs.size != size:
        nearest = [((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(size, runs.size, strict=True)]
        inside = inside[np.ix_(*nearest)]
    return inside.T


def _fill(canvas: np.ndarray, points: np.ndarray, value: int) -> None:
    """Paint the pixels whose centres are inside. Pillow also paints those on the edge, which fattens small shapes."""
    height, width = canvas.shape
    start, end = points, np.roll(points, -1, axis=0)
    first, last = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0) - 0.5).clip(0, height).astype(int)
    spans = last - first
    edges = np.repeat(np.arange(len(points)), spans)
    if not len(edges):
        return
    rows = np.arange(len(edges)) - (spans.cumsum() - spans - first)[edges]
    (x0, y0), (x1, y1) = start[edges].T, end[edges].T
    columns = np.ceil(x0 + (rows + 0.5 - y0) / (y1 - y0) * (x1 - x0) - 0.5).clip(0, width).astype(int)
    top, bottom, left, right = rows.min(), rows.max() + 1, columns.min(), columns.max()
    crossings = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(crossings, (rows - top, columns - left), True)
    canvas[top:bottom, left:right][np.logical_xor.accumulate(crossings, axis=1)[:, :-1]] = value
