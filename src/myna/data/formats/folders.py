"""The reader for class folders: DATA/class/photo or DATA/split/class/photo."""

from pathlib import Path

from myna.data.columns import objects
from myna.data.dataset import SPLIT_NAMES, Dataset, Remark
from myna.data.files import clean_name, is_clutter, is_photo
from myna.data.images.photo import Photo, Photos
from myna.data.targets import Labels
from myna.errors import InputError
from myna.text import some


def read_class_folders(root: Path, files: list[Path]) -> Dataset:
    places = {path: path.relative_to(root).parts for path in files}
    has_splits = _has_splits(root, [parts for path, parts in places.items() if is_photo(path)])
    depth = 1 if has_splits else 0
    examples, skipped = [], []
    for path, parts in places.items():
        name = "/".join(parts)
        if len(parts) < depth + 2:
            if is_photo(path):
                skipped.append(Remark(name, "not in a class folder"))
        elif not is_photo(path):
            skipped.append(Remark(name, "not a kind of photo that Myna reads"))
        else:
            split = SPLIT_NAMES[parts[0].casefold()] if has_splits else "train"
            examples.append((name, Photo(path), split, clean_name(parts[depth])))
    if not examples or (not has_splits and all(label.casefold() in SPLIT_NAMES for *_, label in examples)):
        raise InputError(
            f"{root} has photos but no labels. Put them in one folder per class, "
            "or add a metadata.csv with the columns file_name and label. "
            "For boxes or masks, export COCO, YOLO, Pascal VOC or mask images."
        )
    folders = sorted(filter(Path.is_dir, root.glob("*/*" if has_splits else "*")))
    visible = [path for path in folders if not any(map(is_clutter, path.relative_to(root).parts))]
    empty = [path.relative_to(root) for path in visible if all(is_clutter(entry.name) for entry in path.iterdir())]
    notes = (f"These class folders are empty: {some(path.as_posix() for path in empty)}.",) if empty else ()
    ids, photos, splits, labels = map(objects, zip(*examples, strict=True))
    return Dataset(
        str(root), "class folders", ids, Photos(photos), splits, Labels(labels), skipped=tuple(skipped), notes=notes
    )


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
