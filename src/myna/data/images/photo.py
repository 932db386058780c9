"""A photo in a file or in memory. Everything else reads photos through this."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from myna.data.annotations.shapes import Size
from myna.data.columns import Columns
from myna.data.images.decode import (
    IntensityRange,
    UnreadableError,
    decode,
    is_deep,
    open_photo,
    orientation,
    upright_size,
)
from myna.errors import InputError

Result = TypeVar("Result")

_COLOUR_INFO = ("icc_profile", "transparency")


class Header(NamedTuple):
    digest: bytes  # Of the content.
    size: Size  # Upright.
    orientation: int
    extremes: tuple[float, ...]  # The darkest and brightest value, if it has more than 8 bits.


class Photo:
    """Nothing is read until it is asked for. A photo that cannot be read raises what `attempt` catches."""

    __slots__ = ("_header", "name", "source")

    def __init__(self, source: Path | bytes | Image.Image | np.ndarray, name: str | None = None) -> None:
        self.source, self.name = source, name or str(source)
        self._header: Header | None = None

    @property
    def header(self) -> Header:
        self._header = self._header or self._read_header()
        return self._header

    @property
    def size(self) -> Size:
        return self.header.size

    @property
    def digest(self) -> bytes:
        return self.header.digest

    def pixels(self, size: Size, intensity_range: IntensityRange, crop: float | None = None) -> np.ndarray:
        """Upright and resized, as height × width × 3 bytes of sRGB. `crop` keeps that share of the central square."""
        with self._open() as (image, file):
            pixels = decode(image, size, intensity_range, crop)
            if isinstance(self.source, Path) and _digest(image, file) != self.digest:
                raise UnreadableError("changed while Myna was reading it")  # It would be cached as the old content.
        return pixels

    @contextmanager
    def _open(self) -> Iterator[tuple[Image.Image, Any]]:
        """The image, and the file that it is in, if any."""
        source = self.source
        if isinstance(source, Image.Image | np.ndarray):
            yield source if isinstance(source, Image.Image) else Image.fromarray(source), None
            return
        if isinstance(source, Path) and not source.is_file():
            raise UnreadableError("no such file")
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            if not file.read(1):
                raise UnreadableError("empty file")
            with open_photo(file, self.name) as image:
                yield image, file

    def _read_header(self) -> Header:
        with self._open() as (image, file):
            size, way = upright_size(image), orientation(image)
            extremes: tuple[float, ...] = ()
            if is_deep(image) and (finite := np.ma.masked_invalid(np.asarray(image)).compressed()).size:
                extremes = (float(finite.min()), float(finite.max()))
            return Header(_digest(image, file), size, way, extremes)


def _digest(image: Image.Image, file: Any) -> bytes:
    if file:
        file.seek(0)
        return hashlib.file_digest(file, "sha256").digest()
    header = image.mode, image.size, orientation(image), image.getpalette(), *map(image.info.get, _COLOUR_INFO)
    return hashlib.sha256(ascii(header).encode() + image.tobytes()).digest()


@dataclass(frozen=True, eq=False)
class Photos(Columns):
    unit: ClassVar[str] = "photo"
    item: ClassVar[str] = "file"  # What a skipped input is called.
    items: np.ndarray

    def __iter__(self) -> Iterator[Photo]:
        return iter(self.items)

    def hashes(self) -> np.ndarray:
        return np.frombuffer(b"".join([photo.digest[:8] for photo in self]), "<u8")

    def intensity_range(self) -> IntensityRange:
        extremes = {value for photo in self for value in photo.header.extremes}
        return (min(extremes), max(extremes)) if len(extremes) > 1 else None


def read_again(photo: Photo, size: Size, intensity_range: IntensityRange, crop: float | None = None) -> np.ndarray:
    """The pixels of a photo that has been decoded before, so that it is too late to skip it."""
    if isinstance(pixels := attempt(lambda: photo.pixels(size, intensity_range, crop)), UnreadableError):
        raise InputError(f"Cannot read {photo.name} any more: {pixels}.")
    return pixels


def attempt(read: Callable[[], Result]) -> Result | UnreadableError:
    """The result, or the error: one bad file must not stop the others."""
    try:
        return read()
    except UnreadableError as error:
        return UnreadableError(*error.args)  # Without the traceback, which holds the pixels.
    except OSError as error:
        return UnreadableError((error.strerror or "cannot be read").lower())
