"""YOLO's data.yaml: the class names, and the photos of each split."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from myna.data.dataset import SPLIT_NAMES, Split
from myna.data.files import clean_name, is_photo, read_lines, read_text, walk
from myna.data.formats.pairing import name_in
from myna.errors import InputError
from myna.text import some

YAML_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Config:
    path: Path
    names: dict[int, str]
    splits: dict[Path, Split]
    named_splits: set[Split]
    has_keypoints: bool
    notes: list[str]


def find_config(files: list[Path]) -> Path | None:
    candidates = [path for path in files if path.suffix.lower() in YAML_SUFFIXES and path.is_file()]
    found = [path for path in candidates if re.search(rb"\bnames[\"']?\s*:", path.read_bytes().replace(b"\0", b""))]
    found = [path for path in found if len(path.parts) == min(len(other.parts) for other in found)]
    found = [path for path in found if path.stem.casefold() == "data"] or found
    if len(found) > 1:
        raise InputError(f"Several files describe this data set: {some(map(str, found))}. Pass one of them as DATA.")
    return found[0] if found else None


def read_config(path: Path) -> Config:
    import yaml

    try:
        # This loader builds only text, lists and maps, so `no` and `007` stay names.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(content, dict):
        content = {}
    names = _names(path, content.get("names"))
    top = content["path"] if isinstance(content.get("path"), str) else ""
    splits: dict[Path, Split] = {}
    notes = []
    for key, split in SPLIT_NAMES.items():  # Training first: some files name its photos again as `val`.
        entries = content.get(key, [])
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, str):
                raise InputError(f"{path}: '{key}' must be a path or a list of paths.")
            if entry in ("", "null", "~"):
                continue
            tried = _candidates(path.parent, top, entry)
            if place := next(filter(os.path.exists, tried), None):
                for photo in _photos(place, path.parent, top):
                    splits.setdefault(photo, split)
            elif split == "test":  # Roboflow names one even when it exports none.
                notes.append(f"{path} names the test split {entry}, which is not there.")
            else:
                raise InputError(f"{path}: cannot find '{key}: {entry}'. Tried {', '.join(map(str, tried))}.")
    return Config(path, names, splits, set(splits.values()), "kpt_shape" in content, notes)


def _names(path: Path, names: Any) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(i): name for i, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        re.fullmatch(r"\d{1,9}", key) and isinstance(name, str) and name.strip() for key, name in names.items()
    ):
        raise InputError(f"{path} needs 'names': a list of class names, or a map from numbers to names.")
    return {int(key): clean_name(name) for key, name in names.items()}


def _candidates(home: Path, top: str, entry: str) -> list[Path]:
    """Places inside the file's own folder come first, since ../train may be another data set's."""
    top, entry = top.replace("\\", "/"), entry.replace("\\", "/")
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    places = [home / top / entry, home.joinpath(*parts), home / entry]
    # What is left of a path from another machine. `images` alone could be any split's.
    places += [home.joinpath(*parts[i:]) for i in range(1, len(parts)) if parts[i:] != ["images"]]
    names = dict.fromkeys(name_in(home, place) for place in places)
    return [home / name for name in sorted(names, key=lambda name: name.startswith(".."))]


def _photos(place: Path, home: Path, top: str) -> list[Path]:
    if place.is_dir():
        return list(filter(is_photo, walk(place)))
    photos = []
    for line in read_lines(place).values():
        tried = [*_candidates(place.parent, "", line), *_candidates(home, top, line)]
        photos.append(next(filter(os.path.isfile, tried), tried[0]))
    return photos
