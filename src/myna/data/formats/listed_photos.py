"""The reader for photos whose classes or amounts are in tables."""

from pathlib import Path

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import SPLITS, Dataset, ReadOptions, Remark, Split, all_training
from myna.data.formats.box_tables import refuse_unread_boxes
from myna.data.formats.file_roles import is_metadata
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import folders_of, name_in, split_of
from myna.data.formats.photo_tables import PhotoTable
from myna.data.formats.split_lists import UNLISTED, Splits
from myna.data.images.photo import Photo, Photos
from myna.data.tables.header import column_key
from myna.data.tables.targets import with_targets
from myna.errors import InputError
from myna.messages import option
from myna.text import some


def labelling(tables: list[PhotoTable], options: ReadOptions) -> list[PhotoTable]:
    """The tables that have labels, with the one that decides on the column first."""

    def has_target(each: PhotoTable) -> bool:
        return bool(each.table.find(options.target or options.label_format.column or "\0"))

    def rank(each: PhotoTable) -> tuple[object, ...]:
        order = (*SPLITS, None).index(each.split) if each.label_column else each.split != "train"
        return not has_target(each), not is_metadata(each.path), not each.label_column, order, -len(each.table)

    return sorted((each for each in tables if each.has_labels or has_target(each)), key=rank)


def target_of(first: PhotoTable, options: ReadOptions) -> str | None:
    """The column of labels, or None if the user must name it."""
    if name := options.target or options.label_format.column:
        return name
    for names in ([first.label_column], first.candidates, [] if is_metadata(first.path) else first.likely):
        if len(free := [name for name in names if name and column_key(name) != column_key(options.group or "")]) == 1:
            return free[0]
    return None


def read_listed_photos(listing: Listing, tables: list[PhotoTable], splits: Splits, options: ReadOptions) -> Dataset:
    first, group = tables[0], options.group
    if not (options.target or options.targets):
        refuse_unread_boxes(first)
    if not (target := target_of(first, options)):
        raise InputError(
            f"{first.path}: say which column holds the labels with {option('target')}: {some(first.candidates, 20)}."
        )
    rows, notes = _rows_to_use(tables, target)
    parts = [each.table[kept] for each, kept in rows.items()]
    photos = [each.photos[row] for each, kept in rows.items() for row in kept]
    given = [split for each, kept in rows.items() for split in objects(each.splits())[kept]]
    by_folder = _folder_splits(listing, photos, {cell.casefold() for part in parts for cell in part.values(target)})
    names = objects(own or splits.of(p, usual) for own, p, usual in zip(given, photos, by_folder, strict=True))
    if len(set(names)) == 1 and not first.table.find("split"):  # One table called "test" is simply the data.
        names = all_training(len(names))
    unlisted = [] if listing.named and not is_metadata(first.path) else sorted(set(listing.photos).difference(photos))
    dataset = Dataset(
        str(listing.root),
        f"{first.path.name}, column '{target}'",
        objects(name_in(listing.root, photo) for photo in photos),
        Photos(objects(map(Photo, photos))),
        names,
        groups=np.concatenate([part.values(group) for part in parts]) if group else None,
        skipped=tuple(Remark(name_in(listing.root, photo), f"not in {first.path.name}") for photo in unlisted),
        notes=tuple(notes),
    )
    dataset = with_targets(dataset, parts, target, options)
    dataset = dataset.skip(~dataset.splits.astype(bool), UNLISTED)
    return dataset[np.lexsort((dataset.targets.answers, dataset.ids))]  # The rows' order must not change the folds.


def _rows_to_use(tables: list[PhotoTable], target: str) -> tuple[dict[PhotoTable, np.ndarray], list[str]]:
    """Of each table, the rows that no earlier one has given. A photo that is in two splits stays in both."""
    rows, notes = {}, []
    known: dict[Path, tuple[str, PhotoTable]] = {}
    for each in tables:
        if each is not tables[0] and not each.table.find(target):
            if each.label_column and not known.keys() >= set(each.photos):
                raise InputError(f"{each.path} has no column '{target}', as {tables[0].path} has. Give both one name.")
            notes.append(f"Not using {each.path.name}: it has no column '{target}'.")
            continue
        labels, new = each.table.values(target), []
        for row, (photo, label) in enumerate(zip(each.photos, labels, strict=True)):
            earlier, other = known.get(photo, ("", each))
            if other is each or (each.split and other.split and each.split != other.split):
                new.append(row)
            elif label not in ("", earlier) and is_metadata(each.path) == is_metadata(other.path):
                raise InputError(f"{other.path} and {each.path} disagree about {photo}. Pass one of them as DATA.")
        known |= {each.photos[row]: (labels[row], each) for row in new}
        if new:
            rows[each] = np.array(new)
        else:
            notes.append(f"Not using {each.path.name}: its photos are in another table.")
    return rows, notes


def _folder_splits(listing: Listing, photos: list[Path], labels: set[str]) -> list[Split | None]:
    """`train` may be a class's folder, and `test_tubes` any, unless the photos are all in such folders."""
    if all(loose := list(map(listing.folder_split, photos))):
        return loose
    folders = ([name for name in folders_of(listing.top, photo) if name.casefold() not in labels] for photo in photos)
    return [next(filter(None, map(split_of, names)), None) for names in folders]
