"""Choosing the reader for a folder, and leaving out what the user asks to leave out."""

from collections.abc import Iterable
from pathlib import Path

from myna.console import count, say, some
from myna.data.dataset import Dataset, Example
from myna.data.files import clean_name, is_photo, walk
from myna.data.folders import read_class_folders
from myna.data.labelled import Found
from myna.data.layouts import build, find_annotations, is_annotation_file, read_annotation_file, refuse_lost_labels
from myna.data.metadata import find_metadata, read_metadata
from myna.data.scheme import MaskScheme
from myna.data.tables import as_text, read_table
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
) -> Dataset:
    """Read a folder, a data.yaml or a COCO file.

    `target` and `group` are columns that the user named. `usual_target` and `scheme` are a trained model's own.
    """
    if unlabelled not in (None, "background", "skip"):
        raise InputError(f"--unlabelled must be background or skip, not '{unlabelled}'.")
    task = task or ("segment" if scheme else None)
    dense = task in ("detect", "segment")
    tables: list[Path] = []
    files: list[Path] = []
    if is_annotation_file(root):
        if task and not dense:
            raise InputError(f"{root} describes boxes or masks. For --task {task}, pass a folder.")
        found: Found | None = read_annotation_file(root)
    elif root.is_dir():
        files = list(walk(root))
        tables = [] if dense else find_metadata(root, files)
        found = None if tables or (task and not dense) else find_annotations(root, files, task)
    else:
        problem = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{root} {problem}. Pass a folder of labelled photos, a data.yaml or a COCO .json file.")
    if (target or group) and not tables:
        option = "--target" if target else "--group"
        why = "which boxes and masks do not use" if found or dense else f"and {root} has none"
        raise InputError(f"{option} names a column of metadata.csv, {why}.")
    if found:
        return build(found, task, ignore_index, unlabelled, scheme)
    if not tables and not any(map(is_photo, files)):
        raise InputError(f"{root} holds no photos.")
    if dense:
        wanted = "boxes in COCO, YOLO or Pascal VOC files" if task == "detect" else "masks or polygons"
        raise InputError(f"{root} has no {wanted} that go with its photos, so Myna cannot {task} with it.")
    if ignore_index is not None or unlabelled:
        option = "--unlabelled is for boxes and masks" if unlabelled else "--ignore-index is for masks"
        raise InputError(f"{option}, and Myna found none in {root}.")
    if tables:
        return read_metadata(root, files, tables, target or usual_target, group)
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


def exclude(dataset: Dataset, path: Path) -> Dataset:
    """Skip the inputs that a table lists, by their names in the data folder or by their paths."""
    table = read_table(path, ["input", "file_name"])
    cells = table.values(table.find("input", "file_name") or "input")
    known: dict[str, str] = {}
    for example in dataset.examples:
        name = clean_name(example.name)
        known |= dict.fromkeys([name, as_text(name), clean_name(str(example.path.absolute()))], example.name)
    found = {
        cell: known.get(cell.replace("\\", "/")) or known.get(str(Path(cell).absolute())) for cell in cells if cell
    }
    unknown = [cell for cell, name in found.items() if name is None]
    if unknown and len(unknown) == len(found):
        raise InputError(f"{path} names no photo of {dataset.root}: {some(unknown, 3)}.")
    if unknown:
        say(f"{path} names {count(len(unknown), 'input')} not found in the data: {some(unknown, 3)}.")
    names = set(found.values())
    return dataset.skip(lambda example: "left out by --exclude" if example.name in names else None)
