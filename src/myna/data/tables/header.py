"""Finding a table's header and its delimiter, below whatever title the file starts with."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from myna.data.files import clean_name

HEAD_LINES = 200
_DELIMITERS = "\t;,"  # Among equals the first wins, since commas also occur inside numbers.
_FIGURE = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")

Records = dict[int, list[str]]


def column_key(name: str) -> str:
    """`File Name`, `file_name` and `FILENAME` are one column."""
    return re.sub(r"[\s_-]", "", name).casefold()


def find_header(lines: list[str], keys: Sequence[str]) -> tuple[int, str] | None:
    """The header's index and delimiter: the line with the most `keys`, or else the first that spans the table."""
    readings = {delimiter: _records(lines, delimiter) for delimiter in _DELIMITERS}
    wanted = {column_key(key) for key in keys}
    named = [
        ((found, -start, len(row)), start, delimiter)
        for delimiter, records in readings.items()
        for start, row in records.items()
        if wanted and (found := len(wanted.intersection(map(column_key, row))))
    ]
    if named:
        return max(named, key=lambda entry: entry[0])[1:]
    delimiter = max(readings, key=lambda delimiter: _regularity(readings[delimiter]))
    first = _first_full_row(readings[delimiter])
    return None if first is None else (first, delimiter)


def looks_like_data(row: list[str]) -> bool:
    """Whole numbers beside names may be names themselves, such as years."""
    figures = [cell for cell in row if _FIGURE.fullmatch(cell)]
    return len(figures) == sum(map(bool, row)) or not all(map(str.isdecimal, figures))


def _records(lines: list[str], delimiter: str) -> Records:
    """Each line is read afresh, so that a stray quote in a title does not swallow the header."""
    records = {}
    for start in range(len(lines)):
        try:
            row = next(csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        if any(row := list(map(clean_name, row))):
            records[start] = row
    return records


def _regularity(records: Records) -> int:
    return max(Counter(len(row) for row in records.values() if len(row) > 1).values(), default=0)


def _first_full_row(records: Records) -> int | None:
    if not records:
        return None
    reach = {start: max(i for i, cell in enumerate(row, 1) if cell) for start, row in records.items()}
    widths = Counter(reach.values())
    width = max(widths, key=lambda width: (widths[width], width))
    full = [start for start, row in records.items() if reach[start] >= width and 2 * sum(map(bool, row)) >= width]
    has_figures = {start: any(map(_FIGURE.fullmatch, records[start])) for start in full}
    for start, below in pairwise(full):
        # A title may be as wide as the table. It then stands apart from a row of names above the numbers.
        apart = below - 1 not in records or reach[start] != reach[below]
        names = all(records[below][1 : reach[below]]) and not has_figures[below]
        body = [has_figures[other] for other in full if other > below]
        if not (apart and names and body and all(body)):
            return start
    return full[-1] if full else None
