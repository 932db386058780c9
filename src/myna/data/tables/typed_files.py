"""Reading files whose columns have names and types: JSON Lines, Parquet and Feather."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from myna.data.tables import limits
from myna.data.tables.dates import MILLISECONDS_A_DAY
from myna.data.tables.header import HEAD_LINES
from myna.data.tables.in_memory import table_of
from myna.data.tables.table import Table, spelled
from myna.data.tables.text_file import lines_of, read_utf8
from myna.errors import InputError


def read_json_lines(path: Path, _: Sequence[str], header_only: bool) -> list[Table]:
    rows, lines, names = [], [], set[str]()
    for number, line in enumerate(islice(lines_of(read_utf8(path)), HEAD_LINES if header_only else None), 1):
        if line.isspace():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise InputError(f'{path}, line {number} is not a JSON object. Write one on each line: {{"area": 85}}.')
        rows.append(row)
        lines.append(number)
        names.update(row)
        limits.check_shape(path, len(rows), len(names))
    if not names:
        return []
    try:
        table = table_of(rows, str(path))
    except UnicodeEncodeError as error:
        raise InputError(f"{path} holds half of a character, {error.object[error.start]!a}. Remove it.") from None
    return [replace(table, frame=pl.DataFrame(list(map(_with_dates, table.frame))), lines=np.array(lines))]


def _with_dates(column: pl.Series) -> pl.Series:
    """pandas writes a date as milliseconds since 1970. No other large numbers are all whole days."""
    if column.dtype == pl.Int64 and (column % MILLISECONDS_A_DAY == 0).all() and (column.abs() > 10**11).any():
        return spelled((column // MILLISECONDS_A_DAY).cast(pl.Date, strict=False))
    return column


def read_columnar(path: Path, _: Sequence[str], header_only: bool) -> list[Table]:
    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    with path.open("rb") as file:  # Polars would take brackets in a path for a pattern.
        try:
            scan = pl.scan_parquet(file) if is_parquet else pl.scan_ipc(file)
            limits.check_shape(path, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
            frame = (scan.head(0) if header_only else scan).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            kind, cause = "Parquet" if is_parquet else "Feather", str(error).partition("\n")[0]
            raise InputError(f"Cannot read {path} as {kind}: {cause}. Save it again.") from None
    limits.check_bytes(path, frame.estimated_size())
    return [table_of(frame, str(path))] if frame.width else []
