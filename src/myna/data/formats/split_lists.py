"""Files that list the photos of a split: Darknet's train.txt and test.txt, and Pascal VOC's ImageSets."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from myna.data.dataset import SPLIT_NAMES, SPLITS, Split
from myna.data.files import clean_name, read_lines
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import split_of, splits_among
from myna.data.formats.parsing import raw_text

UNLISTED = "in no list of a split"


class Splits:
    """Each photo's split: by the lists that name it, or else by its folders."""

    def __init__(self, listing: Listing, in_tables: Iterable[tuple[Path, Split]] = ()) -> None:
        self._listing = listing
        lists: dict[Split, set[Path]] = {split: set() for split in SPLITS}
        for photo, split in (*in_tables, *_in_text_files(listing)):
            lists[split].add(photo)
        # Darknet needs a validation list, so people name the training list again. Else a scored photo stays scored.
        used = [split for split in SPLITS[1:] if lists[split] and lists[split] != lists["train"]]
        self._listed = {photo: split for split in (SPLITS[0], *used) for photo in lists[split]} if used else {}
        self._rest: Split | None = None if used and lists["train"] else "train"

    def of(self, photo: Path, by_folder: Split | None) -> Split | None:
        """None for a photo that the lists of all the splits leave out."""
        return self._listed.get(photo) or by_folder or self._rest


def _in_text_files(listing: Listing) -> Iterable[tuple[Path, Split]]:
    paths = [path for path in listing.ending(".txt") if not listing.is_sidecar(path)]
    siblings = splits_among(path.stem for path in paths)
    for path in paths:
        if not (split := siblings[path.stem][0] if path.stem in siblings else split_of(path.stem)):
            continue
        head = raw_text(path, 2**16).decode("utf-8-sig", "replace").replace("\\", "/").splitlines()
        if not is_image_set(path) and any(listing.called(Path(n).name) for n in head):
            photos = listing.index.locate(path, split, read_lines(path).values())
            yield from ((photo, split) for photo in photos.values() if photo)


def is_image_set(path: Path) -> bool:
    return path.suffix == ".txt" and path.parent.parent.name.casefold() == "imagesets"


def image_sets(listing: Listing, kind: str) -> dict[Path, Split] | None:
    """The splits that Pascal VOC's ImageSets/`kind` lists give, if there are any."""
    lists: dict[Path, dict[str, Split]] = defaultdict(dict)
    order = {"trainval": 0, "train": 1, "validation": 2, "test": 3}  # A later list wins.
    found = [
        (SPLIT_NAMES.get(path.stem.casefold(), path.stem.casefold()), path)
        for path in listing.files
        if is_image_set(path) and path.parent.name.casefold() == kind
    ]
    for _, path in sorted((order[name], path) for name, path in found if name in order):
        for line in read_lines(path).values():
            lists[path.parents[2]][clean_name(line.replace("\\", "/"))] = SPLIT_NAMES.get(path.stem.casefold(), "train")
    if not lists:
        return None
    splits = {}
    for photo in listing.photos:
        if top := next((folder for folder in photo.parents if folder in lists), None):
            inner = "/".join(photo.relative_to(top).with_suffix("").parts[1:])
            keys = map(clean_name, (inner, photo.stem, photo.name))
            if split := next((lists[top][key] for key in keys if key in lists[top]), None):
                splits[photo] = split
    return splits
