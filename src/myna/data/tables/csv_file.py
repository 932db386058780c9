"""Reading a CSV file into a table.

The standard library splits the lines. Polars' reader is quicker, but stops at a stray quote, as in 5" pipe, and at a
space before a quoted cell, and cannot say which line a row came from.
"""

import csv
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from myna.data.files import clean_name
from myna.data.tables.header import HEAD_LINES, column_key, find_header, looks_like_data
from myna.data.tables.table import Table, cleaned
from myna.errors import InputError

MOST_BYTES = 10**9
MOST_ROWS = 5_000_000
MOST_CELLS = 50_000_000
_CHUNK_CELLS = 100_000
_OTHER_FORMATS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers", ".parquet", ".feather", ".arrow"}


def is_table(path: Path) -> bool:
    """Also true of the formats that `read_table` asks the user to save as CSV."""
    return is_csv(path) or path.suffix.lower() in _OTHER_FORMATS


def is_csv(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def has_column(path: Path, name: str) -> bool:
    """Looks only at the top of the file."""
    with _opened(path) as file:
        header = _header(file, [name])
    return bool(header and column_key(name) in map(column_key, header[0]))


def read_table(path: Path, keys: Sequence[str] = (), required: bool = True) -> Table:
    """Read a table. The `keys` are columns that mark its header; if `required`, it must have one of them."""
    with _opened(path) as file:
        columns, delimiter, above = _header(file, keys) or ([], ",", 0)
        if not set(map(column_key, keys)).intersection(map(column_key, columns)):
            advice = "Columns may be separated by commas, semicolons or tabs."
            if keys and required:
                raise InputError(f"{path} has no header with a column '{keys[0]}'. {advice}")
            if looks_like_data(columns):
                raise InputError(
                    f"{path} has no header as wide as its rows. Give each column a name, and put quotes around values "
                    f"that hold the separator. {advice}"
                )
        places = array("q")
        series = [pl.Series(str(place), [], pl.String) for place in range(len(columns))]
        rows = _rows(path, file, columns, delimiter, above, places)
        while chunk := list(islice(rows, _CHUNK_CELLS // len(columns) + 1)):
            if (length := len(places) // 2) > MOST_ROWS or length * len(columns) > MOST_CELLS:
                raise InputError(f"{path} is over the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} cells.")
            for column, cells in zip(series, zip(*chunk, strict=True), strict=True):
                column.append(pl.Series(cells, dtype=pl.String))
    if any(column.str.contains("\0", literal=True).any() for column in series):
        raise InputError(f"{path} holds NUL bytes, so it is not text. Save it as 'CSV UTF-8'.")
    numbers, lines = np.array(places, np.int64).reshape(-1, 2).T
    return Table(str(path), columns, numbers, pl.DataFrame([cleaned(c.rechunk()) for c in series]), lines, delimiter)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"Myna does not read {path.suffix} files. Save {path} as CSV ('CSV UTF-8' in Excel).")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES / 1e9:g} GB for a table. Take a sample of its rows.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _header(file: TextIO, keys: Sequence[str]) -> tuple[list[str], str, int] | None:
    """The names, the delimiter and the number of lines up to the data, where the file is left."""
    head = list(islice(file, HEAD_LINES))
    if not (found := find_header(head, keys)):
        return None
    start, delimiter = found
    reader = csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True)
    columns = list(map(clean_name, next(reader)))
    file.seek(0)
    above = sum(1 for _ in islice(file, start + reader.line_num))
    return columns, delimiter, above


def _rows(
    path: Path, file: TextIO, columns: list[str], delimiter: str, above: int, places: "array[int]"
) -> Iterator[list[str]]:
    """The data rows, all of the header's width. The number and the line of each go into `places`."""
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    width, number = len(columns), -1
    try:
        for row in reader:
            # In a single column, "" is how a missing value is written.
            if not row or (width > 1 and len(row) == 1 and not row[0].strip()):
                continue
            number += 1
            if width > 1 and (row == columns or not any(map(str.strip, row))):  # Joined files repeat their header.
                continue
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{path}, line {above + reader.line_num}: {len(row)} cells under {width} columns. "
                        f"Put quotes around a value that holds {delimiter!r}."
                    )
                row = row[:width] + [""] * (width - len(row))
            places.extend((number, above + reader.line_num))
            yield row
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num}: broken quoting ({error}).") from None
