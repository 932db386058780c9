"""Telling what a Python caller passed: a table, or photos as paths, images, arrays or bytes."""

import io
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from myna.data.columns import objects
from myna.data.dataset import Dataset, all_training
from myna.data.files import is_photo, walk
from myna.data.images.photo import Photo, Photos
from myna.errors import InputError

_loading = threading.Lock()  # Pillow loads lazily, and two threads may have been given one image.


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def as_table(data: Any) -> Any:
    """The data as `table_of` takes it, or None if it is no table."""
    if isinstance(data, Mapping):
        is_column = [isinstance(v, Iterable) and not isinstance(v, str | bytes) for v in data.values()]
        return data if is_column and all(is_column) else [data]
    if isinstance(data, np.ndarray):
        return data if data.ndim == 2 else None
    if isinstance(data, list):
        return data if data and all(isinstance(row, Mapping) for row in data) else None
    is_frame = hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    return data if is_frame or hasattr(data, "columns") else None


def listed(data: Any) -> Any:
    """A table with its rows at hand, and anything else as a list, even a single photo."""
    if isinstance(data, np.ndarray) and data.ndim == 3:  # Split up, it would pass for several grey photos.
        return [data]
    if is_path(data) or isinstance(data, bytes | bytearray | memoryview | Image.Image | io.IOBase):
        return [data]
    for method in ("collect", "read_all"):  # Polars' lazy frames, and Arrow's readers.
        data = getattr(data, method)() if hasattr(type(data), method) else data
    if hasattr(data, "iloc") and data.ndim == 1 and all(isinstance(name, str) for name in data.index[:1]):
        data = data if is_photo(Path(str(next(iter(data), "")))) else [data.to_dict()]  # One row of a pandas table.
    if as_table(data) is not None:
        return data
    if not isinstance(data, Iterable):
        raise InputError(f"Myna reads paths, photos and tables, and this is of type {type(data).__name__}.")
    if (data := list(data)) and all(isinstance(row, list | tuple) and len(row) == len(data[0]) for row in data):
        return np.array(data, object)
    return data


def photos_of(items: Sequence[Any], with_folders: bool) -> Dataset:
    """Unlabelled photos. A file is called by its path, and a photo in memory by its place in the list."""
    ids: list[str | int] = []
    photos = []
    for place, item in enumerate(items):
        if not is_path(item):
            ids.append(place)
            photos.append(Photo(_checked(item, f"photo {place}"), f"photo {place}"))
            continue
        if not os.path.exists(path := Path(item)):  # noqa: PTH110 - Path's raises on a name that is too long.
            raise InputError(f"{path} does not exist.")
        if not (found := list(filter(is_photo, walk(path))) if with_folders and path.is_dir() else [path]):
            raise InputError(f"{path} holds no photos.")
        ids += map(str, found)
        photos += map(Photo, found)
    return Dataset("the list of photos", "a list", objects(ids), Photos(objects(photos)), all_training(len(ids)))


def _checked(item: object, name: str) -> bytes | Image.Image | np.ndarray:
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if isinstance(item, io.BufferedIOBase):
        return item.read()
    if isinstance(item, np.ndarray) and item.shape[2:] == (1,):
        item = item[..., 0]
    if isinstance(item, Image.Image):
        try:
            with _loading:
                item.load()
        except Exception as error:  # Decoders raise many types on damaged or closed files.
            raise InputError(f"Cannot read {name}: its file is closed, truncated or damaged.") from error
    elif not isinstance(item, np.ndarray):
        raise InputError(f"Cannot read {name}, of type {type(item).__name__}. Pass a path, PIL image, array or bytes.")
    elif item.dtype != np.uint8 or item.ndim < 2 or item.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"Cannot read {name}, of {item.dtype} and shape {item.shape}. Pass H × W × 3 of uint8.")
    if not np.all(item.size):
        raise InputError(f"Cannot read {name}: it has no pixels.")
    return item
