"""Which label file goes with which photo, and which split a path names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from myna.data.dataset import SPLIT_NAMES, Split
from myna.data.files import clean_name, read_lines
from myna.errors import InputError
from myna.text import some

PHOTO_WORDS = frozenset({"images", "image", "imgs", "img", "photos", "jpegimages", "pngimages"})
LABEL_WORDS = frozenset(
    {"labels", "label", "annotations", "annotation", "annot", "ann", "masks", "mask", "gt", "groundtruth", "truth"}
    | {"seg", "segmentation", "segmentations", "segmentationclass", "trimaps", "xml", "xmls"}
)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())


def name_in(root: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # On another of Windows' drives.
        return path.as_posix()


def folders_of(root: Path, path: Path) -> list[str]:
    return name_in(root, path).split("/")[:-1]


def split_named(names: Iterable[str]) -> Split | None:
    """From `val`, or failing that from `val2017` or `obj_val_data`."""
    names = list(names)
    for name in names:
        if name.casefold() in SPLIT_NAMES:
            return SPLIT_NAMES[name.casefold()]
    for name in reversed(names):
        if len(found := {SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES}) == 1:
            return found.pop()
    return None


def pair(
    root: Path, photos: Iterable[Path], labels: Iterable[Path], stems: Callable[[Path], list[str]] = lambda p: [p.stem]
) -> dict[Path, Path]:
    """Each photo's label file: the one of its name in the matching folder, or else the only one in its split."""

    def places(path: Path) -> list[object]:
        folders = folders_of(root, path)
        plain = [name for name in folders if (PHOTO_WORDS | LABEL_WORDS).isdisjoint(words(name))]
        return [(split_named(folders), *plain), split_named(folders)]

    waiting = {path: places(path) for path in labels}
    free = {path: places(path) for path in photos}
    pairs: dict[Path, Path] = {}
    for level in range(3):
        index = defaultdict(list)
        for photo, where in free.items():
            for stem in (photo.stem, photo.name):
                index[where[level] if level < 2 else None, clean_name(stem).casefold()].append(photo)
        for label, where in list(waiting.items()):
            keys = [(where[level] if level < 2 else None, clean_name(stem).casefold()) for stem in stems(label)]
            found = next((index[key] for key in keys if key in index), [])
            if len(found) > 1:
                found = [photo for photo in found if photo.stem in stems(label)] or found
            if len(found) > 1 and level == 0:
                raise InputError(f"{label} fits more than one photo: {some(map(str, found))}. Rename or move one.")
            if len(found) != 1 or (level == 2 and where[1] and free.get(found[0], where)[1]):
                continue
            if found[0] in pairs:
                raise InputError(f"{found[0]} has two label files: {pairs[found[0]]} and {label}. Move one away.")
            pairs[found[0]] = label
            del waiting[label], free[found[0]]
    return pairs


def image_sets(files: list[Path], photos: Iterable[Path], kind: str) -> dict[Path, Split] | None:
    """The splits that Pascal VOC's ImageSets/`kind` lists give, if there are any."""
    lists: dict[Path, dict[str, Split]] = defaultdict(dict)
    order = {"trainval": 0, "train": 1, "validation": 2, "test": 3}  # A later list wins.
    found = [
        (SPLIT_NAMES.get(path.stem.casefold(), path.stem.casefold()), path)
        for path in files
        if [part.casefold() for part in path.parts[-3:-1]] == ["imagesets", kind] and path.suffix == ".txt"
    ]
    for _, path in sorted((order[name], path) for name, path in found if name in order):
        for line in read_lines(path).values():
            lists[path.parents[2]][clean_name(line.replace("\\", "/"))] = SPLIT_NAMES.get(path.stem.casefold(), "train")
    if not lists:
        return None
    splits = {}
    for photo in photos:
        if top := next((folder for folder in photo.parents if folder in lists), None):
            inner = "/".join(photo.relative_to(top).with_suffix("").parts[1:])
            keys = map(clean_name, (inner, photo.stem, photo.name))
            if split := next((lists[top][key] for key in keys if key in lists[top]), None):
                splits[photo] = split
    return splits
