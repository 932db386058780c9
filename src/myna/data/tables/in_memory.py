"""Tables in memory: pandas, Polars and Arrow tables, lists of dicts, and NumPy matrices."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from myna.data.files import clean_name
from myna.data.tables.header import column_key
from myna.data.tables.table import Table, cleaned, spelled
from myna.errors import InputError

_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def table_of(data: Any, source: str = "the table") -> Table:
    """A data frame's named index counts as a column."""
    levels = [name for name in data.index.names if name and name not in data] if _is_pandas(data) else []
    return table_of_columns(
        [*((name, data.index.get_level_values(name)) for name in levels), *named_columns(data)], source
    )


def table_of_columns(columns: Iterable[tuple[object, Any]], source: str) -> Table:
    named = [(clean_name(str(name)), _series(values)) for name, values in columns]
    if len({len(column) for _, column in named}) > 1:
        raise InputError(f"The columns of {source} differ in length.")
    frame = pl.DataFrame([column.alias(str(place)) for place, (_, column) in enumerate(named)])
    return Table(source, [name for name, _ in named], np.arange(len(frame)), frame)


def named_columns(data: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return ((f"x{place}", column) for place, column in enumerate(data.T))
    if isinstance(data, list):
        return _columns_of_rows(data)
    if isinstance(data, Mapping) or _is_pandas(data):
        return data.items()
    return pl.DataFrame(data).to_dict().items()


def _columns_of_rows(rows: list[Mapping[Any, Any]]) -> Iterable[tuple[object, Any]]:
    """Rows may spell a key differently. Two spellings are two columns only if some row has both."""
    spellings: dict[str, list[object]] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        spellings.setdefault(column_key(str(name)), []).append(name)
    for names in spellings.values():
        if len(names) > 1 and all(sum(name in row for name in names) < 2 for row in rows):
            yield names[0], [next((row[name] for name in names if name in row), None) for row in rows]
        else:
            yield from ((name, [row.get(name) for row in rows]) for name in names)


def _is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return bool(pandas and isinstance(value, pandas.DataFrame | pandas.Series | pandas.Index))


def _series(values: Any) -> pl.Series:
    """Numbers stay numbers, durations become seconds, and all else becomes text."""
    if _is_pandas(values):  # Polars' own conversion needs pyarrow, and refuses columns of mixed types.
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
            return _series(values.to_numpy())
        column = _series(np.where(values.isna(), None, values.to_numpy(object)))
        return _as_text(column).cast(pl.Categorical) if values.dtype.name == "category" else column
    if hasattr(values, "to_pylist"):  # Arrow's arrays, whose items are wrapped.
        values = pl.Series(values)
    elif hasattr(values, "__array__") and not isinstance(values, pl.Series):  # Tensors too.
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return pl.Series(np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None))
    if isinstance(values, pl.Series):
        if values.dtype.is_numeric():
            return values
        if values.dtype in (pl.Categorical, pl.Enum):
            return _as_text(values).cast(pl.Categorical)
        if values.dtype in (pl.String, pl.Date, pl.Datetime):
            return _as_text(values)
        values = values.to_list()
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)
    cells = [None if cell is pandas_missing or (isinstance(cell, float) and cell != cell) else cell for cell in values]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and all(issubclass(kind, timedelta | np.timedelta64) for kind in kinds):
        return pl.Series(np.array(cells, "timedelta64[us]") / np.timedelta64(1, "s"))
    if kinds and bool not in kinds and all(issubclass(kind, Real | Decimal) for kind in kinds):
        if not all(issubclass(kind, Integral) for kind in kinds):
            return pl.Series(np.array(cells, np.float64))
        if all(abs(int(cell)) < 2**63 for cell in cells if cell is not None):
            return pl.Series([cell if cell is None else int(cell) for cell in cells], dtype=pl.Int64)
    return cleaned(pl.Series(cells if kinds == {str} else list(map(spell, cells)), dtype=pl.String))


def _as_text(column: pl.Series) -> pl.Series:
    return cleaned(spelled(column))


def spell(cell: object) -> str | None:
    if isinstance(cell, float | np.floating | Decimal):
        text = None if np.isnan(float(cell)) else repr(float(cell)).removesuffix(".0")
        # A number among texts must keep its value under any decimal mark.
        return text + "0" if text and _MAY_BE_THOUSANDS.fullmatch(text) else text
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
    return None if cell is None else str(cell)
