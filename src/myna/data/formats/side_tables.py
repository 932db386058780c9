"""Tables beside class folders: whether they label the photos, or only describe them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from myna.data.columns import objects
from myna.data.dataset import Dataset, ReadOptions
from myna.data.formats.file_roles import is_called_labels, is_metadata
from myna.data.formats.folders import ClassFolders, is_store
from myna.data.formats.pairing import name_in
from myna.data.formats.photo_tables import PhotoTable
from myna.data.tables.header import column_key
from myna.data.targets import Labels
from myna.errors import InputError
from myna.messages import option
from myna.text import count, some

Pairs = Counter[tuple[str, str]]  # How many photos have each class folder and each value of a column.


def folders_prevail(folders: ClassFolders, tables: list[PhotoTable], options: ReadOptions) -> bool:
    """Whether the folders' names are the classes in spite of `tables`, of which the first has the best labels."""
    first, known = tables[0], options.label_format.column
    is_chosen = folders.listing.named or options.target or (known and first.table.find(known))
    if is_chosen or options.targets not in (None, Labels) or not folders.look_like_classes:
        return False
    if not first.label_column and not is_metadata(first.path):
        first = next((each for each in tables if is_called_labels(each.path)), first)
    names = [first.label_column] if first.label_column else first.candidates
    columns = {name: _cells(folders, tables, name) for name in names if not _is_group(name, options)}
    if not columns or is_metadata(first.path):
        return not columns

    listed = set().union(*columns.values())
    covers_most = 2 * len(listed) > len(listed | folders.classes.keys())
    if covers_most and 2 * sum(is_store(folders.classes.get(photo, "images")) for photo in listed) > len(listed):
        return False  # Its photos are loose or in images/, so the other folders hold something else.
    classes = {name.casefold() for name in folders.classes.values()}
    pairs = [_pairs(folders, cells) for cells in columns.values()]
    if any(_agreement(each, classes) == 1 for each in pairs):
        # The table is still worth more if it also labels many photos without a class folder, such as those of test/.
        return not (covers_most and 10 * len(listed - folders.classes.keys()) >= len(listed))
    if not first.label_column and not is_called_labels(first.path):
        return True
    # Other names for other groups of photos, as with a folder for each site, are no contradiction.
    is_unrelated = _agreement(pairs[0], classes) < 0.8 and classes.isdisjoint(value for _, value in pairs[0])
    if first.label_column and covers_most and is_unrelated:
        return False
    if options.targets is Labels:
        return True
    raise InputError(
        f"{first.path} labels {count(len(listed), 'photo')}, and does not agree with their folders "
        f"({some(sorted(set(folders.classes.values())))}). To take the folders' names as classes, pass "
        f"{option('task', 'classify')}. To learn from the table, name its column with {option('target')}: "
        f"{some(columns, 20)}."
    )


def with_groups(dataset: Dataset, root: Path, tables: list[PhotoTable], group: str) -> Dataset:
    """Give photos from class folders the groups that the tables name."""
    having = [each for each in tables if each.table.find(group)] or tables  # A table that lacks the column says so.
    groups = {
        name_in(root, photo): value
        for each in reversed(having)
        for photo, value in zip(each.photos, each.table.values(group), strict=True)
    }
    return replace(dataset, groups=objects(groups.get(name, "") for name in dataset.ids))


def _is_group(name: str, options: ReadOptions) -> bool:
    return column_key(name) == column_key(options.group or "")


def _cells(folders: ClassFolders, tables: list[PhotoTable], column: str) -> dict[Path, str]:
    """Each photo's value, by the first table that has one."""
    photos = set(folders.listing.photos)
    return {
        photo: cell.casefold()
        for each in reversed(tables)
        if (name := each.table.find(column))
        for photo, cell in zip(each.photos, each.cells(name), strict=True)
        if cell and photo in photos
    }


def _pairs(folders: ClassFolders, cells: dict[Path, str]) -> Pairs:
    return Counter((folders.classes[p].casefold(), cell) for p, cell in cells.items() if p in folders.classes)


def _agreement(pairs: Pairs, classes: set[str]) -> float:
    """The share of photos for which a column says what their folder does, by its name or by a code such as 0 or 1."""
    codes: dict[str, str] = {}
    taken = set(classes)  # One class's name is no code for another.
    repeats = len(pairs) < pairs.total()  # With one photo for each value, any column would pass for a code.
    for (folder, value), _ in pairs.most_common():
        if folder not in codes and (value == folder or (repeats and value not in taken)):
            codes[folder] = value
            taken.add(value)
    return sum(pairs[pair] for pair in codes.items()) / pairs.total() if pairs else 1
