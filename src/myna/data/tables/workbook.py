"""Reading the sheets of an Excel or OpenDocument workbook into tables."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.files import clean_name
from myna.data.tables import limits
from myna.data.tables.header import HEAD_LINES, choose_header
from myna.data.tables.in_memory import table_of_columns
from myna.data.tables.table import Table
from myna.errors import InputError


def read_workbook(path: Path, keys: Sequence[str], header_only: bool) -> list[Table]:
    """A table for each visible sheet that is not empty."""
    import python_calamine as calamine

    tables = []
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                limits.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with calamine.load_workbook(path) as book:
            shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            for name in (sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown):
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                limits.check_shape(path, sheet.height, sheet.width)
                rows = sheet.to_python(nrows=HEAD_LINES if header_only else None)
                if sheet.start and (table := _table(path, rows, sheet.start[0], keys)) is not None:
                    tables.append(replace(table, sheet=name))
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again, without a password.") from None
    return tables if len(tables) < 2 else [replace(t, source=f"{path}, sheet '{t.sheet}'") for t in tables]


def _table(path: Path, rows: list[list[Any]], above: int, keys: Sequence[str]) -> Table | None:
    head = (
        [clean_name("" if (value := _value(cell)) is None else str(value)) for cell in row] for row in rows[:HEAD_LINES]
    )
    if not (header := choose_header({"": {i: row for i, row in enumerate(head) if any(row)}}, keys)):
        return None
    first = header.start + 1
    kept = [i for i in range(first, len(rows)) if rows[i] != rows[header.start] and any(c != "" for c in rows[i])]
    columns = ((name, [_value(rows[i][place]) for i in kept]) for place, name in enumerate(header.names))
    places = np.array(kept, np.int64)
    return replace(table_of_columns(columns, str(path)), numbers=places - first, lines=places + above + 1)


def _value(cell: object) -> object:
    """A workbook stores whole numbers as floats too."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell
