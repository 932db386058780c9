"""The column to predict, in a table of features or a metadata.csv: classes or amounts."""

import math
import re

import numpy as np

from myna.console import some
from myna.data.dataset import Task
from myna.data.tables.numbers import Parsed, has_codes, parse_numbers
from myna.data.tables.table import Table
from myna.errors import InputError

FEW_VALUES = 20
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?!000$)0+")  # 1,000 may be a thousand.

Targets = tuple[list[str], list[float]]


def class_name(cell: str) -> str:
    """3 and 3.0 are one class: pandas writes the second where a column has gaps."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell


def read_targets(tables: list[Table], name: str, asked: str | None) -> tuple[Task, list[Targets]]:
    """The task, and each table's labels and values. A row with no target has an empty label."""
    columns = [table.values(name) for table in tables]
    if asked != "classify":
        numbers = [parse_numbers(t, t.place(name), cells) for t, cells in zip(tables, columns, strict=True)]
        if asked or _are_amounts(tables[0], name, [cell for cells in columns for cell in cells], numbers):
            return "regress", [_amounts(name, *each) for each in zip(tables, columns, numbers, strict=True)]
    names = {cell: class_name(cell) for cell in set().union(*columns)}
    return "classify", [([names[cell] for cell in cells], [math.nan] * len(cells)) for cells in columns]


def _are_amounts(table: Table, name: str, cells: list[str], numbers: list[Parsed]) -> bool:
    values = np.concatenate([parsed.values for parsed in numbers])
    distinct, uses = np.unique(values[np.isfinite(values)], return_counts=True)
    words = sum(len(parsed.words) for parsed in numbers)
    mostly = uses.sum() > words and (len(distinct) > FEW_VALUES or all(parsed.fits for parsed in numbers))
    if not mostly or has_codes(cells):
        if len(set(cells) - {""}) == sum(map(bool, cells)) > 2:
            raise InputError(
                f"Every row of {table.path} has another value of '{name}', as with an ID. "
                "Name the column of labels with --target, or pass --task classify."
            )
        return False
    codes = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1 and uses.min() > 1
    if (distinct == distinct.round()).all() and (len(distinct) <= FEW_VALUES or codes):
        for parsed in numbers:
            parsed.checked()
        raise InputError(
            f"The column '{name}' in {table.path} holds a few whole numbers ({some(f'{v:.15g}' for v in distinct)}). "
            "Pass --task classify if they are classes, or --task regress if they are amounts."
        )
    return True


def _amounts(name: str, table: Table, cells: list[str], parsed: Parsed) -> Targets:
    if parsed.words:
        row = parsed.words[0]
        raise InputError(
            f"{table.where(row)}: '{cells[row]}' in '{name}' is not a number. "
            "Correct it, or pass --task classify if the column holds classes."
        )
    values = parsed.checked().tolist()
    return ["" if math.isnan(value) else cell for cell, value in zip(cells, values, strict=True)], values
