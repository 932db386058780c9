"""Finding the user's files among what operating systems and tools leave beside them."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif"}
    | {".avif", ".ppm", ".pgm"}
)
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def clean_name(name: str) -> str:
    """One spelling for a name: macOS stores accents apart from their letters, and pasted text has no-break spaces."""
    return unicodedata.normalize("NFC", name.replace("\xa0", " ").strip())


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file under a folder in name order, without clutter and run folders. Links are followed, but not loops."""
    real = folder.resolve()
    if real in _above:
        return
    with os.scandir(folder) as scan:
        entries = sorted((entry.name, entry.is_dir()) for entry in scan if not is_clutter(entry.name))
    for name, is_folder in entries:
        path = folder / name
        if not is_folder:
            yield path
        elif not ((path / "model.json").exists() and (path / "model.safetensors").exists()):
            yield from walk(path, _above | {real})
