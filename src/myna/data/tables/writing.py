"""Writing CSV that a spreadsheet opens safely."""

import io
import re
from collections.abc import Mapping

import numpy as np

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?")  # Not 007, which is a name.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name such as =1+1. A file's name may not be valid Unicode."""
    cell = cell if cell.isascii() else cell.encode(errors="backslashreplace").decode()
    return "'" + cell if cell.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell) else cell


def csv_bytes(columns: Mapping[str, np.ndarray]) -> bytes:
    """None and NaN are empty cells."""
    import polars as pl

    def series(name: str, values: np.ndarray) -> pl.Series:
        if values.dtype != object:
            return pl.Series(as_text(name), values, nan_to_null=True)
        texts = {value: None if value in (None, "") else as_text(str(value)) for value in set(values)}
        return pl.Series(as_text(name), list(map(texts.__getitem__, values)), pl.String)

    frame = pl.DataFrame([series(*column) for column in columns.items()])
    frame.write_csv(file := io.BytesIO(), line_terminator="\r\n")
    return file.getvalue()
