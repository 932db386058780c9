"""Arrays kept on disk for the length of a run, and read back a window at a time.

The cache will not do for this: another run may evict an entry. Nor will a memory map, whose pages count as the
process's own. The file has no name, so it goes when the process does.
"""

import shutil
import tempfile
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from myna.errors import InputError
from myna.features import cache


class Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class DiskStore:
    def __init__(self) -> None:
        self._folder = tempfile.gettempdir()
        with suppress(OSError):  # Better beside the cache: the temporary folder may be in memory.
            cache.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=cache.folder()).close()
            self._folder = str(cache.folder())
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._file.close()

    def check_room(self, needed: float) -> None:
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise InputError(
                f"Training needs {needed / 1e9:.1f} GB more in {self._folder}, which has {free / 1e9:.1f} GB free. "
                "Move it with MYNA_CACHE, or pass a smaller --size."
            )

    def add(self, array: np.ndarray) -> Stored:
        stored = Stored(self.size, array.shape, array.dtype)
        try:
            self._file.seek(self.size)
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        except OSError as error:
            raise InputError(f"Cannot write in {self._folder}: {error.strerror}. MYNA_CACHE moves it.") from error
        self.size += array.nbytes
        return stored

    def whole(self, stored: Stored) -> np.ndarray:
        array = np.empty(stored.shape, stored.dtype)
        self._file.seek(stored.offset)
        self._file.readinto(array.data)
        return array

    def read(self, stored: Stored, top: int, left: int, window: np.ndarray) -> None:
        """Fill as much of `window` as the array has, from that row and column on."""
        rows, columns = stored.shape[:2]
        cell = window.strides[1]
        for row in range(min(len(window), rows - top)):
            self._file.seek(stored.offset + ((top + row) * columns + left) * cell)
            self._file.readinto(window[row, : columns - left].data)
