"""Choosing the reader for a file, a folder or data in memory."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import Dataset, ReadOptions
from myna.data.files import is_photo, short_names, walk
from myna.data.formats.feature_tables import read_feature_files, read_features, read_rows_to_predict, unlabelled_rows
from myna.data.formats.file_roles import is_metadata, is_prose
from myna.data.formats.listing import Listing
from myna.data.formats.named_file import listing_for
from myna.data.formats.recognition import read_photos, refuse_dense_options
from myna.data.formats.yolo_config import find_config
from myna.data.in_memory import as_table, is_path, listed, photos_of
from myna.data.tables.files import has_column, is_surely_table, is_table
from myna.data.tables.in_memory import table_of, table_of_columns
from myna.data.tables.targets import with_targets
from myna.errors import InputError
from myna.messages import option
from myna.text import count, some


def read_dataset(data: Any, options: ReadOptions, labels: Any = None, groups: Any = None) -> Dataset:
    """Read labelled data. `labels` and `groups` have a value for each photo or row in memory."""
    if options.unlabelled not in (None, "background", "skip"):
        raise InputError(f"{option('unlabelled')} must be background or skip, not '{options.unlabelled}'.")
    if not is_path(data):
        return _read_memory(listed(data), options, labels, groups)
    if labels is not None or groups is not None:
        raise InputError(f"Lists of labels or groups go with photos or a table in memory, and {data} is a path.")
    return _read_path(Path(data), options)


def read_rows(inputs: Any, options: ReadOptions) -> Dataset:
    """Unlabelled rows for a model, from a table in memory or from files and folders. `inputs` are `listed`."""
    if (table := as_table(inputs)) is not None:
        return unlabelled_rows([table_of(table)], [""], options)
    tables: list[Path] = []
    for item in inputs:
        if not is_path(item):
            raise _not_a_table(f"an input of type {type(item).__name__}", options.columns)
        if not (path := Path(item)).exists():
            raise InputError(f"{path} does not exist.")
        if not (found := _feature_tables(path, list(walk(path)) if path.is_dir() else [])):
            raise _not_a_table(str(path), options.columns)
        tables += found
    return read_rows_to_predict(tables, options)


def _read_memory(data: Any, options: ReadOptions, labels: Any, groups: Any) -> Dataset:
    if options.targets and options.targets.dense:
        raise InputError(f"Myna reads {options.targets.noun} from files. Pass their folder.")
    refuse_dense_options("the data", options)
    if (given := as_table(data)) is not None:
        table = table_of(given)
        _refuse_table(table.source, options)
        dataset = unlabelled_rows([table], [""], options)
        if labels is None:
            return read_features([table], options, groups=_groups(groups, dataset))
        dataset = replace(dataset, splits=dataset.splits if (own := table.splits()) is None else own)
    elif options.unit == "row":
        raise _not_a_table("this list", options.columns)
    elif labels is None or options.group:
        raise InputError(
            f"A list of photos needs a list of {option('labels')}, and takes a list for {option('group')}."
        )
    else:
        dataset = photos_of(data, with_folders=False)
        names = short_names([Path(item) for item in data if is_path(item)])  # A run holds no absolute path.
        dataset = replace(dataset, ids=objects(i if isinstance(i, int) else names[Path(i)] for i in dataset.ids))
    if options.target:
        raise InputError(f"Pass {option('target')} or {option('labels')}, not both.")
    dataset = replace(dataset, groups=dataset.groups if groups is None else _groups(groups, dataset))
    column = _column(labels, "labels", dataset)
    dataset = with_targets(dataset, [column], "labels", options, ask=False)
    return replace(dataset, label_format=replace(dataset.label_format, column=None))


def _column(values: Any, name: str, dataset: Dataset) -> Any:
    if isinstance(values, str | Mapping | Set) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{option(name)} must be a flat list, array or series, with a value for each {dataset.unit}.")
    if len(values) != len(dataset) or not len(values):
        raise InputError(f"{option(name)} has {count(len(values), 'value')} for {count(len(dataset), dataset.unit)}.")
    return table_of_columns([(name, values)], option(name))


def _groups(groups: Any, dataset: Dataset) -> np.ndarray | None:
    return None if groups is None else _column(groups, "group", dataset).values("group")


def _read_path(path: Path, options: ReadOptions) -> Dataset:
    if path.is_file() and options.unit != "row" and (listing := listing_for(path, options.targets)):
        return read_photos(listing, options)
    files = list(walk(path)) if path.is_dir() else []
    if tables := _feature_tables(path, files):
        _refuse_table(str(path), options)
        refuse_dense_options(str(path), options)
        return read_feature_files(path, tables, options)
    if options.unit == "row" and path.exists():
        raise _not_a_table(str(path), options.columns)
    if not path.is_dir():
        raise InputError(
            f"{path} {'is not a folder' if path.exists() else 'does not exist'}. "
            "Pass a folder of labelled photos, a table, a data.yaml, or a .json or .xml file of labels."
        )
    return read_photos(Listing.of(path, files, options.targets), options)


def _feature_tables(root: Path, files: list[Path]) -> list[Path]:
    if root.is_file():
        return [root] if is_table(root) else []
    if any(map(is_photo, files)) or any(
        is_metadata(path) and is_surely_table(path) and has_column(path, "file_name") for path in files
    ):
        return []
    if tables := list(filter(is_surely_table, files)):
        return tables
    # Plain text may be a table too, unless a data.yaml leads to photos elsewhere.
    return [] if find_config(files) else [path for path in files if is_table(path) and not is_prose(path)]


def _not_a_table(name: str, columns: Sequence[str]) -> InputError:
    return InputError(f"The model reads rows of a table, not photos, and {name} is not a table with {some(columns)}.")


def _refuse_table(source: str, options: ReadOptions) -> None:
    if options.unit == "photo" or (options.targets and options.targets.dense):
        needs = "the model reads photos" if options.unit else "boxes and masks need photos"
        raise InputError(f"{source} is a table of features, and {needs}. None of its columns names photos that exist.")
