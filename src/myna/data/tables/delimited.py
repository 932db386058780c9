"""Reading delimited text, such as CSV, into a table.

The standard library splits the lines. Polars' reader is quicker, but stops at a stray quote, as in 5" pipe, and at a
space before a quoted cell, and cannot say which line a row came from.
"""

import csv
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from myna.data.tables import limits
from myna.data.tables.header import HEAD_LINES, Header, find_header, split_lines
from myna.data.tables.printed import as_delimited, without_footer
from myna.data.tables.r_text import as_plain_csv, is_from_r
from myna.data.tables.table import Table, cleaned
from myna.data.tables.text_file import lines_of, read_utf8
from myna.errors import InputError

_CHUNK_CELLS = 100_000
_setting_limit = threading.Lock()


def read_delimited(path: Path, keys: Sequence[str], header_only: bool) -> list[Table]:
    lines = as_delimited(path, lines_of(without_footer(read_utf8(path))))
    head = list(islice(lines, HEAD_LINES))
    with _long_cells():
        if not (header := find_header(head, keys)):
            return []
        reader = split_lines(head[header.start :], header.delimiter)
        next(reader)
        above = header.start + reader.line_num
        body: Iterable[str] = () if header_only else chain(head[above:], lines)
        if is_from_r(head[header.start :], header.delimiter):
            body = as_plain_csv(body, header.delimiter)
        return [_table(path, header, body, above)]


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit is the whole process's, so the caller's is put back."""
    with _setting_limit:
        usual = csv.field_size_limit(limits.MOST_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(usual)


def _table(path: Path, header: Header, body: Iterable[str], above: int) -> Table:
    places, width = array("q"), len(header.names)
    series = [pl.Series(str(place), [], pl.String) for place in range(width)]
    rows = _rows(path, header, body, above, places)
    while chunk := list(islice(rows, _CHUNK_CELLS // width + 1)):
        limits.check_shape(path, len(places) // 2, width)
        cells = pl.Series(list(chain.from_iterable(chunk)), dtype=pl.String)
        for place, column in enumerate(series):
            column.append(cells.gather_every(width, place))
    numbers, lines = np.array(places, np.int64).reshape(-1, 2).T
    frame = pl.DataFrame([cleaned(column.rechunk()) for column in series])
    return Table(str(path), header.names, numbers, frame, lines, header.delimiter)


def _rows(path: Path, header: Header, body: Iterable[str], above: int, places: "array[int]") -> Iterator[list[str]]:
    """The data rows, all of the header's width. The number and the line of each go into `places`."""
    _, delimiter, names = header
    reader, width, number = split_lines(body, delimiter, strict=True), len(names), -1
    try:
        for row in reader:
            # In a single column, "" is how a missing value is written.
            if not row or (width > 1 and len(row) == 1 and not row[0].strip()):
                continue
            number += 1
            if width > 1 and (row == names or not (row[0].strip() or any(map(str.strip, row)))):
                continue  # Empty, or joined files repeat their header.
            if len(row) != width:
                # Between spaces an empty cell leaves no trace, and the later ones would shift.
                if delimiter == " " or any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{path}, line {above + reader.line_num}: {len(row)} cells under {width} columns. "
                        f"Put quotes around a value that holds {delimiter!r}."
                    )
                row = row[:width] + [""] * (width - len(row))
            places.extend((number, above + reader.line_num))
            yield row
    except csv.Error as error:
        line = (places[-1] if places else above) + 1  # An open quote shows only at the end of the file.
        raise InputError(f"{path}, line {line}: broken quoting ({error}).") from None
