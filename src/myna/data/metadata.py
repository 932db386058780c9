"""The reader for photos listed in metadata.csv: one in the data folder, or one in each split folder."""

import os
from pathlib import Path

from myna.console import some
from myna.data.dataset import SPLIT_NAMES, Dataset, Example, Skipped, Split
from myna.data.files import clean_name, is_photo
from myna.data.tables import Table, column_key, read_table
from myna.errors import InputError


def find_metadata(root: Path, files: list[Path]) -> list[Path]:
    tables = [path for path in files if path.name.casefold() == "metadata.csv"]
    return [path for path in tables if path.parent == root] or [
        path for path in tables if path.parent.parent == root and path.parent.name.casefold() in SPLIT_NAMES
    ]


def read_metadata(root: Path, files: list[Path], tables: list[Path], target: str | None, group: str | None) -> Dataset:
    on_disk = {clean_name(path.relative_to(root).as_posix()): path for path in files}
    examples: list[Example] = []
    for path in tables:
        table = read_table(path, ["file_name"])
        target = target or _choose_target(table, group)
        cells = table.values("file_name")
        names = [Path(os.path.relpath(path.parent / cell.replace("\\", "/"), root)).as_posix() for cell in cells]
        groups = table.values(group) if group else [""] * len(names)
        rows = zip(table.rows, cells, names, table.values(target), _splits(table, names), groups, strict=True)
        for line, cell, name, label, split, member_of in rows:
            if not cell:
                raise InputError(f"{path}, line {line}: file_name is empty.")
            examples.append(Example(on_disk.get(name, root / name), name, label, split, member_of))
    listed = {example.name for example in examples}
    unlisted = [name for name, path in on_disk.items() if is_photo(path) and name not in listed]
    skipped = tuple(Skipped(name, "not in metadata.csv") for name in unlisted)
    # The order of the rows must not change the folds.
    examples.sort(key=lambda example: (example.name, example.label))
    dataset = Dataset(root, f"metadata.csv, column '{target}'", tuple(examples), skipped, target)
    return dataset.skip(lambda example: None if example.label else "no label")


def _choose_target(table: Table, group: str | None) -> str:
    taken = {column_key(name) for name in ("file_name", "split", "id", "", group or "")}
    candidates = [column for column in table.columns if column_key(column) not in taken]
    if (label := table.find("label")) in candidates:
        return str(label)
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{table.path} has no column of labels. Add one called 'label'.")
    raise InputError(f"{table.path}: say which column holds the labels with --target: {some(candidates, 20)}.")


def _splits(table: Table, names: list[str]) -> list[Split]:
    if table.find("split"):
        values = table.values("split")
        for line, value in zip(table.rows, values, strict=True):
            if value.casefold() not in SPLIT_NAMES:
                raise InputError(f"{table.path}, line {line}: the split '{value}' is not train, validation or test.")
    else:
        values = [name.split("/")[0] for name in names]
        if not all(value.casefold() in SPLIT_NAMES for value in values):
            values = ["train"] * len(names)
    return [SPLIT_NAMES[value.casefold()] for value in values]
