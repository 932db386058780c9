"""Finding the photo that a label file names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from myna.data.dataset import Split
from myna.data.files import clean_name
from myna.data.formats.pairing import folders_of, split_named, split_of
from myna.errors import InputError
from myna.text import some

_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio puts it before an uploaded file's name.


def spellings(name: str) -> list[str]:
    """A name as it is written, and as it was before it became a URL or was uploaded."""
    name = name.replace("\\", "/")
    plain = unquote(name.rpartition("?d=")[2].partition("?")[0]).replace("\\", "/")
    return list(dict.fromkeys([name, plain, _UPLOAD_PREFIX.sub("", plain)]))


def _key(path: Path | str) -> str:
    return clean_name(os.path.normpath(path))


def _parts(name: str) -> tuple[str, ...]:
    return tuple(clean_name(name).casefold().split("/"))


class PhotoIndex:
    """A name may start from any folder, even one on another machine, and may lack its ending."""

    def __init__(self, photos: list[Path], masks: list[Path]) -> None:
        self._by_path = {_key(path).rpartition(".")[0]: path for path in photos}
        self._by_path |= {_key(path): path for path in (*photos, *masks)}  # A full path may name any image.
        self._folders = {folder for parent in {path.parent for path in photos} for folder in (parent, *parent.parents)}
        self._has_training_folder = any(split_of(folder.name) == "train" for folder in self._folders)
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in photos:
            *folders, name = _parts(path.as_posix())
            for last in (name, name.rpartition(".")[0]):
                for start in range(len(folders) + 1):
                    self._by_ending[*folders[start:], last].append(path)

    def locate(self, source: Path, split: Split | None, names: Iterable[str]) -> dict[str, Path | None]:
        """The photo of each name in the file `source`, or None."""
        home = next((folder for folder in source.parents if folder in self._folders), source.parent)
        starts = list(map(str, dict.fromkeys((source.parent, home, home / "images", home / "data"))))
        located = {}
        for name in names:
            keys = (_key(f"{start}/{name}".replace("\\", "/")) for start in starts)
            located[name] = next((self._by_path[key] for key in keys if key in self._by_path), None)
        claimed = set(located.values())
        for name in [name for name, photo in located.items() if photo is None]:
            folder, _, file = name.replace("\\", "/").rpartition("/")
            if folder not in ("", ".") and source.parent / folder in self._folders and spellings(file) == [file]:
                continue  # Its folder is here, so the photo is missing, and one of its name elsewhere is another.
            paths = self._by_longest_ending(spellings(name), home, claimed)
            if len(paths) > 1:
                paths = [path for path in paths if split_named(folders_of(home, path)) == (split or "train")] or paths
            if len(paths) > 1:
                raise InputError(f"{source} names {name}, which fits several photos: {some(map(str, paths))}.")
            if paths and not self._is_a_test_namesake(folders_of(home, paths[0]), split):
                located[name] = paths[0]
                claimed.add(paths[0])
        return located

    def _by_longest_ending(self, names: Sequence[str], home: Path, claimed: set[Path | None]) -> list[Path]:
        for parts in map(_parts, names):
            for start in range(len(parts)):
                fitting = self._by_ending.get(parts[start:], ())
                if paths := [p for p in fitting if p not in claimed and folders_of(home, p)[:1] != ("..",)]:
                    return paths
        return []

    def _is_a_test_namesake(self, folders: Sequence[str], split: Split | None) -> bool:
        """A contest numbers its test photos from 1 again, so a missing training photo has a namesake among them."""
        return split == "train" and self._has_training_folder and split_named(folders) == "test"
