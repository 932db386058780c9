"""Finding the tables that list photos, the column that names them, and the columns that may label them."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from myna.data.dataset import Split
from myna.data.files import is_photo
from myna.data.formats.file_roles import FILE_FACTS, is_called_labels, is_metadata, is_output, is_prose
from myna.data.formats.json_tables import JSON_SUFFIXES, Records, read_json_table
from myna.data.formats.listing import Listing
from myna.data.formats.names import is_name_list
from myna.data.formats.pairing import LABEL_WORDS, split_named, split_of, words
from myna.data.formats.photo_index import spellings
from myna.data.formats.split_lists import is_image_set
from myna.data.tables.files import has_column, is_surely_table, is_table, read_table
from myna.data.tables.header import column_key
from myna.data.tables.in_memory import table_of_columns
from myna.data.tables.table import Table, is_nameless
from myna.errors import InputError

PATH_COLUMN = re.compile(
    r"(image|img|photo|picture|pic|file|frame)s?(file)?(name|path|id|url|no)?s?|path|fname|name|id"
)
_LABEL_COLUMNS = ("label", "labels", "class", "classname", "target", "category", "choice", "classid", "categoryid")
_CAPTION_COLUMN = re.compile(r"(text|caption|prompt|description|sentence)s?\d*")


@dataclass(frozen=True, eq=False)
class PhotoTable:
    path: Path
    table: Table
    column: str  # Names the photos.
    photos: list[Path]  # For each row. The file may be missing.
    split: Split | None  # By the file's name or folder.
    records: Records  # Of a JSON file, with their nested values.

    @cached_property
    def candidates(self) -> list[str]:
        """The columns that could hold labels."""
        taken = {column_key(name) for name in (self.column, "split", "id")}
        free = [name for name in self.table.names if column_key(name) not in taken and not is_nameless(name)]
        return [name for name in free if not names_images(self.table, name) and not self._holds_captions(name)]

    def cells(self, name: str) -> list[str]:
        return _cells(self.table, name)

    def _holds_captions(self, name: str) -> bool:
        """Several words in most rows, under a name such as `text`, or else never the same twice."""
        key, cells = column_key(name), [cell for cell in _cells(self.table, name, 1000) if cell]
        if key in _LABEL_COLUMNS or 2 * sum(len(cell.split()) > 2 for cell in cells) <= len(cells):
            return False
        return bool(_CAPTION_COLUMN.fullmatch(key)) or len(set(cells)) == len(cells) > 3

    @property
    def label_column(self) -> str | None:
        """The column whose name says that it holds the labels."""
        keys = {column_key(name): name for name in self.candidates}
        return next((keys[key] for key in _LABEL_COLUMNS if key in keys), None)

    @cached_property
    def likely(self) -> list[str]:
        """The candidates that are no facts about the file, nor text that is different or the same in every row."""
        return [name for name in self.candidates if not FILE_FACTS.fullmatch(column_key(name)) and self._varies(name)]

    def _varies(self, name: str) -> bool:
        distinct = set(self.cells(name)) - {""}
        is_text = any(re.search(r"[^\W\deE]", cell) for cell in distinct)
        return len(distinct) > 1 and not (is_text and len(distinct) == len(self.table) > 3)

    @property
    def has_labels(self) -> bool:
        is_for_labels = is_called_labels(self.path) and not split_of(self.path.stem)
        return bool(self.label_column or self.likely or (is_for_labels and self.candidates))

    def splits(self) -> list[Split | None]:
        """Each row's split, as far as the table tells."""
        return [self.split] * len(self.table) if (given := self.table.splits()) is None else given.tolist()


def find_photo_tables(listing: Listing, taken: Collection[Path]) -> tuple[list[PhotoTable], dict[Path, str]]:
    """The tables that list the folder's photos, and why each other file that may be one is not."""
    tables, problems = [], {}
    for path in listing.offered:
        if path in taken or not path.is_file() or not (is_table(path) or path.suffix.lower() in JSON_SUFFIXES):
            continue
        if path != listing.named and _is_something_else(listing, path):
            continue
        try:
            if table := _read(listing, path):
                tables.append(table)
            elif path.suffix.lower() not in (".json", ".txt"):
                problems[path] = f"{path} has no column that names the photos."
        except InputError as error:
            if path == listing.named or (is_metadata(path) and not taken):
                raise
            problems[path] = str(error)
    return tables, problems


def _is_something_else(listing: Listing, path: Path) -> bool:
    if is_surely_table(path) and is_called_labels(path):
        return is_output(path)
    is_text = not is_surely_table(path) and (is_prose(path) or is_name_list(path) or is_image_set(path))
    return is_text or listing.is_sidecar(path) or is_output(path)


def listed_splits(tables: list[PhotoTable]) -> Iterator[tuple[Path, Split]]:
    for each in tables:
        with suppress(InputError):  # A column of that name may mean something else in a table that is not used.
            yield from ((photo, split) for photo, split in zip(each.photos, each.splits(), strict=True) if split)


