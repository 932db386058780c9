"""Which label file goes with which photo, and which split a path names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from myna.data.dataset import SPLIT_NAMES, Split
from myna.data.files import clean_name
from myna.errors import InputError
from myna.text import some

PHOTO_WORDS = frozenset({"images", "image", "imgs", "img", "photos", "jpegimages", "pngimages"})
LABEL_WORDS = frozenset(
    {"labels", "label", "annotations", "annotation", "annot", "ann", "masks", "mask", "gt", "groundtruth", "truth"}
    | {"seg", "segmentation", "segmentations", "segmentationclass", "segmentationclasspng", "trimaps", "xml", "xmls"}
)
_FILLER = "|".join([*sorted(PHOTO_WORDS), "set|data|split|list|files|pics|samples|instances|annotations|labels"])
_SPLIT_NAME = re.compile(f"(?:{_FILLER})*({'|'.join(filter(str.isalpha, SPLIT_NAMES))})(?:{_FILLER})*")
_EVERYDAY_WORDS = {"dev", "eval", "evaluation", "holdout"}  # No split where they are a part of a name: dev_boards.


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())


def name_in(root: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # On another of Windows' drives.
        return path.as_posix()


def folders_of(root: Path, path: Path) -> tuple[str, ...]:
    return _steps(root, path.parent)


@lru_cache(maxsize=1024)
def _steps(root: Path, folder: Path) -> tuple[str, ...]:
    return Path(name_in(root, folder)).parts


def split_of(name: str) -> Split | None:
    """The split of a name that says nothing else: `val`, `val2017`, `TrainingSet`, `test_images`."""
    match = _SPLIT_NAME.fullmatch("".join(words(name)))
    return SPLIT_NAMES[match[1]] if match else None


def split_named(names: Iterable[str]) -> Split | None:
    """From `val`, or failing that from `val2017` or `obj_val_data`."""
    names = list(names)
    for name in names:
        if name.casefold() in SPLIT_NAMES:
            return SPLIT_NAMES[name.casefold()]
    for name in reversed(names):
        found = {SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES and word not in _EVERYDAY_WORDS}
        if split := found.pop() if len(found) == 1 else split_of(name):
            return split
    return None


def splits_among(names: Iterable[str]) -> dict[str, tuple[Split, str]]:
    """The split and the rest of each name that has a sibling in another split: `cars_train` beside `cars_test`."""
    siblings: dict[str, dict[str, Split]] = defaultdict(dict)
    for name in names:
        if split := split_named([name]):
            parts = re.split(r"[-_. ]+", name)
            siblings["_".join(part for part in parts if not split_of(part))][name] = split
    return {
        name: (split, rest)
        for rest, splits in siblings.items()
        if len(set(splits.values())) > 1
        for name, split in splits.items()
    }


def subject_of(name: str) -> tuple[str, ...]:
    """What a name says besides its split: `rps` for `rps-test-set`."""
    return tuple(word for word in words(name) if not split_of(word) and not re.fullmatch(_FILLER, word))


def pair(
    root: Path, photos: Iterable[Path], labels: Iterable[Path], stems: Callable[[Path], list[str]] = lambda p: [p.stem]
) -> dict[Path, Path]:
    """Each photo's label file: the one of its name in the best matching folder, or else the only one there is."""

    def places(path: Path) -> list[object]:
        folders = folders_of(root, path)
        plain = [name for name in folders if (PHOTO_WORDS | LABEL_WORDS).isdisjoint(words(name))]
        split = split_named(folders)
        return [(split, *plain), (split, *plain[-1:]), split, None]  # From the closest match to none.

    waiting = {path: places(path) for path in labels}
    free = {path: places(path) for path in photos}
    pairs: dict[Path, Path] = {}
    for level in range(4):
        if not waiting:
            break
        index = defaultdict(list)
        for photo, where in free.items():
            for stem in (photo.stem, photo.name):
                index[where[level], clean_name(stem).casefold()].append(photo)
        for label, where in list(waiting.items()):
            keys = [(where[level], clean_name(stem).casefold()) for stem in stems(label)]
            found = next((index[key] for key in keys if key in index), [])
            if len(found) > 1:
                found = [photo for photo in found if photo.stem in stems(label)] or found
            if len(found) > 1 and level == 0:
                raise InputError(f"{label} fits more than one photo: {some(map(str, found))}. Rename or move one.")
            if len(found) != 1 or (level == 3 and where[2] and free.get(found[0], where)[2]):
                continue
            if found[0] in pairs:
                raise InputError(f"{found[0]} has two label files: {pairs[found[0]]} and {label}. Move one away.")
            pairs[found[0]] = label
            del waiting[label], free[found[0]]
    return pairs
