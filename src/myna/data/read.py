"""Choosing the reader for a file or a folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from myna.console import some
from myna.data.annotations.scheme import MaskScheme
from myna.data.dataset import Column, Dataset, Example
from myna.data.files import is_photo, walk
from myna.data.formats.folders import read_class_folders
from myna.data.formats.labelled import Found
from myna.data.formats.layouts import (
    build,
    find_annotations,
    is_annotation_file,
    read_annotation_file,
    refuse_lost_labels,
)
from myna.data.formats.metadata import find_metadata, read_metadata
from myna.data.formats.rows import read_features, read_unlabelled
from myna.data.tables.table import has_column, is_csv, is_table
from myna.errors import InputError


def read_dataset(
    root: Path,
    target: str | None = None,
    group: str | None = None,
    usual_target: str | None = None,
    *,
    task: str | None = None,
    ignore_index: int | None = None,
    unlabelled: str | None = None,
    scheme: MaskScheme | None = None,
    columns: tuple[Column, ...] | None = None,
    photos: bool = False,
) -> Dataset:
    """Read a folder, a table, a data.yaml or a COCO file.

    `target` and `group` are columns that the user named. `usual_target`, `scheme` and `columns` are a trained model's
    own, and `photos` says that it is a model of photos.
    """
    if unlabelled not in (None, "background", "skip"):
        raise InputError(f"--unlabelled must be background or skip, not '{unlabelled}'.")
    task = task or ("segment" if scheme else None)
    dense = task in ("detect", "segment")
    if root.name.casefold() == "metadata.csv" and root.is_file() and not columns and has_column(root, "file_name"):
        root = root.parent
    files = list(walk(root)) if root.is_dir() else []
    if tables := _feature_tables(root, files):
        if photos or dense:
            needs = "the model reads photos" if photos else f"--task {task} needs photos"
            raise InputError(f"{root} is a table of features, and {needs}. List photos in a metadata.csv.")
        _refuse_dense_options(root, ignore_index, unlabelled)
        return read_features(root, tables, target or usual_target, group, task, columns)
    if columns and root.exists():
        raise _not_a_table(root, columns)
    if is_annotation_file(root):
        if task and not dense:
            instead = "a table, or a folder with a metadata.csv" if task == "regress" else "a folder"
            raise InputError(f"{root} describes boxes or masks. For --task {task}, pass {instead}.")
        found: Found | None = read_annotation_file(root)
    elif root.is_dir():
        tables = [] if dense else find_metadata(root, files)
        found = None if tables or (task and not dense) else find_annotations(root, files, task)
    else:
        problem = "is not a folder" if root.exists() else "does not exist"
        raise InputError(
            f"{root} {problem}. Pass a folder of labelled photos, a .csv table, a data.yaml or a COCO .json file."
        )
    if (target or group) and not tables:
        option = "--target" if target else "--group"
        why = "which boxes and masks do not use" if found or dense else f"and {root} has none"
        raise InputError(f"{option} names a column of metadata.csv, {why}.")
    if found:
        return build(found, task, ignore_index, unlabelled, scheme)
    if not tables and not any(map(is_photo, files)):
        raise InputError(f"{root} holds no photos and no table.")
    if dense:
        wanted = "boxes in COCO, YOLO or Pascal VOC files" if task == "detect" else "masks or polygons"
        raise InputError(f"{root} has no {wanted} that go with its photos, so Myna cannot {task} with it.")
    _refuse_dense_options(root, ignore_index, unlabelled)
    if tables:
        return read_metadata(root, files, tables, target or usual_target, group, task)
    if task == "regress":
        raise InputError(
            f"{root} has no numbers to predict: class folders, boxes and masks give none. "
            "For regression, add a metadata.csv with file_name and a column of numbers."
        )
    dataset = read_class_folders(root, files)
    if task is None:
        refuse_lost_labels(dataset)
    return dataset


def read_inputs(paths: Iterable[Path]) -> Dataset:
    """Unlabelled photos, from files and folders, named as the user wrote them."""
    photos: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = list(filter(is_photo, walk(path))) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no photos.")
        photos += found
    return Dataset(Path(), "photos", tuple(Example(path, str(path)) for path in photos))


def read_rows(paths: Sequence[Path], columns: tuple[Column, ...]) -> Dataset:
    """Unlabelled rows for a model with these columns, from tables and folders of tables."""
    tables: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not (found := _feature_tables(path, list(walk(path)) if path.is_dir() else [])):
            raise _not_a_table(path, columns)
        tables += found
    return read_unlabelled(tables, columns)


def _feature_tables(root: Path, files: list[Path]) -> list[Path]:
    if root.is_file():
        return [root] if is_table(root) else []
    if any(map(is_photo, files)) or any(has_column(path, "file_name") for path in find_metadata(root, files)):
        return []
    return list(filter(is_csv, files)) or list(filter(is_table, files))[:1]


def _not_a_table(path: Path, columns: tuple[Column, ...]) -> InputError:
    names = some(column.name for column in columns)
    return InputError(f"The model reads rows of a table, not photos, and {path} is not a .csv file with {names}.")


def _refuse_dense_options(root: Path, ignore_index: int | None, unlabelled: str | None) -> None:
    if ignore_index is not None or unlabelled:
        option = "--unlabelled is for boxes and masks" if unlabelled else "--ignore-index is for masks"
        raise InputError(f"{option}, and Myna found none in {root}.")
