"""Finding a table's header and its delimiter, below whatever title the file starts with."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from myna.data.files import clean_name
from myna.errors import InputError

if TYPE_CHECKING:
    from _csv import Reader

HEAD_LINES = 200
_QUOTED = r'"[^"]*"'
_DELIMITERS = "\t;,|"  # Among equals the first wins, since commas also occur inside numbers.
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_FIGURE = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")

Records = dict[int, list[str]]  # The rows that are not blank, by the index of their first line.


class Header(NamedTuple):
    start: int
    delimiter: str
    names: list[str]


def column_key(name: str) -> str:
    """`File Name`, `file_name` and `FILENAME` are one column."""
    return re.sub(r"[\s_-]", "", name).casefold()


def count_keys(names: Iterable[str], keys: Iterable[str]) -> int:
    wanted = set(map(column_key, keys))
    return len(wanted.intersection(map(column_key, names))) if wanted else 0


def split_lines(lines: Iterable[str], delimiter: str, strict: bool = False) -> "Reader":
    if delimiter == " ":  # Spaces at the end of a line are no further cell.
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_header(lines: list[str], keys: Sequence[str]) -> Header | None:
    """The header among the first lines of a text file. Row names get a column without a name."""
    return choose_header({delimiter: _records(lines, delimiter) for delimiter in _delimiters(lines)}, keys)


def choose_header(readings: dict[str, Records], keys: Sequence[str]) -> Header | None:
    """The row with the most `keys`, or else the first that spans the table, given the rows under each delimiter."""
    named = [
        ((found, -start, len(row)), Header(start, delimiter, row))
        for delimiter, records in readings.items()
        for start, row in records.items()
        if (found := count_keys(row, keys))
    ]
    if named:
        return max(named, key=lambda entry: entry[0])[1]
    delimiter = max(readings, key=lambda delimiter: _regularity(readings[delimiter]))
    first = _first_full_row(readings[delimiter])
    return None if first is None else Header(first, delimiter, readings[delimiter][first])


def check_header(source: object, names: list[str], keys: Sequence[str]) -> None:
    if not count_keys(names, keys) and looks_like_data(names):
        raise InputError(
            f"{source} has no header as wide as its rows. Give each column a name (a database client must be told to "
            "export them), and put quotes around values that hold the separator."
        )


def looks_like_data(row: list[str]) -> bool:
    """Whole numbers beside names may be names themselves, such as years."""
    figures = [cell for cell in row if _FIGURE.fullmatch(cell)]
    return len(figures) == sum(map(bool, row)) or not all(map(str.isdecimal, figures))


def _delimiters(lines: list[str]) -> str:
    """Spaces are also in names and titles, so they separate cells only where nothing else could."""
    if lines and (hint := _EXCELS_HINT.fullmatch(lines[0])):
        return hint[1]
    if lines and re.fullmatch(rf"{_QUOTED}( {_QUOTED})+\s*", lines[0]):
        return " "
    if not set(re.sub(_QUOTED, "", "".join(lines))).isdisjoint(_DELIMITERS):
        return _DELIMITERS
    widths = set(map(len, _records(lines, " ").values()))
    return " " + _DELIMITERS if len(widths) == 1 and widths != {1} else _DELIMITERS


def _records(lines: list[str], delimiter: str) -> Records:
    """Each line is read afresh, so that a stray quote in a title does not swallow the header."""
    records = {}
    for start in range(len(lines)):
        row = next(split_lines(lines[start:], delimiter))
        if any(row := list(map(clean_name, row))) and not _EXCELS_HINT.fullmatch(lines[start]):
            records[start] = row
    if _has_row_names(lines, records, delimiter):
        records[min(records)].insert(0, "")
    return records


def _has_row_names(lines: list[str], records: Records, delimiter: str) -> bool:
    """R's write.table and pandas' to_string begin each row with its name, and leave that column out of the header.

    An unquoted decimal comma also gives each row one cell too many, so the first cells must look like row names.
    """
    if len(records) < 2:
        return False
    (header, *rows), (first, second, *_) = records.values(), records
    # Most, since each line of a cell that has several is a record here.
    rows = [row for row in rows if len(row) == len(header) + 1]
    if 2 * len(rows) < len(records) or not any(row[-1] for row in rows) or not any(map(_FIGURE.fullmatch, rows[0])):
        return False
    names = [row[0] for row in rows]
    is_quoted = lines[first].startswith('"') and lines[second].startswith('"')
    counts = len(names) > 2 and any(names == [str(i + start) for i in range(len(names))] for start in (0, 1))
    is_plain = delimiter == "\t" and len(header) > 1
    return second == first + 1 and len(set(names)) == len(names) and (is_quoted or counts or is_plain)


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
