"""Thumbnails, small enough to live inside the page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from PIL import Image

from myna.data.images.decode import IntensityRange, UnreadableError
from myna.data.images.photo import Photo, attempt
from myna.tasks.overlay import Overlay, picture_size

_PLAIN_SIDE, _DRAWN_SIDE = 176, 384
_MOST_BYTES = 36_000  # Times at most 192 pictures, in base 64, is 9.2 MB.
_MOST_KEYS = 12


@dataclass(frozen=True)
class Picture:
    panels: dict[str, str]  # Each one's data URL, by its caption.
    key: dict[str, str]  # The colour of each class.


def paint(photo: Photo, overlays: Sequence[Overlay] | None, intensity_range: IntensityRange) -> Picture | None:
    """`overlays` are of the labels and of the prediction. None if the photo cannot be read."""
    side = _DRAWN_SIDE if overlays else _PLAIN_SIDE
    pixels = attempt(lambda: photo.pixels(picture_size(photo.size, (side, side)), intensity_range))
    if isinstance(pixels, UnreadableError):
        return None
    image = Image.fromarray(pixels)
    if not overlays:
        return Picture({"": _embed(image)}, {})
    (labels, true_key), (model, found_key) = (overlay.draw(image, captions=False) for overlay in overlays)
    key = {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in islice((true_key | found_key).items(), _MOST_KEYS)}
    return Picture({"Labels": _embed(labels, subsampling=0), "Model": _embed(model, subsampling=0)}, key)


def _embed(image: Image.Image, subsampling: int = 2) -> str:
    """A fresh JPEG, which carries none of the photo's metadata. Thin coloured lines need `subsampling=0`."""
    for quality in (80, 50, 25, 10, 1):
        image.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling)
        if file.tell() <= _MOST_BYTES:
            break
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
