"""A table's columns: their kinds and formats, which are inferred once, and how each kind turns cells into numbers."""

import math
import re
import unicodedata
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import ClassVar, NamedTuple, Self

import numpy as np

from myna.config import Config
from myna.data.tables.dates import DateReadings
from myna.data.tables.numbers import NumberReadings, has_codes
from myna.data.tables.readings import Readings
from myna.data.tables.table import Rows, Table, factorise, is_id, is_nameless
from myna.errors import InputError
from myna.messages import option
from myna.state import saved_as
from myna.text import count, some

UNKNOWN = -1  # The code of a category that was rare or absent in training.
_MOST_CATEGORIES = 200
_SERIAL_WORDS = {
    "no",
    "nr",
    "num",
    "number",
    "serial",
    "key",
    "ref",
    "#",
    "invoice",
    "ticket",
    "order",
    "record",
    "row",
}
# What may well count up without being a name.
_AMOUNT_WORDS = {"year", "month", "week", "day", "hour", "minute", "second", "time", "t", "date", "timestamp", "step"}
_AMOUNT_WORDS |= {"period", "age", "rank", "price", "amount", "total", "count", "paid", "bid", "of"}
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_READ_AS_MISSING = ("na", "n/a", "none", "null", "nan")  # By pandas.


class Cells(NamedTuple):
    values: np.ndarray  # NaN where missing.
    identity: np.ndarray  # Equal only for equal cells, where `values` lumps rare categories together.
    words: np.ndarray  # The rows in which a stray word is read as missing.


@saved_as("number-column")
@dataclass(frozen=True)
class NumberColumn:
    noun: ClassVar[str] = "numbers"
    name: str
    decimal: str | None  # None if the training table did not show it.
    unit: str | None  # None in run format 2, which saved no formats and left them to each table.

    def read(self, table: Table, place: int) -> Cells:
        readings = NumberReadings(table, place)
        readings.unit(self.unit)
        return _cells(readings, readings.infer() if self.unit is None else self.decimal, "number")


@saved_as("date-column")
@dataclass(frozen=True)
class DateColumn:
    noun: ClassVar[str] = "dates"
    name: str
    first: str | None  # "day" or "month".

    def read(self, table: Table, place: int) -> Cells:
        return _cells(DateReadings(table, place), self.first, "date")


def _cells(readings: Readings, convention: str | None, noun: str) -> Cells:
    if not readings.fits:
        raise InputError(
            f"{readings.quote(readings.words[0])} is not a {noun}, as it was in training. "
            "Leave the cell empty if the value is unknown."
        )
    return Cells(values := readings.under(convention), values, readings.words)


@saved_as("category-column")
@dataclass(frozen=True)
class CategoryColumn:
    """`NA` and `None` are categories like any other, so only an empty cell is missing."""

    noun: ClassVar[str] = "categories"
    name: str
    categories: tuple[str | int, ...] = ()  # The commonest first. A cell's value is its place here.
    blank: str = ""  # What an empty cell stands for, where training had none but had `NA`, which pandas empties.

    def read(self, table: Table, place: int) -> Cells:
        distinct, places = factorise(table.cells(place))
        texts, index = [_plain(cell) or self.blank for cell in distinct], {c: i for i, c in enumerate(self.categories)}
        # Spreadsheets and data frames make 7 of 007, and 3.0 of 3.
        by_value = {_as_number(str(category)): str(category) for category in reversed(self.categories)}
        texts = [text if self._key(text) in index else by_value.get(_as_number(text), text) for text in texts]
        pairs = [(index.get(self._key(text), UNKNOWN), _crc(text)) if text else (math.nan,) * 2 for text in texts]
        values, identity = np.array(pairs, np.float64).reshape(-1, 2).T
        return Cells(values[places], identity[places], np.empty(0, int))

    def _key(self, text: str) -> str | int:
        return text

    def fitted(self, rows: Rows) -> Self:
        counts: Counter[str] = Counter()
        for table, chosen in rows.parts:
            distinct, places = factorise(table.cells(table.place(self.name, exact_first=True))[chosen])
            for cell, times in zip(distinct, np.bincount(places).tolist(), strict=True):
                counts[_plain(cell)] += times
        common = sorted((text for text in counts if text and counts[text] > 1), key=lambda text: (-counts[text], text))
        blank = "" if "" in counts else next((text for text in common if text in _READ_AS_MISSING), "")
        return replace(self, categories=tuple(common[:_MOST_CATEGORIES]), blank=blank)


@saved_as("hashed-category-column")
@dataclass(frozen=True)
class HashedCategoryColumn(CategoryColumn):
    """Run format 2 kept only a checksum of each category, from which no migration can recover the text."""

    def _key(self, text: str) -> int:
        return _crc(text)


