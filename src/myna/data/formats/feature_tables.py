"""The reader for tables of features, where each row is an example."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import SPLIT_NAMES, SPLITS, Dataset, ReadOptions, Remark, Split, all_training
from myna.data.formats.pairing import words
from myna.data.tables.dates import DateReadings
from myna.data.tables.files import only_table, read_tables
from myna.data.tables.header import column_key
from myna.data.tables.numbers import NumberReadings
from myna.data.tables.readings import is_missing
from myna.data.tables.table import Rows, Table
from myna.data.tables.targets import with_targets
from myna.errors import InputError
from myna.messages import option
from myna.text import some

_TARGET_NAMES = ("label", "target", "class", "y")
_UNIT_ROWS = 20
_TOTALS = {"total", "totals", "grand total", "sum"}


def read_feature_files(root: Path, paths: list[Path], options: ReadOptions) -> Dataset:
    """Read one table, or one for each split."""
    files = {path.relative_to(root).as_posix(): path for path in paths}
    splits = _named_splits(root, list(files))
    notes = _unused(files, splits)
    tables = {name: _labelled_sheets(read_tables(files[name], options.columns), options) for name in splits}
    if len(splits) == 1 and len(sheets := tables[next(iter(splits))]) > 1:  # They are read as a folder's files are.
        tables = {str(sheet.sheet): [sheet] for sheet in sheets}
        splits = _named_splits(root, list(tables))
        notes += _unused(tables, splits)
    chosen = {name: only_table(files.get(name, root), tables[name]) for name in splits}
    notes += [f"Reading {table.source}." for table in chosen.values() if table.source not in map(str, paths)]
    target = _target(next(iter(chosen.values())), options)
    # A competition's test table comes without answers.
    labelled = {name: table for name, table in chosen.items() if table.find(target)}
    notes += [f"Not using {name}: it has no column '{target}'." for name in chosen if name not in labelled]
    prefixes = [f"{name}:" if len(splits) > 1 else "" for name in labelled]
    bodies, units = _without_units(list(labelled.values()), prefixes)
    dataset = read_features(bodies, options, prefixes, [splits[name] for name in labelled])
    return replace(dataset, source=str(root), notes=tuple(notes), skipped=(*units, *dataset.skipped))


def read_features(
    tables: list[Table],
    options: ReadOptions,
    prefixes: Sequence[str] = ("",),
    splits: Sequence[Split] = ("train",),
    groups: np.ndarray | None = None,
) -> Dataset:
    """The first table is the training one. A `split` column overrules `splits`."""
    first = tables[0]
    target, group = _target(first, options), options.group
    if group and column_key(group) == column_key(target):
        raise InputError(
            f"The column '{target}' of {first.source} cannot be both the target and the {option('group')}."
        )
    dataset = unlabelled_rows(tables, prefixes, options, target)
    dataset = replace(dataset, splits=_splits(tables, splits), layout=f"a table, column '{target}'")
    dataset = dataset if groups is None else replace(dataset, groups=groups)
    totals = dataset.ids[_totals([table for table in tables if table.place(target)], tables)]
    dataset = with_targets(dataset, tables, target, options)
    return dataset.skip(np.isin(dataset.ids, totals), "a row of totals") if len(totals) else dataset


def unlabelled_rows(tables: list[Table], prefixes: Sequence[str], options: ReadOptions, *reserved: str) -> Dataset:
    first, group = tables[0], options.group
    named = zip(prefixes, (table.numbers for table in tables), strict=True)
    ids = np.concatenate([objects(f"{prefix}{n}" for n in rows.tolist()) if prefix else rows for prefix, rows in named])
    rows = Rows.of(tables, tuple(first.place(name) for name in (*reserved, group, first.find("split")) if name))
    groups = np.concatenate([table.values(group) for table in tables]) if group else None
    return Dataset(first.source, "a table", ids, rows, all_training(len(ids)), groups=groups)


def read_rows_to_predict(paths: list[Path], options: ReadOptions) -> Dataset:
    """Rows that training would pass over get no answer either. The others keep their numbers."""
    by_name = len({path.name for path in paths}) == len(paths)
    tables, prefixes = [], []
    for path in paths:
        file = f"{path.name if by_name else path}:" if len(paths) > 1 else ""
        for table in (sheets := read_tables(path, options.columns)):
            _check_rows(table)
            tables.append(table)
            prefixes.append(f"{file}{table.sheet}:" if len(sheets) > 1 else file)
    passed_over = (
        Remark(f"{prefix}{number}", "empty, or the header again")
        for table, prefix in zip(tables, prefixes, strict=True)
        for number in np.setdiff1d(np.arange(table.numbers[-1]), table.numbers, assume_unique=True)
    )
    bodies, units = _without_units(tables, prefixes)
    dataset = replace(unlabelled_rows(bodies, prefixes, options), skipped=(*units, *passed_over))
    return dataset.skip(_totals([table for table in bodies if len(table) > 1], bodies), "a row of totals")


def _check_rows(table: Table) -> None:
    if not len(table):
        raise InputError(f"{table.source} has a header and no rows.")


def _target(table: Table, options: ReadOptions) -> str:
    _check_rows(table)
    if name := options.target or options.label_format.column:
        return table.names[table.place(name)]
    found = [name for key in _TARGET_NAMES if key != column_key(options.group or "") and (name := table.find(key))]
    if len(found) != 1:
        names = some(filter(None, table.names), 30)
        raise InputError(f"{table.source}: say which column to predict with {option('target')}: {names}.")
    return found[0]


def _splits(tables: list[Table], usual: Sequence[Split]) -> np.ndarray:
    given = ((table.splits(), split, len(table)) for table, split in zip(tables, usual, strict=True))
    return np.concatenate([objects([split]).repeat(length) if own is None else own for own, split, length in given])


def _without_units(tables: list[Table], prefixes: Sequence[str]) -> tuple[list[Table], list[Remark]]:
    bodies, skipped = [], []
    for table, prefix in zip(tables, prefixes, strict=True):
        has_units = _starts_with_units(table)
        bodies.append(table[1:] if has_units else table)
        skipped += [Remark(f"{prefix}{table.numbers[0]}", "a row of units")] * has_units
    return bodies, skipped


def _starts_with_units(table: Table) -> bool:
    """Whether a spreadsheet's first row has only words, such as kg, and all of them above numbers or dates."""
    if not (table.delimiter or table.sheet) or len(table.names) < 2 or len(table) < 3:
        return False
    head, places = table[:_UNIT_ROWS], range(len(table.names))
    filled = [place for place in places if not is_missing(head.cells(place)[0])]

    def is_unit(place: int) -> bool:
        readings = (kind(head, place) for kind in (NumberReadings, DateReadings))
        return any(each.words.tolist() == [0] and each.filled > 1 for each in readings)

    return bool(filled) and all(map(is_unit, filled))


