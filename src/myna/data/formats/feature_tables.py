"""The reader for tables of features, where each row is an example."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import SPLIT_NAMES, SPLITS, Dataset, ReadOptions, Remark, Split, all_training
from myna.data.formats.pairing import words
from myna.data.tables.csv_file import read_table
from myna.data.tables.header import column_key
from myna.data.tables.table import Rows, Table
from myna.data.tables.targets import with_targets
from myna.errors import InputError
from myna.messages import option
from myna.text import some

_TARGET_NAMES = ("label", "target", "class", "y")
_TOTALS = {"total", "totals", "grand total", "sum"}


def read_feature_files(root: Path, paths: list[Path], options: ReadOptions) -> Dataset:
    """Read one table, or one for each split."""
    splits = _file_splits(root, paths)
    tables = {read_table(path, options.columns, required=False): path for path in splits}
    target = _target(next(iter(tables)), options)
    # A competition's test table comes without answers.
    labelled = {table: path for table, path in tables.items() if table.find(target)}
    notes = [f"Not using {path.name}: it has no column '{target}'." for t, path in tables.items() if t not in labelled]
    if unused := [path.name for path in paths if path not in splits]:
        notes.append(f"Not using {some(unused)}: only tables called train, val or test are read.")
    prefixes = [f"{path.relative_to(root).as_posix()}:" if len(splits) > 1 else "" for path in labelled.values()]
    dataset = read_features(list(labelled), options, prefixes, [splits[path] for path in labelled.values()])
    return replace(dataset, source=str(root), notes=tuple(notes))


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
    tables = [read_table(path, options.columns, required=False) for path in paths]
    for table in tables:
        _check_rows(table)
    by_name = len({path.name for path in paths}) == len(paths)
    prefixes = [f"{path.name if by_name else path}:" if len(paths) > 1 else "" for path in paths]
    passed_over = (
        Remark(f"{prefix}{number}", "empty, or the header again")
        for table, prefix in zip(tables, prefixes, strict=True)
        for number in np.setdiff1d(np.arange(table.numbers[-1]), table.numbers, assume_unique=True)
    )
    dataset = replace(unlabelled_rows(tables, prefixes, options), skipped=tuple(passed_over))
    return dataset.skip(_totals([table for table in tables if len(table) > 1], tables), "a row of totals")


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


def _totals(suspects: list[Table], tables: list[Table]) -> list[int]:
    """Among the rows of all the tables, the last ones of spreadsheets that add the others up."""
    rows = []
    for table, end in zip(tables, np.cumsum([len(table) for table in tables]).tolist(), strict=True):
        if table in suspects and table.delimiter and len(cells := table.cells(0)):
            rows += [end - 1] * (cells[-1].casefold().rstrip(":") in _TOTALS and (cells == cells[-1]).sum() == 1)
    return rows


def _file_splits(root: Path, paths: list[Path]) -> dict[Path, Split]:
    """The tables to read, with the training one first."""
    if len(paths) == 1:
        return {paths[0]: "train"}
    splits = {}
    for path in paths:
        found = {SPLIT_NAMES.get(word) for word in words(path.relative_to(root).as_posix())} - {None}
        if len(found) == 1 and (split := found.pop()):
            splits[path] = split
    if "train" not in splits.values() or len(set(splits.values())) < len(splits):
        names = some(path.relative_to(root).as_posix() for path in paths)
        raise InputError(f"{root} holds several tables ({names}). Pass one, or call them train, val and test.")
    return dict(sorted(splits.items(), key=lambda entry: SPLITS.index(entry[1])))
