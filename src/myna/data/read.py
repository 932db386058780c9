"""Choosing the reader for a folder, and leaving out what the user asks to leave out."""

from collections.abc import Iterable
from pathlib import Path

from myna.console import count, say, some
from myna.data.dataset import Dataset, Example
from myna.data.files import clean_name, is_photo, walk
from myna.data.folders import read_class_folders
from myna.data.metadata import find_metadata, read_metadata
from myna.data.tables import as_text, read_table
from myna.errors import InputError


def read_dataset(
    root: Path, target: str | None = None, group: str | None = None, usual_target: str | None = None
) -> Dataset:
    """`target` and `group` are columns that the user named. `usual_target` is a model's own, for a table."""
    if not root.is_dir():
        problem = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{root} {problem}. Pass a folder of class folders, or of photos with a metadata.csv.")
    files = list(walk(root))
    if tables := find_metadata(root, files):
        return read_metadata(root, files, tables, target or usual_target, group)
    if target or group:
        raise InputError(f"{'--target' if target else '--group'} names a column of metadata.csv, and {root} has none.")
    if not any(map(is_photo, files)):
        raise InputError(f"{root} holds no photos.")
    return read_class_folders(root, files)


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
