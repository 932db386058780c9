"""Decoding a photo as a viewer shows it. Training and prediction both come through here."""

import functools
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from myna.errors import InputError

PIXEL_LIMIT = 250_000_000  # Above a phone's 200 megapixels.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF", "PPM")
_HUGE = 40_000_000
_one_huge_photo_at_a_time = threading.Lock()


class UnreadableError(Exception):
    """A file that is not a whole photo. The message is the reason, and holds no path."""


@dataclass(frozen=True)
class Preprocessing:
    """How a photo becomes a square of bytes."""

    size: int
    crop: float = 1.0  # The share of the shorter side that is kept, around the centre.
    deep_range: tuple[float, float] | None = None  # Black and white in photos of more than 8 bits.


@functools.cache
def _readable_formats() -> list[str]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, PIXEL_LIMIT)
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def decoding() -> Iterator[None]:
    """Enter this before starting threads that decode: warning filters belong to the whole process."""
    _readable_formats()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL|pillow_heif")
        yield


@contextmanager
def open_photo(file: BinaryIO, path: Path) -> Iterator[Image.Image]:
    """Read the header, refuse a photo over the limit, and turn any failure to decode into UnreadableError."""
    try:
        with Image.open(file, formats=_readable_formats()) as image:
            if image.width * image.height > PIXEL_LIMIT:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        limit = f"{PIXEL_LIMIT // 10**6} megapixels"
        raise InputError(f"{path} is over the limit of {limit}. Shrink it, or move it away.") from None
    except UnidentifiedImageError:
        raise UnreadableError("not a photo that Myna can read") from None
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnreadableError("truncated or damaged") from error


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def decode(data: bytes, path: Path, preprocessing: Preprocessing) -> np.ndarray:
    """The upright centre of a photo, as size × size × 3 bytes of sRGB."""
    size = preprocessing.size
    with open_photo(io.BytesIO(data), path) as image:
        # A JPEG can be decoded at down to an eighth of its size. The margin keeps the last resize sharp.
        image.draft(None, (round(1.5 * size / preprocessing.crop),) * 2)
        with _one_huge_photo_at_a_time if image.width * image.height > _HUGE else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            flat = _flatten(image, preprocessing.deep_range)
            side = min(flat.size) * preprocessing.crop
            left, top = (flat.width - side) / 2, (flat.height - side) / 2
            box = (left, top, left + side, top + side)
            square = flat.resize((size, size), Image.Resampling.BICUBIC, box, reducing_gap=3.0)
        transform = _to_srgb(image.info.get("icc_profile"), square.mode)
        return np.asarray(transform.apply(square) if transform else square.convert("RGB"))


def _flatten(image: Image.Image, deep_range: tuple[float, float] | None) -> Image.Image:
    """Eight bits a channel, with no palette and with white behind what is transparent."""
    if is_deep(image):
        black, white = deep_range or (0, 1 if image.mode == "F" else 65535)
        values = np.nan_to_num(np.asarray(image, np.float32), nan=black).clip(black, white)
        return Image.fromarray(((values - black) * (255 / (white - black))).round().astype(np.uint8))
    if image.has_transparency_data:
        layer, page = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


@functools.lru_cache(maxsize=32)
def _to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    if not profile or mode == "L":
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):  # Viewers, too, ignore a broken profile.
        return None
