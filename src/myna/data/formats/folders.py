"""The reader for class folders: DATA/class/photo or DATA/split/class/photo."""

from pathlib import Path

from myna.console import log, some
from myna.data.dataset import SPLIT_NAMES, Dataset, Example, Skipped, Split
from myna.data.files import clean_name, is_clutter, is_photo
from myna.errors import InputError


def read_class_folders(root: Path, files: list[Path]) -> Dataset:
    places = {path: path.relative_to(root).parts for path in files}
    has_splits = _has_splits(root, [parts for path, parts in places.items() if is_photo(path)])
    depth = 1 if has_splits else 0
    examples, skipped = [], []
    for path, parts in places.items():
        name = "/".join(parts)
        if len(parts) < depth + 2:
            if is_photo(path):
                skipped.append(Skipped(name, "not in a class folder"))
        elif not is_photo(path):
            skipped.append(Skipped(name, "not a kind of photo that Myna reads"))
        else:
            split: Split = SPLIT_NAMES[parts[0].casefold()] if has_splits else "train"
            examples.append(Example(path, name, clean_name(parts[depth]), split))
    dataset = Dataset(root, "class folders", tuple(examples), tuple(skipped))
    if not examples or (not has_splits and all(label.casefold() in SPLIT_NAMES for label in dataset.classes)):
        raise InputError(
            f"{root} has photos but no labels. Put them in one folder per class, "
            "or add a metadata.csv with the columns file_name and label. "
            "For boxes or masks, export COCO, YOLO, Pascal VOC or mask images."
        )
    folders = sorted(filter(Path.is_dir, root.glob("*/*" if has_splits else "*")))
    visible = [path for path in folders if not any(map(is_clutter, path.relative_to(root).parts))]
    if empty := [str(path) for path in visible if all(is_clutter(entry.name) for entry in path.iterdir())]:
        log(f"These class folders are empty: {some(empty)}.")
    return dataset


def _has_splits(root: Path, photos: list[tuple[str, ...]]) -> bool:
    # A folder called `train` with photos directly inside may be a class, beside `car` and `bus`.
    splits = {parts[0] for parts in photos if len(parts) > 2 and parts[0].casefold() in SPLIT_NAMES}
    others = {parts[0] for parts in photos if len(parts) > 1 and parts[0].casefold() not in SPLIT_NAMES}
    if splits and others:
        raise InputError(
            f"{root} has split folders ({some(sorted(splits))}) beside other folders of photos "
            f"({some(sorted(others))}). Move those away, or pass the folder that holds only the classes."
        )
    return bool(splits)
