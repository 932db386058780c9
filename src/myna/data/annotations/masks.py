"""Reading a mask's file, and the classes of its values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from myna.data.annotations.scheme import GREY, IGNORED, MaskScheme, channels, packed
from myna.data.annotations.shapes import Size
from myna.data.images.decode import open_photo, orientation, turn, upright_size


@dataclass(frozen=True)
class Pixels:
    """A mask file's own values: numbers, indices into `palette`, or colours as 0xRRGGBB."""

    values: np.ndarray
    coloured: bool = False
    palette: tuple[int, ...] = ()
    lossy: bool = False


def mask_size(path: Path) -> Size:
    with path.open("rb") as file, open_photo(file, str(path)) as image:
        return upright_size(image)


def read_pixels(path: Path) -> Pixels:
    with path.open("rb") as file, open_photo(file, str(path)) as stored:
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
    if pixels.palette and scheme.mode != "palette":
        colours = np.array(pixels.palette, np.uint32)
        table = classify_values(Pixels(colours, coloured=True), scheme)
        if scheme.mode == "grey":  # A colourful palette only shows the numbers.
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
        if scheme.mode != "colour":
            table[value] = i
        elif len(set(channels([value])[0])) == 1:
            table[value & 255] = i
    return table[pixels.values]


def brightness(pixels: Pixels) -> np.ndarray:
    """The brightest channel, so that red on black counts as bright on dark."""
    values = pixels.values
    return np.maximum(np.maximum(values >> 16, values >> 8 & 255), values & 255) if pixels.coloured else values
