"""Finding the user's files among what operating systems and tools leave beside them."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from myna.errors import InputError

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif"}
    | {".avif", ".ppm", ".pgm"}
)
OUTPUT_LIST = ".myna-predictions"  # Marks a folder of predictions, and lists them.
CHECKPOINT = "checkpoint.safetensors"  # Marks an unfinished run.
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?!000$)0+")  # 1,000 may be a thousand.


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def clean_name(name: str) -> str:
    """One spelling for a name: macOS stores accents apart from their letters, and pasted text has no-break spaces."""
    return unicodedata.normalize("NFC", name.replace("\xa0", " ").strip())


def class_name(cell: str) -> str:
    """3 and 3.0 are one class: pandas writes the second where a column has missing values."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell


def short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's path from the deepest folder that holds them all."""
    parts = {path: Path(os.path.normpath(path.absolute())).parts for path in paths}
    levels = zip(*(steps[:-1] for steps in parts.values()), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return {path: "/".join(steps[shared:]) for path, steps in parts.items()}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, by their numbers."""
    return {number: line.strip() for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}


def _is_mynas(folder: Path) -> bool:
    is_run = (folder / "model.json").exists() and (folder / "model.safetensors").exists()
    return is_run or any((folder / name).exists() for name in (OUTPUT_LIST, CHECKPOINT))


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file under a folder in name order, without clutter and Myna's folders. Follows links, but not loops."""
    real = folder.resolve()
    if real in _above:
        return
    with os.scandir(folder) as scan:
        entries = sorted((entry.name, entry.is_dir()) for entry in scan if not is_clutter(entry.name))
    for name, is_folder in entries:
        path = folder / name
        if not is_folder:
            yield path
        elif not _is_mynas(path):
            yield from walk(path, _above | {real})
