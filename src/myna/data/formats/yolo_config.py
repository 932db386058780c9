"""YOLO's data.yaml: the class names, and the photos of each split."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from myna.data.dataset import SPLIT_NAMES, Split
from myna.data.files import clean_name, is_photo, read_lines, read_text, walk
from myna.data.formats.pairing import name_in
from myna.data.formats.parsing import raw_text
from myna.errors import InputError
from myna.text import some

YAML_SUFFIXES = (".yaml", ".yml")
_SPLIT_KEYS = ("train", "training", "val", "valid", "validation", "test", "testing")


@dataclass(frozen=True)
class Config:
    path: Path
    base: Path  # The folder that its paths start from.
    names: dict[int, str]
    splits: dict[Path, Split]
    named_splits: set[Split]
    has_keypoints: bool
    notes: list[str]


def find_config(files: list[Path]) -> Path | None:
    candidates = [path for path in files if path.suffix.lower() in YAML_SUFFIXES and path.is_file()]
    found = [path for path in candidates if re.search(rb"\b(names|nc)[\"']?\s*:", raw_text(path))]
    # A model's own .yaml has `nc` too, but no `train`.
    found = [path for path in found if re.search(rb"\b(names|train)[\"']?\s*:", raw_text(path))]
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
    names = _names(path, content.get("names"), content.get("nc"))
    home = path.parent
    base = _base(home, content["path"].replace("\\", "/")) if isinstance(content.get("path"), str) else home
    splits: dict[Path, Split] = {}
    notes = []
    for key in _SPLIT_KEYS:  # Training first: some files name its photos again as `val`.
        split = SPLIT_NAMES[key]
        entries = content.get(key, [])
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, str):
                raise InputError(f"{path}: '{key}' must be a path or a list of paths.")
            if entry in ("", "null", "~"):
                continue
            tried = _candidates([base, home], entry)
            if place := next(filter(os.path.exists, tried), None):
                for photo in _photos(place, [base, home]):
                    splits.setdefault(photo, split)
            elif split == "test":  # Roboflow names one even when it exports none.
                notes.append(f"{path} names the test split {entry}, which is not there.")
            else:
                raise InputError(f"{path}: cannot find '{key}: {entry}'. Tried {', '.join(map(str, tried))}.")
    return Config(path, base, names, splits, set(splits.values()), "kpt_shape" in content, notes)


def _names(path: Path, names: Any, number: Any) -> dict[int, str]:
    if not names and isinstance(number, str) and re.fullmatch(r"[0-9]{1,5}", number):
        names = [f"class_{i}" for i in range(int(number))]  # As Ultralytics calls them.
    if isinstance(names, list):
        names = {str(i): name for i, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        re.fullmatch(r"\d{1,9}", key) and isinstance(name, str) and name.strip() for key, name in names.items()
    ):
        raise InputError(f"{path} needs 'names': a list of class names, or a map from numbers to names.")
    return {int(key): clean_name(name) for key, name in names.items()}


def _base(home: Path, top: str) -> Path:
    """What `path` names. Ultralytics looks from the working folder and in its datasets/, which lie near the file."""
    nearby = [home, home / "..", home / "../..", Path()]
    places = [home / top, *(folder / "datasets" / top for folder in nearby), *(folder / top for folder in nearby)]
    return next(filter(os.path.isdir, places), home)


def _candidates(folders: list[Path], entry: str) -> list[Path]:
    """Places inside a folder come first, since ../train may be another data set's."""
    entry = entry.replace("\\", "/")
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    tried = [Path(entry)] if Path(entry).is_absolute() else []
    for folder in folders:
        places = [folder.joinpath(*parts), folder / entry]
        # What is left of a path from another machine. `images` alone could be any split's.
        places += [folder.joinpath(*parts[i:]) for i in range(1, len(parts)) if parts[i:] != ["images"]]
        names = (name_in(folder, place) for place in places)
        tried += [folder / name for name in sorted(names, key=lambda name: name.startswith(".."))]
    return list(dict.fromkeys(tried))


def _photos(place: Path, folders: list[Path]) -> list[Path]:
    if place.is_dir():
        return list(filter(is_photo, walk(place)))
    photos = []
    for line in read_lines(place).values():
        tried = _candidates(list(dict.fromkeys([place.parent, *folders])), line)
        photos.append(next(filter(os.path.isfile, tried), tried[0]))
    return photos
