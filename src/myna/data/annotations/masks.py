"""Reading one photo's mask as class indices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from myna.data.annotations.outlines import rasterise
from myna.data.annotations.scheme import GREY, IGNORED, MaskScheme, channels, packed
from myna.data.annotations.shapes import Drawing, Size
from myna.data.dataset import Example
from myna.data.images.decode import UnreadableError, open_photo, orientation, turn, turned_size, upright_size
from myna.errors import InputError

__all__ = ["IGNORED", "MaskScheme", "Pixels", "classify_values", "mask_size", "read_mask", "read_pixels"]


@dataclass(frozen=True)
class Pixels:
    """A mask file's own values: numbers, indices into `palette`, or colours as 0xRRGGBB."""

    values: np.ndarray
    coloured: bool = False
    palette: tuple[int, ...] = ()
    lossy: bool = False


def read_mask(example: Example, scheme: MaskScheme) -> np.ndarray:
    """Class indices as int16, the size of the upright photo, with IGNORED for what counts as no class."""
    if example.mask is None:
        drawing = example.drawing or Drawing()
        indices = rasterise(drawing, turned_size(example.size, example.turn), scheme)
    else:
        try:
            indices = classify_values(read_pixels(example.mask), scheme)
        except UnreadableError as error:  # It was whole when the data set was read.
            raise InputError(f"Cannot read {example.mask} any more: {error}.") from None
    if example.turn != 1:
        indices = np.asarray(turn(Image.fromarray((indices + 1).astype(np.uint8)), example.turn)).astype(np.int16) - 1
    if indices.shape != example.size[::-1]:
        raise InputError(f"The mask of {example.path} changed while Myna was reading it.")
    return indices


def mask_size(path: Path) -> Size:
    with path.open("rb") as file, open_photo(file, path) as image:
        return upright_size(image)


def read_pixels(path: Path) -> Pixels:
    with path.open("rb") as file, open_photo(file, path) as stored:
        lossy = stored.format in ("JPEG", "MPO")
        image = turn(stored, orientation(stored))
        if image.mode == "P":
            values, colours = np.asarray(image), np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
            return Pixels(values, palette=(*packed(colours).tolist(), *[0] * (256 - len(colours))))
        if image.mode in ("1", "L"):
            return Pixels(np.asarray(image.convert("L")), lossy=lossy)
        if image.mode.startswith(("I", "F")):
            numbers = np.nan_to_num(np.asarray(image), nan=-1)
            whole = (numbers >= 0) & (numbers <= 65535) & (numbers == numbers.round())
            return Pixels(np.where(whole, numbers, 65535).astype(np.uint16))
        rgba = np.asarray(image.convert("RGBA"))
    colours, alpha = packed(rgba), rgba[..., 3]
    if alpha.min() < 255:
        if colours.min() == colours.max():  # Painted in the alpha channel alone.
            return Pixels(alpha.copy())
        colours[alpha == 0] = 0
    return Pixels(colours, coloured=True, lossy=lossy)


def classify_values(pixels: Pixels, scheme: MaskScheme) -> np.ndarray:
    """The class of each value, through a lookup table."""
    if pixels.palette and scheme.kind != "palette":
        colours = np.array(pixels.palette, np.uint32)
        table = classify_values(Pixels(colours, coloured=True), scheme)
        if scheme.kind == "grey":  # A colourful palette only shows the numbers.
            table = np.where(colours % GREY == 0, table, classify_values(Pixels(np.arange(256)), scheme))
        return table[pixels.values]
    if scheme.thresholded:
        return (brightness(pixels) >= 128).astype(np.int16)
    if pixels.coloured:
        # The system hands over zeroed pages as they are touched, so this table costs little.
        shifted = np.zeros(1 << 24, np.uint8)
        shifted[scheme.colours] = np.arange(1, len(scheme.values) + 1)
        return np.subtract(shifted[pixels.values], 1, dtype=np.int16)
    table = np.full(1 << 16, IGNORED, np.int16)
    for i, value in enumerate(scheme.values):
        if scheme.kind != "colour":
            table[value] = i
        elif len(set(channels([value])[0])) == 1:
            table[value & 255] = i
    return table[pixels.values]


def brightness(pixels: Pixels) -> np.ndarray:
    """The brightest channel, so that red on black counts as bright on dark."""
    values = pixels.values
    return np.maximum(np.maximum(values >> 16, values >> 8 & 255), values & 255) if pixels.coloured else values
