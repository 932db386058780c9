"""The reader for masks as image files: in a folder beside the photos' folder, or beside the photos themselves."""

import re
from collections import defaultdict
from pathlib import Path

from myna.data.files import is_photo
from myna.data.formats.labelled import Found
from myna.data.formats.mask_values import looks_like_a_mask
from myna.data.formats.pairing import LABEL_WORDS, PHOTO_WORDS, folders_of, image_sets, pair, words

_MARK = re.compile(r"[-_. ](masks?|labels?|seg|segmentation|gt|l)$|^(mask|label|seg|gt)[-_ ]", re.IGNORECASE)
_PHOTO_MARK = ("{}", "{}_image", "{}_img", "image_{}", "img_{}")
_LOSSLESS = (".png", ".gif", ".tif", ".tiff", ".bmp")  # Of two files with one name, the earlier kind is the mask.
_INSTANCES = "segmentationobject"


def without_masks(root: Path, images: list[Path]) -> list[Path]:
    """For the readers of boxes, since some exports hold masks too."""
    masks = set(_in_mask_folders(root, images))
    stems = {path.stem for path in images if path not in masks}
    return [p for p in images if not (p in masks and p.suffix.lower() in _LOSSLESS and stems.intersection(_stems(p)))]


def _in_mask_folders(root: Path, images: list[Path]) -> list[Path]:
    verdicts = {folder: _is_in_mask_folder(root, path) for folder, path in {p.parent: p for p in images}.items()}
    return [path for path in images if verdicts[path.parent]]


def _is_in_mask_folder(root: Path, path: Path) -> bool:
    """The innermost folder that says either way decides, so mask_data/images holds photos."""
    for name in reversed(folders_of(root, path)):
        found = words(name)
        if _INSTANCES in found or not LABEL_WORDS.isdisjoint(found):
            return True
        if not PHOTO_WORDS.isdisjoint(found):
            return False
    return False


def read_mask_folders(root: Path, files: list[Path], sure: bool) -> Found | None:
    """Unless the user is `sure`, the masks must also look like masks: `masks` may be a class of photos."""
    images = [path for path in files if is_photo(path) and path.parent.name.casefold() != _INSTANCES]
    for masks in (_in_mask_folders(root, images), _marked(images), _namesakes(images)):
        if not masks:
            continue
        chosen = set(masks)
        photos = [path for path in images if path not in chosen]
        if _plausible(photos, masks, sure) and (pairs := pair(root, photos, masks, _stems)):
            return _collect(root, files, photos, masks, pairs)
    return None


def _marked(images: list[Path]) -> list[Path]:
    return [path for path in images if _MARK.search(path.stem)]


def _namesakes(images: list[Path]) -> list[Path]:
    named = defaultdict(list)
    for path in images:
        named[path.with_suffix("")].append(path)
    rank = {suffix: i for i, suffix in enumerate(_LOSSLESS)}
    firsts = [min(paths, key=lambda p: rank.get(p.suffix.lower(), 9)) for paths in named.values() if len(paths) == 2]
    return [path for path in firsts if path.suffix.lower() in rank]


def _stems(mask: Path) -> list[str]:
    bare = _MARK.sub("", mask.stem, count=1)
    return [mask.stem, *(form.format(bare) for form in _PHOTO_MARK)]


def _plausible(photos: list[Path], masks: list[Path], sure: bool) -> bool:
    stems = {name.casefold() for path in photos for name in (path.stem, path.name)}
    paired = [mask for mask in masks if any(stem.casefold() in stems for stem in _stems(mask))]
    sample = paired[:: max(1, len(paired) // 5)]
    return bool(paired) and (sure or 2 * sum(map(looks_like_a_mask, sample)) >= len(sample))


def _collect(root: Path, files: list[Path], photos: list[Path], masks: list[Path], pairs: dict[Path, Path]) -> Found:
    found = Found(root, "masks")
    splits = image_sets(files, photos, "segmentation") or image_sets(files, photos, "main")
    for photo in photos:
        if splits and photo not in splits:
            found.skip([photo], "in no list of ImageSets")
        else:
            found.add(photo, (splits or {}).get(photo), pairs.get(photo))
    found.skip(sorted(set(masks).difference(pairs.values())), "mask without a photo")
    return found