Column = NumberColumn | DateColumn | CategoryColumn


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold()  # Full-width letters too.


def _as_number(text: str) -> Decimal | str:
    return Decimal(text) if _PLAIN_NUMBER.fullmatch(text) else text


def _crc(text: str) -> int:
    return zlib.crc32(text.encode())


def infer_columns(table: Table, reserved: tuple[int, ...], config: Config) -> tuple[list[Column], list[str], list[str]]:
    """Every column that can teach something, the names of the IDs, and notes on what was decided."""
    columns, serials, ids, left_out, notes = [], [], [], [], list[str]()
    chosen = {table.place(name, exact_first=True) for name in config.feature_names}
    if taken := sorted(chosen.intersection(reserved)):
        raise InputError(f"{option('features')} names '{table.names[taken[0]]}', which is the target, group or split.")
    named = chosen | ({table.place(config.time)} if config.time else set())  # The user knows that these are no IDs.
    for place, name in enumerate(table.names):
        if place in reserved:
            continue
        if place not in named and (chosen or is_id(name) or is_nameless(name)):
            ids += [name] * is_id(name)
            if not chosen and (name or (table.cells(place) != "").any()):
                left_out.append(f"{name} (an ID)" if name else f"column {place + 1} (no name)")
            continue
        column, values = _infer(table, table.place(name, exact_first=True), notes)
        if why := _useless(column, values):
            left_out.append(f"{name} ({why})")
            continue
        columns.append(column)
        if isinstance(column, NumberColumn) and place not in named and _is_serial(name, values):
            serials.append(column)
    if len(serials) < len(columns):
        left_out += [f"{column.name} (a serial number)" for column in serials]
        columns, ids = [column for column in columns if column not in serials], ids + [c.name for c in serials]
    if not columns:
        raise InputError(
            f"{table.source} has no column to learn from." + f" Left out: {some(left_out, 20)}." * bool(left_out)
        )
    if left_out:
        notes.append(f"Not features: {some(left_out, 20)}." + f" {option('features')} overrules this." * bool(serials))
    for kind in (CategoryColumn, DateColumn):
        if names := [column.name for column in columns if isinstance(column, kind)]:
            notes.append(f"Read as {kind.noun}: {some(names, 20)}.")
    return columns, ids, notes


def _infer(table: Table, place: int, notes: list[str]) -> tuple[Column, np.ndarray]:
    name, numbers = table.names[place], NumberReadings(table, place)
    if numbers.fits and not has_codes(table, place):
        column = NumberColumn(name, numbers.infer(), numbers.unit())
        return column, numbers.under(column.decimal)
    if numbers.filled > len(numbers.words) > 0 and not numbers.fits:
        row, words = numbers.words[0], count(len(numbers.words), "word")
        notes.append(
            f"'{name}' is not read as numbers: it has {words}, such as '{numbers.cell(row)}' on {table.at(row)}."
        )
    elif len(numbers.words) and (dates := DateReadings(table, place)).fits:
        return DateColumn(name, first := dates.infer()), dates.under(first)
    return CategoryColumn(name), CategoryColumn(name).read(table, place).identity


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)]


def _is_serial(name: str, values: np.ndarray) -> bool:
    """Whole numbers that name the rows, by the column's name or because measurements would repeat more often."""
    known, words = values[~np.isnan(values)], words_in(name)
    if len(known) < max(4, 0.95 * len(values)) or (known != known.round()).any() or _AMOUNT_WORDS & set(words):
        return False
    if values[0] in (0, 1) and (np.diff(values) == 1).all():
        return True
    repeats = len(known) - len(np.unique(known))
    is_distinct = repeats <= len(known) / 50  # A few rows may be copies.
    if len(known) >= 20 and words and (words[-1] in _SERIAL_WORDS or words[-1].endswith("id")):
        return is_distinct or (repeats <= 0.8 * len(known) and bool((np.diff(known) >= 0).all()))
    # Small numbers may be the settings of an experiment, which do not repeat either.
    return is_distinct and known.min() >= 1000 and len(known) ** 2 / (2 * np.ptp(known) + 2) >= 10 + 10 * repeats


def _useless(column: Column, values: np.ndarray) -> str | None:
    filled = values[~np.isnan(values)]
    if not len(filled):
        return "empty"
    if (values == values[0]).all():  # One value beside empty cells is a tick, which can matter.
        return "always the same"
    if isinstance(column, CategoryColumn) and len(filled) >= 10 and len(np.unique(filled)) > 0.9 * len(filled):
        return "text that hardly repeats"
    return None
