"""The column to predict: classes or amounts."""

import re
from dataclasses import replace

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import Dataset, LabelFormat, ReadOptions
from myna.data.files import class_name
from myna.data.tables.numbers import NumberReadings, has_codes
from myna.data.tables.readings import is_missing
from myna.data.tables.table import Table, factorise
from myna.data.targets import Labels, Numbers, Targets
from myna.errors import InputError
from myna.messages import option
from myna.text import some

FEW_VALUES = 20
_NO_WORD = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?|true|false", re.IGNORECASE)  # 007 is a name.

Column = list[tuple[Table, int]]  # Its place in each table.


def with_targets(dataset: Dataset, tables: list[Table], name: str, options: ReadOptions, ask: bool = True) -> Dataset:
    """Add a column of the tables as the targets, and skip the examples that have none.

    A few whole numbers may be classes or amounts. Without `ask` they are classes.
    """
    column = [(table, table.place(name)) for table in tables]
    targets, missing, decimal = _READERS[options.targets or _target_type(column, ask)](column, options.label_format)
    if missing.all() and dataset.unit == "row":
        raise InputError(f"The column '{name}' of {tables[0].source} is empty.")
    return replace(dataset, targets=targets, label_format=LabelFormat(name, decimal)).skip(missing, "no label")


def _labels(column: Column, _: LabelFormat) -> tuple[Targets, np.ndarray, None]:
    names = class_names(column)
    return Labels(names), names == "", None


def class_names(column: Column) -> np.ndarray:
    """Each row's class, or "" for none. `NA` is a class among words, and missing among numbers or true and false."""
    parts = [factorise(table.cells(place)) for table, place in column]
    names = {cell: class_name(cell) for distinct, _ in parts for cell in distinct}
    filled = [name for name in names.values() if not is_missing(name)]
    if filled and all(map(_NO_WORD.fullmatch, filled)):
        first = {name.casefold(): name for name in reversed(filled)}  # R's TRUE is pandas' True.
        names = {cell: first.get(name.casefold(), "") for cell, name in names.items()}
    return np.concatenate([objects(map(names.__getitem__, distinct))[places] for distinct, places in parts])


def _numbers(column: Column, known: LabelFormat) -> tuple[Targets, np.ndarray, str | None]:
    parts = [NumberReadings(table, place) for table, place in column]
    for part in parts:
        if len(part.words):
            raise InputError(
                f"{part.quote(part.words[0])} is not a number. "
                f"Correct it, or pass {option('task', 'classify')} if the column holds classes."
            )
        part.unit()
    decimal = known.decimal or parts[0].infer()
    values = np.concatenate([part.under(decimal if decimal and not part.proven() else part.infer()) for part in parts])
    return Numbers(values, column[0][0].names[column[0][1]]), np.isnan(values), decimal


_READERS = {Labels: _labels, Numbers: _numbers}


def _target_type(column: Column, ask: bool) -> type[Targets]:
    table, name = column[0][0], column[0][0].names[column[0][1]]
    parts, classify = [NumberReadings(*each) for each in column], option("task", "classify")
    values = np.concatenate([part.under(mark) if (mark := part.infer()) else np.fmin(*part.values) for part in parts])
    distinct, uses = np.unique(values[np.isfinite(values)], return_counts=True)
    words = sum(len(part.words) for part in parts)
    mostly = uses.sum() > words and (len(distinct) > FEW_VALUES or all(part.fits for part in parts))
    if not mostly or any(has_codes(*each) for each in column):
        cells = [cell for each, place in column for cell in each.cells(place).to_list() if cell]
        if len(set(cells)) == len(cells) > 2:
            raise InputError(
                f"Every row of {table.source} has another value of '{name}', as with an ID. "
                f"Name the column of labels with {option('target')}, or pass {classify}."
            )
        return Labels
    codes = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1 and uses.min() > 1
    if not ((distinct == distinct.round()).all() and (len(distinct) <= FEW_VALUES or codes)):
        return Numbers
    if not ask:
        return Labels
    raise InputError(
        f"The column '{name}' in {table.source} holds a few whole numbers ({some(f'{v:.15g}' for v in distinct)}). "
        f"Pass {classify} if they are classes, or {option('task', 'regress')} if they are amounts."
    )
