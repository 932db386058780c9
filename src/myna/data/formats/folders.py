"""The reader for class folders: DATA/class/photo, with splits above or below the classes, inside any other folders."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from myna.data.columns import objects
from myna.data.dataset import SPLIT_NAMES, SPLITS, Dataset, Remark, Split
from myna.data.files import clean_name, is_clutter
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import (
    LABEL_WORDS,
    PHOTO_WORDS,
    folders_of,
    name_in,
    split_named,
    split_of,
    splits_among,
    subject_of,
    words,
)
from myna.data.formats.split_lists import UNLISTED, Splits
from myna.data.images.photo import Photo, Photos
from myna.data.targets import Labels
from myna.errors import InputError
from myna.messages import option
from myna.text import some

Steps = tuple[str, ...]
Tree = dict[Steps, Steps]  # Each folder of photos, and the part of its path that has no meaning yet.
Places = dict[Steps, tuple[Split | None, str]]  # The split and the class of each folder that has a class.

_PART = re.compile(r"(part|batch|chunk|shard|fold|images|data|dataset)[-_ ]?\d+", re.IGNORECASE)
_ROLES = {*PHOTO_WORDS, *LABEL_WORDS, *SPLIT_NAMES}
_OCCASION = re.compile(r"(day|week|session|run|site|cam|camera|video|folder)[-_ ]?\d+", re.IGNORECASE)
_THING = re.compile(r"train set|\w+ (image|img)")  # These read as splits, but also name what a photo may show.


def is_store(name: str) -> bool:
    """Whether a folder's name only says where photos are kept, as `images`, `train`, `day1` and `part_2` do."""
    return bool(
        PHOTO_WORDS.intersection(words(name)) or split_of(name) or _PART.fullmatch(name) or _OCCASION.fullmatch(name)
    )


@dataclass(frozen=True)
class ClassFolders:
    listing: Listing
    classes: dict[Path, str]  # Of the photos that have one.
    splits: dict[Path, Split | None]
    problem: str | None  # Why the folders cannot be read as they are.

    @classmethod
    def of(cls, listing: Listing) -> "ClassFolders":
        steps = {photo: folders_of(listing.root, photo) for photo in listing.photos}
        arranger = _Arranger(Counter(steps.values()))
        places = arranger.arrange()
        placed = {photo: places[folder] for photo, folder in steps.items() if folder in places}
        classes = {photo: clean_name(label) for photo, (_, label) in placed.items()}
        return cls(listing, classes, {photo: split for photo, (split, _) in placed.items()}, arranger.problem)

    @property
    def are_plausible(self) -> bool:
        """Whether there are two names that say something else than `images` or `train`."""
        return sum(_ROLES.isdisjoint(words(name)) for name in set(self.classes.values())) > 1

    @property
    def look_like_classes(self) -> bool:
        """Whether the names rival a table. `with_mask` does, and `day1` is a class only for want of better."""
        return sum(not is_store(name) for name in set(self.classes.values())) > 1

    def read(self, splits: Splits, is_asked_for: bool) -> Dataset:
        root, names = self.listing.root, sorted(set(self.classes.values()))
        if self.problem:
            raise InputError(f"{root} {self.problem}")
        if not self.classes:
            raise InputError(
                f"{root} has photos but no labels. Put them in one folder per class, or add a table with the columns "
                "file_name and label. For boxes or masks, export COCO, YOLO, Pascal VOC or mask images."
            )
        if not is_asked_for and {"images", "jpegimages"} & set(map(str.casefold, names)):
            raise InputError(
                f"{root} looks like photos with boxes or masks, but Myna found none that it reads. "
                f"If its folders ({some(names)}) really are classes, pass {option('task', 'classify')}."
            )
        photos, parents = list(self.classes), self._parents()
        dataset = Dataset(
            str(root),
            "class folders",
            objects(name_in(root, photo) for photo in photos),
            Photos(objects(map(Photo, photos))),
            objects(splits.of(photo, self.splits[photo]) for photo in photos),
            Labels(objects(self.classes.values())),
            skipped=tuple(self._skipped(parents)),
            notes=self._empty_folders(parents),
        )
        return dataset.skip(~dataset.splits.astype(bool), UNLISTED)

    def _parents(self) -> set[Steps]:
        """The folders that hold class folders."""
        found = {(folders_of(self.listing.root, photo), label) for photo, label in self.classes.items()}
        return {steps[:i] for steps, label in found for i, name in enumerate(steps) if clean_name(name) == label}

    def _skipped(self, parents: set[Steps]) -> list[Remark]:
        listing = self.listing
        reasons = {photo: "not in a class folder" for photo in listing.photos if photo not in self.classes}
        reasons |= dict.fromkeys(listing.masks, "a mask, not a photo")
        for path in listing.files:
            steps = folders_of(listing.root, path)
            if steps not in parents and any(steps[:i] in parents for i in range(len(steps))):
                reasons[path] = "not a kind of photo that Myna reads"
        return sorted(Remark(name_in(listing.root, path), reason) for path, reason in reasons.items())

    def _empty_folders(self, parents: set[Steps]) -> tuple[str, ...]:
        root = self.listing.root
        inside = (path for steps in parents for path in root.joinpath(*steps).iterdir() if not is_clutter(path.name))
        empty = [path for path in inside if path.is_dir() and all(is_clutter(entry.name) for entry in path.iterdir())]
        return (f"These class folders are empty: {some(sorted(name_in(root, p) for p in empty))}.",) if empty else ()