def load_table(path: Path) -> tuple[Table, Records] | None:
    if path.suffix.lower() in JSON_SUFFIXES:
        return read_json_table(path, _nameless_column(path))
    return read_table(path, ["file_name"] if has_column(path, "file_name") else [], required=False), []


def _with_header(listing: Listing, path: Path, table: Table) -> Table:
    """Where the first row names a photo, the file has no header."""
    first = next(iter(table.names), "")
    is_a_name = any(map(listing.called, _file_names(first))) and not PATH_COLUMN.fullmatch(column_key(first))
    if not is_a_name and not is_photo(Path(first)):
        return table
    if len(table.names) > 2:
        raise InputError(f"{path} has no header. Give each column a name.")
    cells = ([name, *table.cells(place).to_list()] for place, name in enumerate(table.names))
    return table_of_columns(zip(("file_name", _nameless_column(path)), cells, strict=False), table.source)


def _nameless_column(path: Path) -> str:
    """What a file that only pairs photos with values calls them. Those of sizes.json are no labels."""
    return "label" if is_called_labels(path) or split_named([path.stem]) else path.stem


def names_images(table: Table, column: str) -> bool:
    cells = [cell for cell in _cells(table, column, 100) if cell]
    return 2 * sum(is_photo(Path(spellings(cell)[-1])) for cell in cells) > len(cells)


def _cells(table: Table, column: str, limit: int | None = None) -> list[str]:
    """Unlike `Table.values`, this allows for two columns of one name."""
    return table.cells(table.names.index(column))[:limit].to_list()


def _read(listing: Listing, path: Path) -> PhotoTable | None:
    if not (loaded := load_table(path)):
        return None
    table, records = loaded if loaded[1] else (_with_header(listing, path, loaded[0]), [])
    is_a_list = path.suffix.lower() == ".txt" and len(table.names) == 1
    if is_a_list or not (column := _photo_column(listing, path, table)):
        return None
    names = [cell.replace("\\", "/") for cell in _cells(table, column)]
    if "" in names:
        if is_metadata(path):
            raise InputError(f"{table.where(names.index(''))}: {column} is empty.")
        rows = [row for row, name in enumerate(names) if name]
        table, names = table[np.array(rows, int)], [names[row] for row in rows]
        records = [records[row] for row in rows] if records else []
    found = PhotoTable(path, table, column, [], listing.file_split(path), records)
    return replace(found, photos=_locate(listing, found, names))


def _locate(listing: Listing, found: PhotoTable, names: list[str]) -> list[Path]:
    """A name that fits several photos may need another column, such as the class or the split, as its folder."""

    def locate(names: list[str]) -> list[Path]:
        own = {name: found.path.parent / name for name in names}
        # An absolute path, or one that leads out of the folder, stands if its file exists.
        lost = [name for name, path in own.items() if not (name.startswith(("/", "..")) and _exists(path))]
        located = listing.index.locate(found.path, found.split, lost)
        return [located.get(name) or own[name] for name in names]

    try:
        return locate(names)
    except InputError:
        for column in found.table.names:
            with suppress(InputError):
                return locate([f"{a}/{b}" for a, b in zip(_cells(found.table, column), names, strict=True)])
        raise


def _exists(path: Path) -> bool:
    with suppress(OSError):  # A name may be too long.
        return path.is_file()
    return False


def _photo_column(listing: Listing, path: Path, table: Table) -> str | None:
    if not len(table):
        return None
    if is_metadata(path) and (usual := table.find("file_name")):
        return usual
    ranks = {}
    for column in filter(None, table.names):
        cells = set(_cells(table, column)) - {""}
        has_endings, is_named = names_images(table, column), bool(PATH_COLUMN.fullmatch(column_key(column)))
        names = {cell: next(filter(listing.called, _file_names(cell)), None) for cell in cells}
        found = {cell for cell, name in names.items() if name or (has_endings and _exists(path.parent / cell))}
        enough = 2 * len(found) >= min(len(cells), len(listing.photos) or len(cells)) and len(found) > 0
        if enough and all(map(str.isdecimal, found)):  # Numbers are easily the names of photos by chance.
            enough = is_named and _fill_their_folders(listing, found)
        if enough:
            ranks[column] = LABEL_WORDS.isdisjoint(words(column)), has_endings, len(found), is_named
    return max(ranks, key=ranks.__getitem__, default=None)


def _file_names(cell: str) -> Iterator[str]:
    return (name.rpartition("/")[2] for name in spellings(cell))


def _fill_their_folders(listing: Listing, names: set[str]) -> bool:
    named = {photo for name in names for photo in listing.called(name)}
    folders = {photo.parent for photo in named}
    return 2 * len(named) >= sum(photo.parent in folders for photo in listing.photos)
