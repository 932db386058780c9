"""Thumbnails with boxes or masks, small enough to live inside the page."""

import base64
import colorsys
import io
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from myna.data.annotations.scheme import BACKGROUND
from myna.data.annotations.shapes import Size
from myna.data.dataset import Example
from myna.data.images.decode import decode_whole
from myna.data.images.scan import attempt, read_bytes
from myna.tasks.findings import Box, Sight

_SIDES = (176, 320)  # Of a plain thumbnail, and of one that is drawn on.
_MOST_BYTES = 28_000  # Times at most 192 pictures, in base 64, is 7.2 MB.
_MOST_BOXES = 300
_MOST_SCORES = 10
_MOST_KEYS = 12


def class_colour(number: int) -> tuple[int, int, int]:
    """Steps of the golden ratio keep neighbours' hues far apart. Hues 8 or 13 steps apart differ in shade."""
    red, green, blue = colorsys.hsv_to_rgb(
        number * 0.618034 % 1, *((0.9, 1.0), (0.9, 0.6), (0.4, 1.0))[number // 5 % 3]
    )
    return round(255 * red), round(255 * green), round(255 * blue)


@dataclass(frozen=True)
class Panel:
    """Its outlines and scores are in the thumbnail's pixels."""

    source: str
    size: Size
    caption: str = ""
    outlines: Sequence[tuple[str, str]] = ()  # A colour, and an SVG path.
    scores: Sequence[tuple[int, int, str]] = ()
    spot: str = ""  # The path around a problem.


@dataclass(frozen=True)
class Picture:
    panels: Sequence[Panel]
    key: dict[str, str] = field(default_factory=dict)  # The colour of each class.


class Painter:
    def __init__(self, classes: Sequence[str], deep_range: tuple[float, float] | None) -> None:
        self._classes, self._deep_range = classes, deep_range
        self._numbers = {name: i for i, name in enumerate(classes)}

    def paint(self, example: Example, sight: Sight | None, spot: Sequence[float] | None) -> Picture | None:
        """None if the photo cannot be read."""
        if not all(example.size):
            return None
        scale = _SIDES[bool(sight or spot)] / max(example.size)
        size = max(1, round(example.size[0] * scale)), max(1, round(example.size[1] * scale))
        pixels = attempt(lambda e: decode_whole(read_bytes(e), e.path, size, self._deep_range), example)
        if isinstance(pixels, str):
            return None
        if sight and (sight.true_mask is not None or sight.found_mask is not None):
            return self._masks(pixels, size, sight)
        source, around = _embed(pixels), _outline(spot, scale, margin=7) if spot else ""
        if not sight:
            return Picture([Panel(source, size, spot=around)])
        key: dict[str, str] = {}
        panels = [
            Panel(source, size, caption, *self._boxes(boxes, scale, size, key), around)
            for caption, boxes in (("Labels", sight.true_boxes), ("Model", sight.found_boxes))
        ]
        return Picture(panels, key)

    def _boxes(
        self, boxes: Sequence[Box], scale: float, size: Size, key: dict[str, str]
    ) -> tuple[list[tuple[str, str]], list[tuple[int, int, str]]]:
        """Adds their classes to the key. Those that do not fit there are grey."""
        boxes = sorted(boxes, key=lambda box: -(box.score or 0))[:_MOST_BOXES]
        paths: dict[str, str] = defaultdict(str)
        for box in boxes:
            colour = key.setdefault(box.label, self._colour(box.label)) if len(key) < _MOST_KEYS else key.get(box.label)
            paths[colour or "#ccc"] += _outline(box.xyxy, scale)
        scores = [
            (min(round(box.xyxy[0] * scale) + 3, size[0] - 30), max(round(box.xyxy[1] * scale), 0) + 15, f"{score:.2f}")
            for box in boxes[:_MOST_SCORES]
            if (score := box.score) is not None
        ]
        return list(paths.items()), scores

    def _masks(self, pixels: np.ndarray, size: Size, sight: Sight) -> Picture:
        panels, areas = [], np.zeros(len(self._classes), int)
        # The last entry stands for pixels without a class, which stay grey, like the background.
        tinted = np.array([name != BACKGROUND for name in self._classes] + [False])
        colours = np.array([class_colour(i) for i in range(len(tinted))], np.uint8)
        grey = np.asarray(Image.fromarray(pixels).convert("L"))[..., None]  # Its own colours would falsify the key.
        for caption, mask in (("Labels", sight.true_mask), ("Model", sight.found_mask)):
            if mask is not None:
                indices = np.asarray(Image.fromarray(mask.astype(np.int32)).resize(size, Image.Resampling.NEAREST))
                indices = np.where((indices < 0) | (indices > len(areas)), len(areas), indices)
                areas += np.bincount(indices.ravel(), minlength=len(tinted))[:-1]
                blend = np.where(tinted[indices, None], grey // 2 + colours[indices] // 2, grey)
                panels.append(Panel(_embed(blend), size, caption))
        largest = np.argsort(-areas * tinted[:-1], kind="stable")[:_MOST_KEYS]
        names = [self._classes[i] for i in largest if areas[i] and tinted[i]]
        return Picture(panels, {name: self._colour(name) for name in names})

    def _colour(self, name: str) -> str:
        return "#{:02x}{:02x}{:02x}".format(*class_colour(self._numbers.get(name, zlib.crc32(ascii(name).encode()))))


def _outline(xyxy: Sequence[float], scale: float, margin: int = 0) -> str:
    left, top, right, bottom = (round(edge * scale) for edge in xyxy)
    return f"M{left - margin} {top - margin}H{right + margin}V{bottom + margin}H{left - margin}z"


def _embed(pixels: np.ndarray) -> str:
    """A fresh JPEG, which carries none of the photo's metadata."""
    for quality in (80, 50, 25, 10, 1):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= _MOST_BYTES:
            break
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