class _Arranger:
    """Says which level of the folders names the splits, and which the classes."""

    def __init__(self, sizes: Counter[Steps]) -> None:
        self._sizes = sizes
        self.problem: str | None = None

    def arrange(self) -> Places:
        tree = self._look_through({folder: folder for folder in self._sizes}, set())
        names = {rest[0] for rest in tree.values() if rest and not split_of(rest[0])}
        siblings: dict[str, Steps] = {**splits_among(names), **_splits_beside_unmarked(tree, names)}
        tree = {
            f: (*siblings[rest[0]], *rest[1:]) if rest and rest[0] in siblings else rest for f, rest in tree.items()
        }
        # A folder called `train` with photos directly inside may be a class, beside `car` and `bus`.
        if any(len(rest) > 1 and split_of(rest[0]) for rest in tree.values()):
            return self._in_splits(tree)
        return self._in_classes(tree, None)

    def _in_classes(self, tree: Tree, split: Split | None) -> Places:
        places = _classes(tree, split)
        if copy := _nested_copy({folder: tree[folder] for folder in places}):
            self.problem = (
                f"has a folder '{copy}' that holds folders named like the classes beside it, as a copy of the data "
                "would. Move it away, or pass it as DATA."
            )
        return places

    def _look_through(self, tree: Tree, known: set[str]) -> Tree:
        """Drop each level that only wraps the data. What lies beside a wrapper is left without a class."""
        while (names := _wrappers(tree)) and known.isdisjoint(names):
            inner = {folder: rest[1:] if rest and rest[0] in names else () for folder, rest in tree.items()}
            if 2 * sum(self._sizes[folder] for folder, rest in inner.items() if rest) <= sum(
                map(self._sizes.__getitem__, tree)
            ):
                break
            tree = inner
        return tree

    def _in_splits(self, tree: Tree) -> Places:
        parts: dict[str, Tree] = defaultdict(dict)
        for folder, rest in tree.items():
            if rest:
                parts[rest[0]][folder] = rest[1:]
        splits = {name: split for name in parts if (split := split_of(name))}
        places: Places = {}
        for name in sorted(splits, key=lambda name: SPLITS.index(splits[name])):
            known = {label for _, label in places.values()}
            part = self._look_through(parts[name], known)
            if all(len(rest) > 1 and split_of(rest[0]) for rest in part.values()):
                found = self._in_splits(part)  # The training set is divided again.
                places |= {f: (s if splits[name] == "train" else splits[name], k) for f, (s, k) in found.items()}
                continue
            # A lone folder that is no class, such as test/unknown or train/images, holds photos without labels.
            labels = {rest[0] for rest in part.values() if rest}
            if len(labels) > 1 or labels <= known or not (known or _ROLES & labels):
                places |= self._in_classes(part, splits[name])
        known, others = {label for _, label in places.values()}, sorted(parts.keys() - splits.keys())
        # Beside several splits, a folder without their classes only holds photos to try a model on.
        has_classes = any(known.intersection((name, *rest)) for name in others for rest in parts[name].values())
        if others and (len(splits) < 2 or has_classes):
            self.problem = (
                f"has split folders ({some(sorted(splits))}) beside other folders of photos ({some(others)}). "
                "Move those away, or pass the folder that holds only the classes."
            )
        return places