def _totals(suspects: list[Table], tables: list[Table]) -> list[int]:
    """Among the rows of all the tables, the last ones of spreadsheets that add the others up."""
    rows = []
    for table, end in zip(tables, np.cumsum([len(table) for table in tables]).tolist(), strict=True):
        if table in suspects and (table.delimiter or table.sheet) and len(cells := table.cells(0)):
            rows += [end - 1] * (cells[-1].casefold().rstrip(":") in _TOTALS and (cells == cells[-1]).sum() == 1)
    return rows


def _labelled_sheets(sheets: list[Table], options: ReadOptions) -> list[Table]:
    """Those with the target, which leaves out notes. Failing that the largest, whose columns an error then lists."""
    name = options.target or options.label_format.column
    labelled = [sheet for sheet in sheets if sheet.find(*([name] if name else _TARGET_NAMES))]
    return labelled or [max(sheets, key=lambda sheet: len(sheet) * len(sheet.names))]


def _named_splits(root: Path, names: list[str]) -> dict[str, Split]:
    """The files or sheets to read, with the training one first."""
    if len(names) == 1:
        return {names[0]: "train"}
    splits = {}
    for name in names:
        found = {SPLIT_NAMES.get(word) for word in words(name)} - {None}
        if len(found) == 1 and (split := found.pop()):
            splits[name] = split
    if "train" not in splits.values() or len(set(splits.values())) < len(splits):
        raise InputError(
            f"{root} holds several tables ({some(names)}). Pass one by itself, or call them train, val and test."
        )
    return dict(sorted(splits.items(), key=lambda entry: SPLITS.index(entry[1])))


def _unused(names: Iterable[str], splits: dict[str, Split]) -> list[str]:
    unused = [name for name in names if name not in splits]
    return [f"Not using {some(unused)}: only tables called train, val or test are read."] if unused else []
