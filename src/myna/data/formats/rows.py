"""The reader for tables of features, where each row is an example."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from myna.console import some
from myna.data.columns import Feature, choose_features, match_features
from myna.data.dataset import SPLIT_NAMES, Column, Dataset, Example, Skipped, Split
from myna.data.formats.pairing import words
from myna.data.tables.header import column_key
from myna.data.tables.table import Table, read_table
from myna.data.tables.targets import Targets, read_targets
from myna.errors import InputError

_TARGET_NAMES = ("label", "target", "class", "y")
_TOTALS = {"total", "totals", "grand total", "sum"}


def read_features(
    root: Path,
    paths: list[Path],
    target: str | None,
    group: str | None,
    asked: str | None,
    columns: tuple[Column, ...] | None,
) -> Dataset:
    """Read one table or one for each split. Without a model's `columns`, the training table decides them."""
    notes: list[str] = []
    splits = _file_splits(root, paths, notes)
    keys = [column.name for column in columns or ()]
    tables = [read_table(path, keys, required=False) for path in splits]
    if not tables[0]:
        raise InputError(f"{tables[0].path} has a header and no rows.")
    target = tables[0].columns[tables[0].place(target or _choose_target(tables[0], group))]
    if group and column_key(group) == column_key(target):
        raise InputError(f"The column '{target}' of {tables[0].path} cannot be both the target and the --group.")
    prefixes = [f"{path.relative_to(root).as_posix()}:" if len(splits) > 1 else "" for path in splits]
    # A competition's test table comes without answers.
    labelled = [(table, prefix) for table, prefix in zip(tables, prefixes, strict=True) if table.find(target)]
    notes += [
        f"Not using {table.path.name}: it has no column '{target}'." for table in tables if not table.find(target)
    ]
    tables = [table for table, _ in labelled]
    task, targets = read_targets(tables, target, asked)
    if not any(any(labels) for labels, _ in targets):
        raise InputError(f"The column '{target}' of {tables[0].path} is empty.")

    parts: list[Dataset] = []
    for (table, prefix), answers in zip(labelled, targets, strict=True):
        features: Iterable[Feature]
        if columns:
            features = match_features(table, columns)
        else:
            taken = {table.place(name) for name in (target, group, table.find("split")) if name}
            features = choose_features(table, taken, notes)
            columns = tuple(column for column, _ in features)
        cells, repairs = _cells(table, prefix, features, len(columns))
        del features
        in_split = table.splits() or [splits[table.path]] * len(table)
        first = sum(len(part.examples) for part in parts)
        examples = _examples(table, prefix, first, cells, answers, in_split, table.values(group) if group else None)
        parts.append(Dataset(root, "", examples, repairs=repairs, cells=cells))
    totals = {f"{prefix}{len(table) - 1}" for table, prefix in labelled if _ends_in_totals(table, target)}
    dataset = replace(
        _joined(root, f"a table, column '{target}'", parts, columns or ()), target=target, task=task, notes=tuple(notes)
    )
    return dataset.skip(lambda e: "no label" if not e.label else "a row of totals" if e.name in totals else None)


def read_unlabelled(paths: list[Path], columns: tuple[Column, ...]) -> Dataset:
    parts: list[Dataset] = []
    by_name = len({path.name for path in paths}) == len(paths)
    for path in paths:
        table = read_table(path, [column.name for column in columns], required=False)
        prefix = f"{path.name if by_name else path}:" if len(paths) > 1 else ""
        cells, repairs = _cells(table, prefix, match_features(table, columns), len(columns))
        if not table:
            raise InputError(f"{path} has a header and no rows.")
        first = sum(len(part.examples) for part in parts)
        unknown = [""] * len(table), [math.nan] * len(table)
        examples = _examples(table, prefix, first, cells, unknown, ["train"] * len(table), None)
        parts.append(Dataset(path, "", examples, repairs=repairs, cells=cells))
    return _joined(paths[0] if len(paths) == 1 else Path(), "a table", parts, columns)


def _file_splits(root: Path, paths: list[Path], notes: list[str]) -> dict[Path, Split]:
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
    if unused := [path.name for path in paths if path not in splits]:
        notes.append(f"Not using {some(unused)}: only tables called train, val or test are read.")
    return dict(sorted(splits.items(), key=lambda entry: ("train", "validation", "test").index(entry[1])))


def _choose_target(table: Table, group: str | None) -> str:
    found = [name for key in _TARGET_NAMES if key != column_key(group or "") and (name := table.find(key))]
    if len(found) != 1:
        names = some(filter(None, table.columns), 30)
        raise InputError(f"{table.path}: say which column to predict with --target: {names}.")
    return found[0]


def _ends_in_totals(table: Table, target: str) -> bool:
    cells = [] if table.place(target) == 0 else table.cells(0)
    return bool(cells) and cells[-1].casefold().rstrip(":") in _TOTALS and cells.count(cells[-1]) == 1


def _cells(
    table: Table, prefix: str, features: Iterable[Feature], width: int
) -> tuple[np.ndarray, tuple[Skipped, ...]]:
    cells = np.empty((width, len(table)))
    repairs = []
    for i, (column, parsed) in enumerate(features):
        cells[i] = parsed.values + 0.0  # Turns -0 into 0, for the digest.
        reason = f"a word in '{column.name}' is read as a gap"
        repairs += [Skipped(f"{prefix}{row}", reason) for row in parsed.words]
    return np.ascontiguousarray(cells.T), tuple(repairs)


def _digests(cells: np.ndarray) -> list[bytes]:
    """Eight bytes for each row, the same on every machine: SplitMix64's mixer, folded over the columns."""
    state = np.zeros(len(cells), np.uint64)
    for column in cells.T:
        state ^= np.where(np.isnan(column), np.inf, column).view(np.uint64)  # NaN has many bit patterns.
        state += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state.astype("<u8").view("V8").tolist()


def _examples(
    table: Table,
    prefix: str,
    first: int,
    cells: np.ndarray,
    targets: Targets,
    splits: list[Split],
    groups: list[str] | None,
) -> tuple[Example, ...]:
    rows = zip(count(), *targets, splits, groups or [""] * len(table), _digests(cells), table.lines)
    return tuple(
        Example(table.path, f"{prefix}{i}", label, split, group, digest, value=value, row=first + i, line=line)
        for i, label, value, split, group, digest, line in rows
    )


def _joined(root: Path, layout: str, parts: list[Dataset], columns: tuple[Column, ...]) -> Dataset:
    blocks = [part.cells for part in parts if part.cells is not None]
    return Dataset(
        root,
        layout,
        tuple(example for part in parts for example in part.examples),
        repairs=tuple(repair for part in parts for repair in part.repairs),
        columns=columns,
        cells=blocks[0] if len(blocks) == 1 else np.concatenate(blocks),
    )
