"""Arrays kept on disk for the length of a run, and read back a window at a time.

The cache will not do for this: another run may evict an entry. Nor will a memory map, whose pages count as the
process's own. The file has no name, so it goes with the last array in it, or with the process.
"""

import io
import os
import secrets
import shutil
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from myna.errors import InputError
from myna.features import cache
from myna.messages import option


@dataclass(frozen=True, eq=False)
class Stored:
    store: "DiskStore"
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        self.store.read_into(array, self.offset)
        return array

    def read(self, top: int, left: int, window: np.ndarray) -> None:
        """Fill as much of `window` as the array has, from that row and column on."""
        rows, columns = self.shape[:2]
        for row in range(min(len(window), rows - top)):
            offset = self.offset + ((top + row) * columns + left) * window.strides[1]
            self.store.read_into(window[row, : columns - left], offset)


def unnamed_file(folder: Path) -> io.BufferedRandom:
    """A file that goes when it is closed. On Windows, `tempfile` would retry an unwritable folder without end."""
    path, delete_on_close = folder / f".myna-partial-{secrets.token_hex(8)}", getattr(os, "O_TEMPORARY", 0)
    file = open(path, "xb+", opener=lambda name, flags: os.open(name, flags | delete_on_close, 0o600))  # noqa: SIM115
    if not delete_on_close:
        path.unlink()
    return file


def _close(file: Any) -> None:
    with suppress(OSError):
        file.close()


class DiskStore:
    def __init__(self) -> None:
        try:  # Better beside the cache: the temporary folder may be in memory.
            self._folder = cache.folder()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = unnamed_file(self._folder)
        except OSError:
            self._folder = Path(tempfile.gettempdir())
            self._file = unnamed_file(self._folder)
        weakref.finalize(self, _close, self._file)
        self.size = 0

    def check_room(self, needed: float) -> None:
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise InputError(
                f"Training needs {needed / 1e9:.1f} GB more in {self._folder}, which has {free / 1e9:.1f} GB free. "
                f"Move it with MYNA_CACHE, or pass a smaller {option('size')}."
            )

    def add(self, array: np.ndarray) -> Stored:
        stored = Stored(self, self.size, array.shape, array.dtype)
        try:
            self._file.seek(self.size)
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        except OSError as error:
            raise InputError(f"Cannot write in {self._folder}: {error.strerror}. MYNA_CACHE moves it.") from error
        self.size += array.nbytes
        return stored

    def read_into(self, array: np.ndarray, offset: int) -> None:
        self._file.seek(offset)
        self._file.readinto(array.data)
