"""Boxes and masks drawn on a photo, for the report and for predictions alike."""

import colorsys
import functools
import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from myna.data.annotations.scheme import BACKGROUND, MaskScheme, channels
from myna.data.annotations.shapes import Size
from myna.text import printable, short

Colour = tuple[int, int, int]
Drawn = tuple[Image.Image, dict[str, Colour]]  # With the colour of each class in it.

_SIDES = (640, 4000)  # A smaller photo is enlarged, so that its labels can be read.
_MOST_SCORES = 10
_LEAST_LETTERS = 16  # Pixels high. The report shows its thumbnails at half their size or so.
_one_writer = threading.Lock()  # FreeType's faces must not be used by two threads at once.


class Overlay(Protocol):
    def draw(self, photo: Image.Image, captions: bool) -> Drawn:
        """On a copy of the photo at any size. Without `captions`, the caller shows the classes' colours."""


@dataclass(frozen=True, eq=False)
class BoxOverlay:
    classes: Sequence[str]
    size: Size  # Of the photo to which the boxes' pixels refer.
    xyxy: np.ndarray  # The surest first.
    labels: np.ndarray
    scores: np.ndarray | None = None
    problem: Sequence[float] | None = None  # A box to point at.

    def draw(self, photo: Image.Image, captions: bool) -> Drawn:
        photo, scale = photo.copy(), np.tile(np.divide(photo.size, self.size), 2)
        pen, width = ImageDraw.Draw(photo), max(3, round(max(photo.size) / 500))
        boxes = list(zip((self.xyxy * scale).round().tolist(), self.labels.tolist(), strict=True))
        for corners, label in reversed(boxes):  # The surest end up on top.
            # The dark edges keep a box visible on an object of its own colour.
            pen.rectangle(np.add(corners, (-1, -1, 1, 1)).tolist(), outline="black", width=width + 2)
            pen.rectangle(corners, outline=class_colour(label), width=width)
        if self.problem:
            for margin, colour, thickness in ((8, "black", 4), (7, "white", 2)):
                corners = (self.problem * scale + np.repeat([-margin, margin], 2)).tolist()
                pen.rectangle(corners, outline=colour, width=thickness)
        scores = [] if self.scores is None else self.scores[: None if captions else _MOST_SCORES].tolist()
        for (corners, label), score in reversed(list(zip(boxes, scores, strict=False))):
            caption = f"{self.classes[label]} " * captions + f"{score:.2f}"
            _tag(photo, caption, corners[0], corners[1], class_colour(label))
        return photo, {self.classes[label]: class_colour(label) for _, label in boxes}


class MaskOverlay:
    """It holds the mask shrunk and compressed, since there may be thousands."""

    def __init__(self, scheme: MaskScheme, indices: np.ndarray, side: int = _SIDES[1]) -> None:
        steps = (-(-length // side) for length in indices.shape)
        small = indices[tuple(slice(step // 2, None, step) for step in steps)].astype(np.uint8)  # IGNORED becomes 255.
        self._scheme, self._size, self._packed = scheme, small.shape[::-1], zlib.compress(small.tobytes(), 1)

    def draw(self, photo: Image.Image, captions: bool) -> Drawn:
        names, own = self._scheme.names, channels(self._scheme.colours)
        colours = [class_colour(i) for i in range(len(names))]
        if len(np.unique(own, axis=0)) == len(names) and np.ptp(own, axis=1).any():  # The masks' own, unless all grey.
            colours = [(red, green, blue) for red, green, blue in own.tolist()]
        mask = Image.frombytes("L", self._size, zlib.decompress(self._packed))
        mask = mask.resize(photo.size, Image.Resampling.NEAREST)
        areas = mask.histogram()
        shown = sorted((i for i, name in enumerate(names) if areas[i] and name != BACKGROUND), key=lambda i: -areas[i])
        where = mask.point([255 * (i in shown) for i in range(256)])
        mask.putpalette([channel for colour in colours for channel in colour])
        # On grey, since the photo's own colours would falsify the key.
        tinted = Image.blend(photo.convert("L").convert("RGB"), mask.convert("RGB"), 0.5)
        picture = Image.composite(tinted, photo, where)
        bottom = 0.0
        for i in shown if captions else ():
            if bottom < picture.height * 0.9:
                bottom = _tag(picture, names[i], 0, bottom, colours[i], above=False)
        return picture, {names[i]: colours[i] for i in shown}


def class_colour(number: int) -> Colour:
    """Steps of the golden ratio keep neighbours' hues far apart. Hues 8 or 13 steps apart differ in shade."""
    shade = ((0.9, 1.0), (0.9, 0.6), (0.4, 1.0))[number // 5 % 3]
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(number * 0.618034 % 1, *shade))
    return red, green, blue


def picture_size(size: Size, sides: tuple[int, int] = _SIDES) -> Size:
    """With the longer side within `sides`."""
    scale = min(max(max(size), sides[0]), sides[1]) / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@functools.lru_cache(maxsize=8)
def _font(height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(height)


def _tag(photo: Image.Image, text: str, x: float, y: float, colour: Colour, above: bool = True) -> float:
    """Write on a coloured strip that stays inside the photo, and return the strip's lower edge."""
    pen, text = ImageDraw.Draw(photo), short(printable(text), 44)
    letters = max(_LEAST_LETTERS, round(max(photo.size) / 70))
    height, margin = round(1.3 * letters), letters // 4
    with _one_writer:
        font = _font(letters)
        width = pen.textlength(text, font) + 2 * margin
        left, top = max(0, min(x, photo.width - width)), max(0, y - height * above)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        is_light = np.dot(colour, (0.3, 0.59, 0.11)) > 120
        pen.text((left + margin, top), text, "black" if is_light else "white", font)
    return top + height
