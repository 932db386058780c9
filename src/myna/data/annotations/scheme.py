"""What the values of a data set's masks mean."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from myna.state import saved_as

IGNORED = -1
MOST_CLASSES = 255
BACKGROUND = "background"
GREY = 0x010101  # A grey level times this is its colour.


@saved_as("mask-scheme")
@dataclass(frozen=True)
class MaskScheme:
    """Each class has one value: a grey level, a palette index or a colour as 0xRRGGBB. Any other is ignored."""

    mode: Literal["grey", "palette", "colour"]
    names: tuple[str, ...]
    values: tuple[int, ...]
    ignored: tuple[int, ...] = ()  # Values that are ignored on purpose, as opposed to strays.
    palette: tuple[int, ...] = ()  # 0xRRGGBB for each index.
    thresholded: bool = False  # Dark is the first class, and bright the second.

    @property
    def colours(self) -> list[int]:
        """How each class looks in a mask, as 0xRRGGBB."""
        if self.mode == "palette":
            return [self.palette[value] for value in self.values]
        return [value if self.mode == "colour" else min(value, 255) * GREY for value in self.values]

    def spell(self, value: int) -> str:
        return f"#{value:06x}" if self.mode == "colour" else str(value)

    def to_image(self, indices: np.ndarray) -> Image.Image:
        """A mask like the training masks. IGNORED gets a value that is no class."""
        spare = self.ignored or [value for value in range(255, -1, -1) if value not in self.values]
        values = [*self.values, spare[0]]
        if self.mode == "colour":
            return Image.fromarray(channels(values)[indices])
        image = Image.fromarray(np.array(values, np.uint8 if max(values) < 256 else np.uint16)[indices])
        if self.mode == "palette":
            image.putpalette(channels(list(self.palette)).tobytes())
        return image


def channels(colours: list[int]) -> np.ndarray:
    """n × 3 bytes from 0xRRGGBB."""
    return (np.array(colours, np.int64).reshape(-1, 1) >> [16, 8, 0] & 255).astype(np.uint8)


def packed(rgb: np.ndarray) -> np.ndarray:
    """0xRRGGBB from a last axis of three bytes."""
    colours = rgb[..., 0].astype(np.uint32)
    for channel in (1, 2):
        colours <<= 8
        colours |= rgb[..., channel]
    return colours
