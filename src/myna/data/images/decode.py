"""Decoding a photo as a viewer shows it. Training and prediction both come through here."""

import functools
import io
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from myna.data.annotations.shapes import Size
from myna.errors import InputError

IntensityRange = tuple[float, float] | None  # Black and white in photos of more than 8 bits.

PIXEL_LIMIT = 250_000_000  # Above a phone's 200 megapixels.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF", "PPM")
_HUGE = 40_000_000
_huge_photo = threading.RLock()
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableError(Exception):
    """A file that is not a whole photo. The message is the reason, and holds no path."""


@functools.cache
def _readable_formats() -> list[str]:
    import pi_heif

    pi_heif.register_heif_opener()
    Image.init()
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, PIXEL_LIMIT)
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def open_photo(file: BinaryIO, name: str) -> Iterator[Image.Image]:
    """Read the header, refuse a photo over the limit, and turn any failure to decode into UnreadableError."""
    try:
        with Image.open(file, formats=_readable_formats()) as image:
            if image.width * image.height > PIXEL_LIMIT:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):  # Warnings may be set to raise.
        limit = f"{PIXEL_LIMIT // 10**6} megapixels"
        raise InputError(f"{name} is over the limit of {limit}. Shrink it, or move it away.") from None
    except UnidentifiedImageError:
        raise UnreadableError("not a photo that Myna can read") from None
    except (MemoryError, UnreadableError):
        raise
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnreadableError("truncated or damaged") from error


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied, from the header alone."""
    if image.format == "TIFF":  # Pillow turns these itself.
        return 1
    # A PNG's own method would decode the pixels, to look behind them.
    value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return int(value) if value in _TURNS else 1


def turn(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def upright_size(image: Image.Image) -> Size:
    return turned_size(image.size, orientation(image))


def one_at_a_time_if_huge(size: Size) -> AbstractContextManager[object]:
    """Keeps memory from growing with the number of threads."""
    return _huge_photo if size[0] * size[1] > _HUGE else nullcontext()


def decode(image: Image.Image, size: Size, intensity_range: IntensityRange, crop: float | None) -> np.ndarray:
    way = orientation(image)
    # A JPEG can be decoded at down to an eighth of its size. The margin keeps the last resize sharp.
    width, height = (round(1.5 * side / (crop or 1)) for side in turned_size(size, way))
    image.draft(None, (width, height))
    with one_at_a_time_if_huge(image.size):
        flat = turn(_flatten(image, intensity_range), way)
        box = None
        if crop:
            side = min(flat.size) * crop
            left, top = (flat.width - side) / 2, (flat.height - side) / 2
            box = (left, top, left + side, top + side)
        small = flat.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)
    transform = _to_srgb(image.info.get("icc_profile"), small.mode)
    return np.asarray(transform.apply(small) if transform else small.convert("RGB"))


def _flatten(image: Image.Image, intensity_range: IntensityRange) -> Image.Image:
    """Eight bits a channel, with no palette and with white behind what is transparent."""
    if is_deep(image):
        black, white = intensity_range or (0, 1 if image.mode == "F" else 65535)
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
