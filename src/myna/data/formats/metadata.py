"""The reader for photos listed in metadata.csv: one in the data folder, or one in each split folder."""

import os
from pathlib import Path

from myna.console import some
from myna.data.dataset import SPLIT_NAMES, Dataset, Example, Skipped, Split
from myna.data.files import clean_name, is_photo
from myna.data.tables.header import column_key
from myna.data.tables.table import Table, read_table
from myna.data.tables.targets import read_targets
from myna.errors import InputError


def find_metadata(root: Path, files: list[Path]) -> list[Path]:
    tables = [path for path in files if path.name.casefold() == "metadata.csv"]
    return [path for path in tables if path.parent == root] or [
        path for path in tables if path.parent.parent == root and path.parent.name.casefold() in SPLIT_NAMES
    ]


def read_metadata(
    root: Path, files: list[Path], paths: list[Path], target: str | None, group: str | None, asked: str | None
) -> Dataset:
    on_disk = {clean_name(path.relative_to(root).as_posix()): path for path in files}
    tables = [read_table(path, ["file_name"]) for path in paths]
    target = target or _choose_target(tables[0], group)
    task, targets = read_targets(tables, target, asked)
    examples: list[Example] = []
    for table, (labels, values) in zip(tables, targets, strict=True):
        cells = table.values("file_name")
        if "" in cells:
            raise InputError(f"{table.where(cells.index(''))}: file_name is empty.")
        folder = table.path.parent
        names = [Path(os.path.relpath(folder / cell.replace("\\", "/"), root)).as_posix() for cell in cells]
        groups = table.values(group) if group else [""] * len(names)
        rows = zip(names, labels, values, table.splits() or _folder_splits(names), groups, strict=True)
        for name, label, value, split, member_of in rows:
            examples.append(Example(on_disk.get(name, root / name), name, label, split, member_of, value=value))
    listed = {example.name for example in examples}
    unlisted = [name for name, path in on_disk.items() if is_photo(path) and name not in listed]
    skipped = tuple(Skipped(name, "not in metadata.csv") for name in unlisted)
    # The order of the rows must not change the folds.
    examples.sort(key=lambda example: (example.name, example.label))
    dataset = Dataset(root, f"metadata.csv, column '{target}'", tuple(examples), skipped, target, task)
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


def _folder_splits(names: list[str]) -> list[Split]:
    folders = [name.split("/")[0].casefold() for name in names]
    if all(folder in SPLIT_NAMES for folder in folders):
        return [SPLIT_NAMES[folder] for folder in folders]
    return ["train"] * len(names)
