"""Thumbnail signatures: a kilobyte that stands for a photo in the search for near duplicates."""

import numpy as np
from PIL import Image

SIGNATURE_SIDE = 120  # A good size to decode at, where photos are decoded only for this.
GREY, TINT = 30, 6  # The sides of the two thumbnails in a signature.
SIGNATURE_LENGTH = GREY**2 + 3 * TINT**2 + 1


def signature(pixels: np.ndarray) -> np.ndarray:
    """A row of bytes for each of N × S × S × 3: a grey thumbnail, a smaller one in colour, and S up to 255."""
    rows = np.empty((len(pixels), SIGNATURE_LENGTH), np.uint8)
    side = pixels.shape[1]
    rows[:, -1] = min(side, 255)
    # Cheap steps take a large photo most of the way: skipping rows, then averaging blocks.
    skip = max(side // 224, 1)
    across, down = max(side // 56, 1), max(side // skip // 56, 1)
    box = (0, 0, side / across, side / skip / down)
    for row, photo in zip(rows, pixels[:, ::skip], strict=True):
        image = Image.fromarray(np.ascontiguousarray(photo)).reduce((across, down))
        small = image.resize((GREY, GREY), Image.Resampling.BILINEAR, box)
        row[:-1] = np.frombuffer(small.convert("L").tobytes() + small.reduce(GREY // TINT).tobytes(), np.uint8)
    return rows


def greys(signatures: np.ndarray) -> np.ndarray:
    return signatures[:, : GREY**2].reshape(-1, GREY, GREY)


def colours(signatures: np.ndarray) -> np.ndarray:
    return signatures[:, GREY**2 : -1].reshape(-1, TINT, TINT, 3)


def sides(signatures: np.ndarray) -> np.ndarray:
    return signatures[:, -1]
