"""JSON that is really a table: one object on each line, a list of objects, or a map from photos to labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.files import read_lines
from myna.data.formats.parsing import parse_json, raw_text, read_json
from myna.data.tables.in_memory import table_of
from myna.data.tables.table import Table
from myna.errors import InputError

Records = list[dict[str, Any]]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*\{|\{\s*"[^"]*"\s*:\s*[^\s\[{])')


def read_json_table(path: Path, mapped: str) -> tuple[Table, Records] | None:
    """The flat values as a table, and the records with their nested ones. None for another kind of JSON.

    `mapped` names the column of a map's values.
    """
    lines = None
    if path.suffix.lower() != ".json":
        rows = {number: parse_json(line, f"{path}, line {number}") for number, line in read_lines(path).items()}
        if wrong := next((number for number, row in rows.items() if not isinstance(row, dict)), None):
            raise InputError(f"{path}, line {wrong} is not a JSON object.")
        records, lines = list(rows.values()), np.array(list(rows))
    elif not _START.match(raw_text(path, 4096)):
        return None
    elif isinstance(records := read_json(path), dict):
        records = [{"file_name": name, mapped: value} for name, value in records.items()]
    if not records or not all(isinstance(record, dict) for record in records):
        return None
    nested = {key for record in records for key, value in record.items() if _is_nested(value)}
    flat = [{key: _cell(value) for key, value in record.items() if key not in nested} for record in records]
    if not any(flat):
        return None
    try:
        return replace(table_of(flat, str(path)), lines=lines), records
    except (UnicodeError, OverflowError) as error:  # JSON can spell half of a character, and numbers of any size.
        raise InputError(f"{path} holds a value that no table can: {error}.") from None


def _is_nested(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict | list) for v in value))


def _cell(value: object) -> object:
    return ";".join(map(str, value)) if isinstance(value, list) else value