def _wrappers(tree: Tree) -> set[str]:
    """The first level's lone folder, its numbered parts, or the one that holds the data beside a folder of figures."""
    names = {rest[0] for rest in tree.values() if rest}
    if len(names) == 1 or all(map(_PART.fullmatch, names)):
        return names
    if any(map(split_of, names)):
        return set()
    splits = Counter(name for name, split in {(r[0], split_of(r[1])) for r in tree.values() if len(r) > 2} if split)
    holders = {name for name in names if splits[name] > 1 or name.casefold() in ("data", "dataset")}
    return holders if len(holders) == 1 else set()


def _contents(tree: Tree) -> dict[str, set[str]]:
    """The names of the folders at any depth inside each one of the first level, but for its own."""
    inside: dict[str, set[str]] = defaultdict(set)
    for name, *deeper in filter(None, tree.values()):
        inside[name] |= set(deeper) - {name}
    return inside


def _splits_beside_unmarked(tree: Tree, names: set[str]) -> dict[str, Steps]:
    """`rps` is the training set beside `rps-test-set`, if those alone hold the same classes."""
    inside = _contents(tree)
    marked = {name: split for name in names if len(inside[name]) > 1 and (split := split_named([name]))}
    for plain in sorted(names - marked.keys()) if marked else ():
        if split_named([plain]) or len(inside[plain]) < 2:
            continue
        family = {name for name in names if subject_of(name) == subject_of(plain)}
        sharing = {name for name in names if len(inside[name] & inside[plain]) > 1}
        if sharing <= family and sharing & marked.keys():
            splits: dict[str, Steps] = {name: (split,) for name in family if (split := split_named([name]))}
            # Beside a training set, nothing says what the unmarked folder is for.
            return splits if ("train",) in splits.values() else {**splits, plain: ("train",)}
    return {}


def _nested_copy(tree: Tree) -> str | None:
    """The supposed class whose subfolders are the other classes."""
    inside = _contents(tree)
    held = {name: {other for other in own if other in inside and not split_of(other)} for name, own in inside.items()}
    # Where those classes hold such folders too, as numbered ones may, it is only how each class is divided.
    copies = (name for name, others in held.items() if len(others) > 1 and not any(map(held.__getitem__, others)))
    return min(copies, default=None)


def _classes(tree: Tree, split: Split | None) -> Places:
    """The first folder is the class. Without a `split` above it, the second may name one."""
    tree = {folder: rest for folder, rest in tree.items() if rest}
    names = {rest[0] for rest in tree.values()}
    if all(map(split_of, names)):
        return {}
    # Inside a split any name is a class. Outside, `test`, `valid` and a lone `train_set` can be, but not `test_images`.
    unlabelled = set() if split else {name for name in names if split_of(name) and len(words(name)) > 1}
    if len(unlabelled) > 1 or not any(_THING.fullmatch(" ".join(words(name))) for name in unlabelled):
        tree = {folder: rest for folder, rest in tree.items() if rest[0] not in unlabelled}
    below = {folder: split_of(rest[1]) for folder, rest in tree.items() if len(rest) > 1 and not split}
    if len(set(below.values()) - {None}) < 2:
        below = {}
    return {folder: (split or below.get(folder), rest[0]) for folder, rest in tree.items()}
