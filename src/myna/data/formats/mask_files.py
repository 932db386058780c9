"""Telling the images that are photos from those that are masks, or pictures with labels drawn on them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from myna.data.annotations.masks import mask_size
from myna.data.formats.mask_values import mask_values
from myna.data.formats.pairing import LABEL_WORDS, PHOTO_WORDS, folders_of, split_of, words
from myna.data.images.photo import attempt
from myna.data.targets import Labels, Masks, Targets

_MARK = re.compile(
    r"[-_. ](masks?([-_ ]\d{1,2})?|labels?|seg|segmentation|gt|l)$|^(mask|label|seg|gt)([-_ ]|$)", re.IGNORECASE
)
_PHOTO_MARK = ("{}", "{}_image", "{}_img", "image_{}", "img_{}")
_LOSSLESS = (".png", ".gif", ".tif", ".tiff", ".bmp")  # Of two files with one name, the earlier kind is the mask.
_DRAWN = re.compile(r"(.*?)(visuali[sz]ations?|visuali[sz]ed|viz|vis|overlays?|previews?)")
_SAMPLE = 5
_FEW_VALUES = 32


def photo_stems(mask: Path) -> list[str]:
    """What a mask's photo may be called."""
    bare = _MARK.sub("", mask.stem, count=1)
    return [mask.stem, *(form.format(bare).strip("" if bare else "_") for form in _PHOTO_MARK)]  # mask.png: image.png


def find_pictures(images: list[Path]) -> set[Path]:
    """Images that only show labels again: drawn on the photos, or as a mask for each object."""
    folders = {path.parent for path in images}
    beside_photos = {folder.parent for folder in folders if folder.name.casefold() in PHOTO_WORDS - {"photos"}}

    def shows_labels(folder: Path) -> bool:
        name = "".join(words(folder.name))
        drawn = _DRAWN.fullmatch(name)
        is_drawn = drawn and (drawn[1] in LABEL_WORDS or (not drawn[1] and folder.parent in beside_photos))
        return bool(is_drawn) or name.startswith("segmentationobject")

    chosen = set(filter(shows_labels, folders))
    return {path for path in images if path.parent in chosen} if chosen != folders else set()


def find_masks(top: Path, images: list[Path], wanted: type[Targets] | None) -> list[Path]:
    """Masks have their photos' names. Unless masks are `wanted` they must look the part: `masks` may be a class."""
    in_folders, marked = _in_mask_folders(top, images), _marked(images)
    for masks in filter(None, (in_folders, marked, _namesakes(images))):
        photos = _without(images, masks)
        stems = {name.casefold() for path in photos for name in (path.stem, path.name)}
        paired = [mask for mask in masks if any(stem.casefold() in stems for stem in photo_stems(mask))]
        # Drawings and digits look like masks too, so then only a folder's name speaks for it.
        is_a_class = wanted is Labels and masks is in_folders and paired and _look_like_masks(photos)
        if paired and not is_a_class and (wanted is Masks or _look_like_masks(paired)):
            return masks
    if masks := _parallel_tree(top, images, wanted):
        return masks
    # Masks that fit no photo are no photos either. But `labels` is a class if classes are wanted, and none is `images`.
    is_a_class = wanted is Labels and PHOTO_WORDS.isdisjoint(name for path in images for name in folders_of(top, path))
    for masks in (marked,) if is_a_class else (in_folders, marked):
        lossless = [path for path in masks if path.suffix.lower() in _LOSSLESS]
        if (photos := _without(images, lossless)) and _are_flat(lossless) and not _look_like_masks(photos):
            return lossless
    return []


def _without(images: list[Path], others: Iterable[Path]) -> list[Path]:
    gone = set(others)
    return [path for path in images if path not in gone]


def _sample(paths: list[Path]) -> list[Path]:
    return paths[:: max(1, len(paths) // _SAMPLE)]


def _look_like_masks(paths: list[Path]) -> bool:
    """One that cannot be read counts as a mask, so that it is named."""
    sample = _sample(paths)
    return 2 * sum(mask_values(path) != 0 for path in sample) >= len(sample)


def _are_flat(paths: list[Path]) -> bool:
    """Stricter, for when no name ties them to a photo: a handful of values and nothing else."""
    counts = [mask_values(path) or 0 for path in _sample(paths)]
    return bool(counts) and min(counts) > 0 and 1 < max(counts) <= _FEW_VALUES


def _in_mask_folders(top: Path, images: list[Path]) -> list[Path]:
    verdicts = {folder: _is_in_mask_folder(top, path) for folder, path in {p.parent: p for p in images}.items()}
    return [path for path in images if verdicts[path.parent]]


def _is_in_mask_folder(top: Path, path: Path) -> bool:
    """The innermost folder that says either way decides, so mask_data/images holds photos."""
    for name in reversed(folders_of(top, path)):
        found = words(name)
        if not LABEL_WORDS.isdisjoint(found):
            return True
        if not PHOTO_WORDS.isdisjoint(found):
            return False
    return False


def _marked(images: list[Path]) -> list[Path]:
    """face_mask_1.jpg is a photo if there is a face_mask_1_mask.png."""
    marked = [path for path in images if _MARK.search(path.stem)]
    have_masks = {_MARK.sub("", path.stem, count=1) for path in marked}
    return [path for path in marked if path.stem not in have_masks]


def _namesakes(images: list[Path]) -> list[Path]:
    named = defaultdict(list)
    for path in images:
        named[path.parent, path.stem].append(path)
    rank = {suffix: i for i, suffix in enumerate(_LOSSLESS)}
    firsts = [min(paths, key=lambda p: rank.get(p.suffix.lower(), 9)) for paths in named.values() if len(paths) == 2]
    return [path for path in firsts if path.suffix.lower() in rank]


def _parallel_tree(top: Path, images: list[Path], wanted: type[Targets] | None) -> list[Path]:
    """Of just two folders, whatever they are called, the one that holds a flat image of each photo's name and size."""
    trees: dict[str, dict[tuple[str, ...], Path]] = defaultdict(dict)
    for path in images:
        folders = folders_of(top, path)
        if tree := next((name for name in folders if not split_of(name)), None):
            place = folders.index(tree)
            trees[tree][*folders[:place], *folders[place + 1 :], path.stem] = path
            if len(trees) > 2:
                return []
    if len(trees) != 2:
        return []
    first, second = trees.values()
    for masks, photos in ((first, second), (second, first)):
        photo_of = {mask: photos[key] for key, mask in masks.items() if key in photos}
        has_classes = any(not split_of(name) for key in masks for name in key[:-1])
        if (
            2 * len(photo_of) > len(masks)
            and (wanted is not Labels or has_classes)  # Else the two may well be the classes.
            and _are_flat(list(photo_of))
            and all(_size(mask) == _size(photo_of[mask]) for mask in _sample(list(photo_of)))
            and not _look_like_masks(list(photo_of.values()))
        ):
            return list(masks.values())
    return []


def _size(path: Path) -> object:
    return attempt(lambda: mask_size(path))
