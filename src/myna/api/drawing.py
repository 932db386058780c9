"""Boxes and masks drawn on a photo, for people to look at."""

import functools
import threading
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from myna.console import printable
from myna.data.annotations.scheme import BACKGROUND, MaskScheme, channels
from myna.data.annotations.shapes import Size
from myna.report.pictures import class_colour

Colour = tuple[int, int, int]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_SIDES = (640, 4000)  # A smaller photo is enlarged, so that its labels can be read.
_LONGEST_NAME = 40
_one_writer = threading.Lock()  # FreeType's faces must not be used by two threads at once.


def picture_size(size: Size) -> Size:
    scale = min(max(max(size), _SIDES[0]), _SIDES[1]) / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def draw_boxes(photo: Image.Image, size: Size, boxes: Sequence[dict[str, Any]], classes: Sequence[str]) -> None:
    """`size` is that of the photo to which the boxes' pixels refer."""
    pen, scale = ImageDraw.Draw(photo), np.tile(np.divide(photo.size, size), 2)
    numbers = {name: i for i, name in enumerate(classes)}
    tags = []
    for box in sorted(boxes, key=lambda box: box["score"]):  # The surest end up on top.
        name = box["label"]
        colour = class_colour(numbers.get(name, zlib.crc32(ascii(name).encode())))
        left, top, right, bottom = (box["xyxy"] * scale).tolist()
        pen.rectangle((left, top, right, bottom), outline=colour, width=max(2, round(max(photo.size) / 500)))
        tags.append((f"{_short(name)} {box['score']:.2f}", left, top, colour))
    for tag in tags:
        _tag(photo, *tag)


def draw_mask(photo: Image.Image, indices: np.ndarray, scheme: MaskScheme) -> Image.Image:
    """The photo tinted by class, with a key to the classes that it shows."""
    colours = [class_colour(i) for i in range(len(scheme.names))]
    if len(set(scheme.colours)) == len(colours) and np.ptp(own := channels(scheme.colours), axis=1).any():
        colours = [(red, green, blue) for red, green, blue in own.tolist()]
    small = Image.fromarray(indices).resize(photo.size, Image.Resampling.NEAREST)
    shown = [i for i, pixels in enumerate(small.histogram()) if pixels and scheme.names[i] != BACKGROUND]
    strength = small.point([128 * (i in shown) for i in range(256)])
    small.putpalette([channel for colour in colours for channel in colour])
    overlay = Image.composite(small.convert("RGB"), photo, strength)
    bottom = 0.0
    for i in shown:
        if bottom < overlay.height * 0.9:
            bottom = _tag(overlay, _short(scheme.names[i]), 0, bottom, colours[i], above=False)
    return overlay


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


@functools.lru_cache(maxsize=8)
def _font(height: int) -> Font:
    return ImageFont.load_default(height)


def _tag(photo: Image.Image, text: str, x: float, y: float, colour: Colour, above: bool = True) -> float:
    """Write on a coloured strip that stays inside the photo, and return the strip's lower edge."""
    pen, letters = ImageDraw.Draw(photo), max(12, round(max(photo.size) / 70))
    height, margin = round(1.3 * letters), letters // 4
    with _one_writer:
        font = _font(letters)
        width = pen.textlength(text, font) + 2 * margin
        left, top = max(0, min(x, photo.width - width)), max(0, y - height * above)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        is_light = np.dot(colour, (0.3, 0.59, 0.11)) > 120
        pen.text((left + margin, top), text, "black" if is_light else "white", font)
    return top + height
