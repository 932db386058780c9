"""Reading and writing CSV. Every cell is text: nothing is guessed to be a number or a gap."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from myna.console import some
from myna.data.dataset import SPLIT_NAMES, Split
from myna.data.files import clean_name
from myna.data.tables.header import HEAD_LINES, column_key, find_header, looks_like_data
from myna.errors import InputError

MOST_BYTES = 10**9
MOST_ROWS = 5_000_000
MOST_CELLS = 50_000_000
NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?")  # Not 007, which is a name.
_CHUNK_ROWS = 500
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_OTHER_FORMATS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers", ".parquet", ".feather", ".arrow"}


def is_table(path: Path) -> bool:
    """Also true of the formats that `read_table` asks the user to save as CSV."""
    return is_csv(path) or path.suffix.lower() in _OTHER_FORMATS


def is_csv(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    delimiter: str
    lines: Sequence[int]  # Of each row, for messages.
    chunks: list[list[str]]  # For each column, runs of cells joined by NUL: a tenth of the memory of separate strings.

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of these columns that it has."""
        spellings = {column_key(column): column for column in self.columns if column}
        return next((spellings[key] for name in names if (key := column_key(name)) in spellings), None)

    def place(self, name: str, exact_first: bool = False) -> int:
        """With `exact_first`, the columns `t` and `T` can both be used."""
        places = [i for i, column in enumerate(self.columns) if column == name] if exact_first else []
        places = places or [i for i, column in enumerate(self.columns) if column_key(column) == column_key(name)]
        if not places:
            raise InputError(f"{self.path} has no column '{name}'. Its columns are: {some(self.columns, 20)}.")
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns called '{name}'. Rename all but one.")
        return places[0]

    def cells(self, place: int, first_rows_only: bool = False) -> list[str]:
        text = "\0".join(self.chunks[place][: 2 if first_rows_only else None])
        return list(map(str.strip if text.isascii() else clean_name, text.split("\0"))) if self.lines else []

    def values(self, name: str) -> list[str]:
        return self.cells(self.place(name))

    def splits(self) -> list[Split] | None:
        """What the `split` column says, if there is one."""
        if not self.find("split"):
            return None
        values = self.values("split")
        known = {value: SPLIT_NAMES.get(value.casefold()) for value in dict.fromkeys(values)}
        for value, split in known.items():
            if not split:
                where = self.where(values.index(value))
                raise InputError(f"{where}: the split '{value}' is not train, validation or test.")
        return [split for value in values if (split := known[value])]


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
        lines = array("q")
        chunks: list[list[str]] = [[] for _ in columns]
        rows = _rows(path, file, columns, delimiter, above, lines)
        while chunk := list(islice(rows, _CHUNK_ROWS)):
            if len(lines) > MOST_ROWS or len(lines) * len(columns) > MOST_CELLS:
                raise InputError(f"{path} is over the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} cells.")
            for column, cells in zip(chunks, zip(*chunk, strict=True), strict=True):
                column.append("\0".join(cells))
                if column[-1].count("\0") >= len(cells):
                    raise InputError(f"{path} holds NUL bytes, so it is not text. Save it as 'CSV UTF-8'.")
    return Table(path, columns, delimiter, lines, chunks)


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
    path: Path, file: TextIO, columns: list[str], delimiter: str, above: int, lines: "array[int]"
) -> Iterator[list[str]]:
    """The data rows, all of the header's width. Their line numbers go into `lines`."""
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = len(columns)
    try:
        for row in reader:
            # In a single column, "" is how a gap is written. Files that were joined repeat their header.
            if not row or (width > 1 and (row == columns or not any(map(str.strip, row)))):
                continue
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{path}, line {above + reader.line_num}: {len(row)} cells under {width} columns. "
                        f"Put quotes around a value that holds {delimiter!r}."
                    )
                row = row[:width] + [""] * (width - len(row))
            lines.append(above + reader.line_num)
            yield row
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num}: broken quoting ({error}).") from None


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name such as =1+1."""
    return "'" + cell if cell.startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(cell) else cell


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
