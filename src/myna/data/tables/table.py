"""A table's cells, held by Polars. Text stays text here: nothing is guessed to be a number or a date."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from myna.data.columns import Columns, objects
from myna.data.dataset import SPLIT_NAMES
from myna.data.tables.header import column_key
from myna.errors import InputError
from myna.text import some

_ID = re.compile(r"(?i:(.*[\s_.-])?(id|uuid)|id[\s_].*|index)|.*[a-z]I[dD]")
_NAMELESS = re.compile(r"(?i:unnamed(: ?\d+)?|__index_level_\d+__|\.\.\.\d+|)")
# What databases, pandas and Excel write for no value. Unlike `NA` and `None`, nobody calls a category so.
_NULLS = ["NULL", "[NULL]", "\\N", "<NA>", "NaN", "#N/A"]


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def is_nameless(name: str) -> bool:
    """As a data frame's index is, once it has been saved."""
    return bool(_NAMELESS.fullmatch(name))


@dataclass(frozen=True, eq=False)
class Table(Columns):
    source: str
    names: list[str]  # They may be empty or repeat, so columns go by their place.
    numbers: np.ndarray  # Of the rows, from 0, as pandas would count them.
    frame: pl.DataFrame  # Text, or the numbers and categoricals of a source that has types.
    lines: np.ndarray | None = None  # In a text file, or on a sheet.
    delimiter: str | None = None
    sheet: str | None = None  # Its name in a workbook.
    memo: dict[type, Any] = field(default_factory=dict)  # What the whole table shows about its numbers and dates.

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        places = rows if isinstance(rows, slice) else np.arange(len(self))[rows]
        return replace(super().__getitem__(rows), frame=self.frame[places])

    def at(self, row: int) -> str:
        if self.lines is None:
            return f"row {self.numbers[row]}"
        return f"row {self.lines[row]} of the sheet" if self.sheet else f"line {self.lines[row]}"

    def where(self, row: int) -> str:
        return f"{self.source}, {self.at(row)}"

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(column_key(name), []).append(place)
        return places

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of these columns that it has."""
        return next((self.names[self._places[key][-1]] for key in map(column_key, names) if key in self._places), None)

    def place(self, name: str, exact_first: bool = False) -> int:
        """With `exact_first`, the columns `t` and `T` can both be used."""
        places = self._places.get(column_key(name), [])
        places = [place for place in places if exact_first and self.names[place] == name] or places
        if not places:
            raise InputError(f"{self.source} has no column '{name}'. Its columns are: {some(self.names, 20)}.")
        if len(places) > 1:
            raise InputError(f"{self.source} has {len(places)} columns called '{name}'. Rename all but one.")
        return places[0]

    def column(self, place: int) -> pl.Series:
        return self.frame.to_series(place)

    def cells(self, place: int) -> pl.Series:
        """A column as text, with "" for a missing value."""
        return spelled(self.column(place)).fill_null("")

    def values(self, name: str) -> np.ndarray:
        distinct, places = factorise(self.cells(self.place(name)))
        return objects(distinct)[places]

    def splits(self) -> np.ndarray | None:
        """What the `split` column says, if there is one."""
        if not self.find("split"):
            return None
        distinct, places = factorise(self.cells(self.place("split")))
        for i, value in enumerate(distinct):
            if value.casefold() not in SPLIT_NAMES:
                where = self.where(int((places == i).argmax()))
                raise InputError(f"{where}: the split '{value}' is not train, validation or test.")
        return objects(SPLIT_NAMES[value.casefold()] for value in distinct)[places]


def factorise(cells: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct cells in order of appearance, and each cell's place among them."""
    distinct = cells.unique(maintain_order=True)
    return distinct.to_list(), cells.cast(pl.Enum(distinct)).to_physical().to_numpy()


def spelled(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():  # pandas turns whole numbers into floats where a column has missing values.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def cleaned(cells: pl.Series) -> pl.Series:
    """`clean_name` for a whole column, in which the spellings of no value become missing."""
    if cells.str.len_bytes().sum() != cells.str.len_chars().sum():
        cells = cells.str.replace_all("\xa0", " ", literal=True).str.normalize("NFC")
    cells = cells.str.strip_chars()
    return cells.set(nulls, None) if (nulls := cells.is_in(_NULLS)).any() else cells


@dataclass(frozen=True, eq=False)
class Rows(Columns):
    """Rows of one or more tables, as the inputs of a data set."""

    unit: ClassVar[str] = "row"
    item: ClassVar[str] = "row"
    files: tuple[Table, ...]  # Whole, with the training one first.
    places: np.ndarray  # Ascending, among the rows of all the files.
    reserved: tuple[int, ...] = ()  # The first file's columns that are no inputs, such as the target.

    @classmethod
    def of(cls, tables: list[Table], reserved: tuple[int, ...] = ()) -> "Rows":
        return cls(tuple(tables), np.arange(sum(map(len, tables))), reserved)

    @cached_property
    def parts(self) -> list[tuple[Table, np.ndarray]]:
        """Each file that has any of the rows, with their places in it."""
        ends = np.cumsum([len(table) for table in self.files])
        parts = zip(self.files, np.split(self.places, np.searchsorted(self.places, ends[:-1])), ends, strict=True)
        return [(table, rows - (end - len(table))) for table, rows, end in parts if len(rows)]

    def lines(self) -> np.ndarray | None:
        lines = [table.lines for table in self.files if table.lines is not None]
        return np.concatenate(lines)[self.places] if len(lines) == len(self.files) else None

    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for part in (part for table, rows in self.parts for part in table.frame[rows].iter_slices(100_000)):
            digest.update(part.write_csv().encode())
        return digest.digest()
