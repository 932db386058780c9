"""Reading and writing CSV. Every cell is text: nothing is guessed to be a number or a gap."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from myna.console import some
from myna.data.files import clean_name
from myna.errors import InputError

NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?")  # Not 007, which is a name.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def column_key(name: str) -> str:
    """`File Name`, `file_name` and `FILENAME` are one column."""
    return re.sub(r"[\s_-]", "", name).casefold()


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: dict[int, list[str]]  # By line number, for messages.

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of these columns that it has."""
        spellings = {column_key(column): column for column in self.columns if column}
        return next((spellings[key] for name in names if (key := column_key(name)) in spellings), None)

    def values(self, name: str) -> list[str]:
        places = [i for i, column in enumerate(self.columns) if column_key(column) == column_key(name)]
        if not places:
            raise InputError(f"{self.path} has no column '{name}'. Its columns are: {some(self.columns, 20)}.")
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns called '{name}'. Rename all but one.")
        return [row[places[0]] for row in self.rows.values()]


def read_table(path: Path, keys: Sequence[str]) -> Table:
    """Read the table whose header is the first line with one of the `keys` columns. Lines above it are a title."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    wanted = {column_key(key) for key in keys}
    for start, line in enumerate(lines):
        for delimiter in ",;\t":
            if any(column_key(cell.strip().strip('"')) in wanted for cell in line.split(delimiter)):
                return _parse(path, lines, start, delimiter)
    raise InputError(
        f"{path} has no header with a column '{keys[0]}'. Columns may be separated by commas, semicolons or tabs."
    )


def _parse(path: Path, lines: list[str], start: int, delimiter: str) -> Table:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for row in reader:
            rows[start + reader.line_num] = [clean_name(cell) for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: broken quoting ({error}).") from None
    columns = rows.pop(min(rows))
    for line, row in rows.items():
        if any(row[len(columns) :]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {len(columns)} columns. "
                f"Put quotes around a value that holds {delimiter!r}."
            )
        row += [""] * (len(columns) - len(row))
    return Table(path, columns, {line: row for line, row in rows.items() if any(row)})


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name such as =1+1."""
    return "'" + cell if cell.startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(cell) else cell


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
