"""Finding the photos that go with a file of labels that the user passed in place of a folder."""

import os
from itertools import islice
from pathlib import Path

from myna.data.files import PHOTO_SUFFIXES, is_photo, walk
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import LABEL_WORDS, PHOTO_WORDS, split_of, words
from myna.data.formats.parsing import raw_text
from myna.data.formats.photo_tables import PATH_COLUMN, find_photo_tables, load_table, names_images
from myna.data.formats.yolo_config import YAML_SUFFIXES
from myna.data.tables.files import is_table
from myna.data.tables.header import column_key
from myna.data.targets import Targets
from myna.errors import InputError

_GLANCE = 2000  # Files to look at.


def listing_for(path: Path, wanted: type[Targets] | None) -> Listing | None:
    """None for a table of features, and for a type of file that holds no labels."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return Listing.of(path.parent, list(walk(path.parent)), wanted, path)
    if path.suffix.lower() in (".json", ".xml"):
        return _around(path, wanted, look_above=True)
    if not is_table(path) and path.suffix.lower() != ".jsonl":
        return None
    listing = _around_table(path, wanted)
    return listing if listing and find_photo_tables(listing, ())[0] else None


def _around(path: Path, wanted: type[Targets] | None, look_above: bool) -> Listing:
    root = path.parent
    files = list(walk(root))
    if look_above and not any(map(is_photo, files)):  # annotations/ lies beside the photos' folder.
        root = root.parent if root.name not in ("", "..") else root / ".."
        files, path = list(walk(root)), root / path.absolute().parent.name / path.name
    return Listing.of(root, files, wanted, path)


def _around_table(path: Path, wanted: type[Targets] | None) -> Listing | None:
    """A table of features may be large, and lie in a home folder. Neither is gone through without a sign of photos."""
    near = [entry for entry in path.parent.iterdir() if is_photo(entry) or _may_hold_photos(entry, path)]
    if not (near or _hints_at_photos(path)):
        return None
    try:
        loaded = load_table(path)
    except InputError:  # The reader of features may do better, or else says why.
        return None
    if not loaded:
        return None
    table = loaded[0]
    if any(names_images(table, name) for name in table.names):
        return _around(path, wanted, look_above=not LABEL_WORDS.isdisjoint(words(path.absolute().parent.name)))
    if not any(PATH_COLUMN.fullmatch(column_key(name)) for name in table.names):
        return None
    files = [file for entry in near for file in (walk(entry) if entry.is_dir() else [entry])]
    return Listing.of(path.parent, sorted(files), wanted, path)


def _hints_at_photos(table: Path) -> bool:
    if table.suffix.lower() in (".csv", ".tsv", ".txt", ".jsonl"):
        head = raw_text(table, 2**16).lower()
        return any(suffix.encode() in head for suffix in PHOTO_SUFFIXES)
    return any(map(is_photo, islice(table.parent.rglob("*"), _GLANCE)))


def _may_hold_photos(folder: Path, table: Path) -> bool:
    is_named = folder.name == table.stem or split_of(folder.name) or not PHOTO_WORDS.isdisjoint(words(folder.name))
    return bool(is_named) and os.access(folder, os.R_OK) and folder.is_dir()
