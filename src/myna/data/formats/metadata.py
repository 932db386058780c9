"""The reader for photos listed in metadata.csv: one in the data folder, or one in each split folder."""

import os
from pathlib import Path

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import SPLIT_NAMES, Dataset, ReadOptions, Remark
from myna.data.files import clean_name, is_photo
from myna.data.images.photo import Photo, Photos
from myna.data.tables.csv_file import read_table
from myna.data.tables.header import column_key
from myna.data.tables.table import Table
from myna.data.tables.targets import with_targets
from myna.errors import InputError
from myna.messages import option
from myna.text import some


def find_metadata(root: Path, files: list[Path]) -> list[Path]:
    tables = [path for path in files if path.name.casefold() == "metadata.csv"]
    return [path for path in tables if path.parent == root] or [
        path for path in tables if path.parent.parent == root and path.parent.name.casefold() in SPLIT_NAMES
    ]


def read_metadata(root: Path, files: list[Path], paths: list[Path], options: ReadOptions) -> Dataset:
    on_disk = {clean_name(path.relative_to(root).as_posix()): path for path in files}
    tables, group = [read_table(path, ["file_name"]) for path in paths], options.group
    target = options.target or options.label_format.column or _choose_target(tables[0], group)
    names, splits = list[str](), list[str]()
    for path, table in zip(paths, tables, strict=True):
        cells = table.values("file_name").tolist()
        if "" in cells:
            raise InputError(f"{table.where(cells.index(''))}: file_name is empty.")
        own = [Path(os.path.relpath(path.parent / cell.replace("\\", "/"), root)).as_posix() for cell in cells]
        names += own
        splits += _folder_splits(own) if (given := table.splits()) is None else given.tolist()
    unlisted = sorted(name for name in on_disk.keys() - set(names) if is_photo(on_disk[name]))
    dataset = Dataset(
        str(root),
        f"metadata.csv, column '{target}'",
        objects(names),
        Photos(objects(Photo(on_disk.get(name, root / name)) for name in names)),
        objects(splits),
        groups=np.concatenate([table.values(group) for table in tables]) if group else None,
        skipped=tuple(Remark(name, "not in metadata.csv") for name in unlisted),
    )
    dataset = with_targets(dataset, tables, target, options)
    return dataset[np.lexsort((dataset.targets.answers, dataset.ids))]  # The rows' order must not change the folds.


def _choose_target(table: Table, group: str | None) -> str:
    taken = {column_key(name) for name in ("file_name", "split", "id", "", group or "")}
    candidates = [column for column in table.names if column_key(column) not in taken]
    if (label := table.find("label")) in candidates:
        return str(label)
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{table.source} has no column of labels. Add one called 'label'.")
    raise InputError(
        f"{table.source}: say which column holds the labels with {option('target')}: {some(candidates, 20)}."
    )


def _folder_splits(names: list[str]) -> list[str]:
    folders = [name.split("/")[0].casefold() for name in names]
    if all(folder in SPLIT_NAMES for folder in folders):
        return [SPLIT_NAMES[folder] for folder in folders]
    return ["train"] * len(names)
