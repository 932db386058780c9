"""Predictions on disk: a CSV file for classes and numbers, or a folder of pictures for boxes and masks."""

import io
import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from myna.data.dataset import Dataset
from myna.data.files import clean_name, short_names
from myna.data.images.photo import Photo
from myna.data.tables.writing import csv_bytes
from myna.messages import log
from myna.model import Answers, FittedModel
from myna.runs.destinations import Destination, file_destination, folder_destination
from myna.runs.output_files import checksum

if TYPE_CHECKING:
    from myna.tasks.dense import DenseTask

Records = list[dict[str, Any]]

_LONGEST_STEM = 200  # Bytes. Disks allow 255 for the whole name.
_SAVING: dict[str, dict[str, Any]] = {
    ".jpg": {"format": "JPEG", "quality": 90, "subsampling": 0},
    ".png": {"format": "PNG", "compress_level": 3},
}


def prediction_writer(out: Path, model: FittedModel, dataset: Dataset) -> Callable[[Dataset, Answers], Records]:
    """Checks `out` now, before the long work. The function writes the answers, and gives them as records."""
    if model.task.targets.dense:
        return _Pictures(out, model, dataset).write
    return partial(_write_table, file_destination(out, ".csv"), out.name, model)


def _write_table(out: Destination, name: str, model: FittedModel, dataset: Dataset, answers: Answers) -> Records:
    out.write({name: csv_bytes(model.table(dataset, answers) | answers.predictions.class_table())})
    return list(model.records(dataset, answers))


class _Pictures:
    def __init__(self, out: Path, model: FittedModel, dataset: Dataset) -> None:
        paths = list(map(_path, dataset.photos))
        self._out, self._model, self._task = folder_destination(out, paths), model, cast("DenseTask[Any]", model.task)
        self._stems, self._names = _stems(paths, self._out.lines), short_names(paths)
        planned = [stem + ending for stem in self._stems.values() for ending in self._task.pictures.values()]
        self._out.check([*planned, *filter(None, [self._task.summary_file])])
        self._out.add(_claim(stem, path) for path, stem in self._stems.items())

    def write(self, dataset: Dataset, answers: Answers) -> Records:
        """Each picture is saved as it comes, and its path takes its place."""
        records = []
        for photo, record in zip(dataset.photos, self._model.records(dataset, answers), strict=True):
            for key, ending in self._task.pictures.items():
                path = self._out.folder / (self._stems[_path(photo)] + ending)
                record[key].save(file := io.BytesIO(), **_SAVING[path.suffix])
                self._out.write({path.name: file.getvalue()})
                record[key] = str(path)
            records.append(record)
        if name := self._task.summary_file:
            if (path := self._out.folder / name).exists():
                log(f"Replacing {path}, which will list only these photos.")
            photos = {self._names[_path(photo)]: (photo, r) for photo, r in zip(dataset.photos, records, strict=True)}
            self._out.write({name: json.dumps(self._task.summary(self._model.calibration, photos)).encode()})
        return records


def _stems(paths: Sequence[Path], claims: set[bytes]) -> dict[Path, str]:
    """A different plain name for each photo, even where letter case does not count: a/1.jpg gives `a_1`.

    A name that an earlier prediction into the folder gave to another photo stays that photo's.
    """
    used = {line.partition(b" ")[0] for line in claims}

    def is_anothers(stem: str, path: Path) -> bool:
        return _claim(stem, path).partition(b" ")[0] in used and _claim(stem, path) not in claims

    stems, taken, copies = {}, set(), dict[str, int]()
    for path, name in short_names(paths).items():
        name = name.removesuffix(path.suffix)
        joined = "".join("_" if c in '<>:"/\\|?*' or not c.isprintable() else c for c in name)
        stem = base = clean_name(joined).encode()[-_LONGEST_STEM:].decode(errors="ignore").lstrip(".") or "photo"
        while stem.casefold() in taken or is_anothers(stem, path):
            copies[base.casefold()] = number = copies.get(base.casefold(), 1) + 1
            stem = f"{base}-{number}"
        taken.add(stem.casefold())
        stems[path] = stem
    return stems


def _claim(stem: str, photo: Path) -> bytes:
    """A line of the hidden list. It holds hashes, so that it gives no path away."""
    return " ".join(checksum(os.fsencode(x)) for x in (stem.casefold(), photo.resolve())).encode()


def _path(photo: Photo) -> Path:
    """A photo in memory goes by its content, so that a later call does not replace another photo's pictures."""
    return photo.source if isinstance(photo.source, Path) else Path(photo.digest.hex()[:16])
