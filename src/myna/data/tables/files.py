"""Reading a file of any type into tables."""

from collections.abc import Callable, Sequence
from pathlib import Path

from myna.data.tables import limits
from myna.data.tables.delimited import read_delimited
from myna.data.tables.header import check_header, count_keys
from myna.data.tables.table import Table
from myna.data.tables.text_file import COMPRESSIONS
from myna.data.tables.typed_files import read_columnar, read_json_lines
from myna.data.tables.workbook import read_workbook
from myna.errors import InputError
from myna.text import some

# Takes the path, the keys that mark the header, and whether only the header is wanted.
Reader = Callable[[Path, Sequence[str], bool], list[Table]]

_ANY_TEXT = (".txt", ".dat", ".rpt")  # Also notes, lists of names and YOLO's labels.
_TEXT_READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", *_ANY_TEXT), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
}
_READERS: dict[str, Reader] = {
    **{ending + compression: reader for ending, reader in _TEXT_READERS.items() for compression in ("", *COMPRESSIONS)},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq", ".feather", ".arrow"), read_columnar),
}


def is_table(path: Path) -> bool:
    """Whether a file that the user names is read as a table. In a folder, a .txt file may be anything."""
    return _ending(path) in _READERS and not path.name.startswith("~$")  # Excel's lock on a workbook that is open.


def is_surely_table(path: Path) -> bool:
    """Whether the name alone shows that the file is a table: CSV or any other type but plain text."""
    return is_table(path) and not _ending(path).startswith(_ANY_TEXT)


def has_column(path: Path, name: str) -> bool:
    """Parses only the top of the file."""
    return any(table.find(name) is not None for table in _read(path, [name], header_only=True))


def read_table(path: Path, keys: Sequence[str] = (), required: bool = True) -> Table:
    """Read a table. The `keys` are columns that mark its header; if `required`, it must have one of them."""
    if keys and required and not any(has_column(path, key) for key in keys):
        raise InputError(f"{path} has no header with a column '{keys[0]}'.")
    return only_table(path, read_tables(path, keys))


def only_table(path: Path, sheets: list[Table]) -> Table:
    if len(sheets) > 1:
        raise InputError(f"{path} holds several tables ({some(table.sheet for table in sheets)}). Save one by itself.")
    return sheets[0]


def read_tables(path: Path, keys: Sequence[str] = ()) -> list[Table]:
    """A file's table. Of a workbook, the sheets that have rows and the most `keys`."""
    if not (tables := _read(path, keys, header_only=False)):
        raise InputError(f"{path} is empty: it has no header and no rows.")
    ranks = [(bool(len(table)), count_keys(table.names, keys)) for table in tables]
    tables = [table for table, rank in zip(tables, ranks, strict=True) if rank == max(ranks)]
    if len(tables) == 1 and (tables[0].delimiter or tables[0].sheet):
        check_header(tables[0].source, tables[0].names, keys)
    return tables


def _read(path: Path, keys: Sequence[str], header_only: bool) -> list[Table]:
    limits.check_bytes(path, path.stat().st_size)
    return _READERS.get(_ending(path), read_delimited)(path, keys, header_only)


def _ending(path: Path) -> str:
    """Such as .csv or .csv.gz."""
    return "".join(path.suffixes[-2:] if path.suffix.lower() in COMPRESSIONS else path.suffix).lower()
