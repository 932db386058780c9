"""Deciding which columns of a table are features, and turning their cells into numbers."""

import math
import re
import unicodedata
import zlib
from collections.abc import Iterator

import numpy as np

from myna.console import count, some
from myna.data.dataset import Column
from myna.data.tables.dates import parse_dates
from myna.data.tables.numbers import Parsed, has_codes, parse_numbers
from myna.data.tables.table import Table
from myna.errors import InputError

_ID = re.compile(r"(?i:(.*[\s_.-])?(id|uuid)|id[\s_].*|index|unnamed(: ?\d+)?|)|.*[a-z]I[dD]")
_PARSERS = {"number": parse_numbers, "date": parse_dates}

Feature = tuple[Column, Parsed]


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def choose_features(table: Table, taken: set[int], notes: list[str]) -> list[Feature]:
    """Every column that can teach something, except the places `taken`. What was decided goes into `notes`."""
    features: list[Feature] = []
    left_out: list[tuple[str, str]] = []
    for place, name in enumerate(table.columns):
        if place in taken:
            continue
        if is_id(name):
            if name or any(table.cells(place)):
                left_out.append((name or f"column {place + 1}", "an ID" if name else "no name"))
            continue
        column, parsed = _guess(table, table.place(name, exact_first=True), notes)
        if why := _useless(column, parsed.checked()):
            left_out.append((name, why))
        else:
            features.append((column, parsed))
    if others := [feature for feature in features if not _is_counter(*feature)]:
        left_out += [(column.name, "counts the rows") for column, parsed in features if _is_counter(column, parsed)]
        features = others
    reasons = some((f"{name} ({why})" for name, why in left_out), 20)
    if not features:
        raise InputError(f"{table.path} has no column to learn from." + f" Left out: {reasons}." * bool(reasons))
    if left_out:
        notes.append(f"Not features: {reasons}.")
    for kind, told in (("text", "categories"), ("date", "dates")):
        if names := [column.name for column, _ in features if column.kind == kind]:
            notes.append(f"Read as {told}: {some(names, 20)}.")
    return features


def match_features(table: Table, columns: tuple[Column, ...]) -> Iterator[Feature]:
    """Columns whose kinds are already decided, found by name."""
    if missing := [f"'{column.name}'" for column in columns if not table.find(column.name)]:
        raise InputError(
            f"{table.path} lacks {count(len(missing), 'column')} of the training data: {some(missing, 20)}. "
            f"Its columns are: {some(table.columns, 20)}."
        )
    for column in columns:
        place = table.place(column.name, exact_first=True)
        cells = table.cells(place)
        parsed = _hashed(cells) if column.kind == "text" else _PARSERS[column.kind](table, place, cells)
        if not parsed.fits:
            row = parsed.words[0]
            raise InputError(
                f"{table.where(row)}: '{cells[row]}' in '{column.name}' is not a {column.kind}, as it was in training. "
                "Leave the cell empty if the value is unknown."
            )
        parsed.checked()
        yield column, parsed


def _guess(table: Table, place: int, notes: list[str]) -> Feature:
    name, cells = table.columns[place], table.cells(place)
    numbers = parse_numbers(table, place, cells)
    if numbers.fits and not has_codes(cells):
        return Column(name, "number"), numbers
    if numbers.filled > len(numbers.words) > 0 and not numbers.fits:
        row = numbers.words[0]
        words = count(len(numbers.words), "word")
        notes.append(
            f"'{name}' is not read as numbers: it has {words}, such as '{cells[row]}' on line {table.lines[row]}."
        )
    elif numbers.words and (dates := parse_dates(table, place, cells)).fits:
        return Column(name, "date"), dates
    return Column(name, "text"), _hashed(cells)


def _hashed(cells: list[str]) -> Parsed:
    """`NA` and `None` are categories like any other, so only an empty cell is a gap."""
    plain = {cell: unicodedata.normalize("NFKC", cell).casefold() for cell in set(cells)}  # Full-width letters too.
    known = {cell: zlib.crc32(text.encode()) if text else math.nan for cell, text in plain.items()}
    return Parsed(np.array([known[cell] for cell in cells], np.float64), [])


def _useless(column: Column, values: np.ndarray) -> str | None:
    filled = values[~np.isnan(values)]
    if not len(filled):
        return "empty"
    if (values == values[0]).all():  # One value beside gaps is a tick, which can matter.
        return "always the same"
    if column.kind == "text" and len(filled) >= 10 and len(np.unique(filled)) > 0.9 * len(filled):
        return "text that hardly repeats"
    return None


def _is_counter(column: Column, parsed: Parsed) -> bool:
    values = parsed.values
    return column.kind == "number" and len(values) > 3 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
