"""Predictions on disk: a CSV file for classes and numbers, or a folder of pictures for boxes and masks."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from myna.data.dataset import Dataset
from myna.data.files import short_names
from myna.data.images.photo import Photo
from myna.data.tables.writing import csv_bytes
from myna.errors import InputError
from myna.messages import log, option
from myna.model import Answers, FittedModel
from myna.runs.output_files import OwnFolder, output_stems, replacing

if TYPE_CHECKING:
    from myna.tasks.dense import DenseTask

Records = list[dict[str, Any]]

_OWN_COLUMNS = (b",label,probability,set,entropy_bits,", b",mean,std,aleatoric_std,epistemic_std,interval_low,")
_SAVING: dict[str, dict[str, Any]] = {
    ".jpg": {"format": "JPEG", "quality": 90, "subsampling": 0},
    ".png": {"format": "PNG", "compress_level": 3},
}


def prediction_writer(out: Path, model: FittedModel, dataset: Dataset) -> Callable[[Dataset, Answers], Records]:
    """Checks `out` now, before the long work. The function writes the answers, and gives them as records."""
    if model.task.targets.dense:
        return _Pictures(out, model, dataset).write
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"{option('out', str(out))} must be a file whose name ends in .csv.")
    if out.exists():  # Earlier predictions may be replaced. Any other file may be the user's labels.
        with out.open("rb") as file:
            header = file.readline(1000)
        is_own = header.startswith(b"input,") and b",target," not in header and any(x in header for x in _OWN_COLUMNS)
        if header and not is_own:
            raise InputError(f"{out} exists and does not hold Myna's predictions. Choose another {option('out')}.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return partial(_write_table, out, model)


def _write_table(out: Path, model: FittedModel, dataset: Dataset, answers: Answers) -> Records:
    with replacing(out) as file:
        file.write_bytes(csv_bytes(model.table(dataset, answers) | answers.predictions.class_table()))
    return list(model.records(dataset, answers))


class _Pictures:
    def __init__(self, out: Path, model: FittedModel, dataset: Dataset) -> None:
        self._out, self._model, self._task = out, model, cast("DenseTask[Any]", model.task)
        paths = list(map(_path, dataset.photos))
        self._stems, self._names = output_stems(paths, out), short_names(paths)
        planned = [stem + ending for stem in self._stems.values() for ending in self._task.pictures.values()]
        self._folder = OwnFolder(out, [*planned, *filter(None, [self._task.summary_file])], paths)
        self._folder.claim(self._stems)

    def write(self, dataset: Dataset, answers: Answers) -> Records:
        """Each picture is saved as it comes, and its path takes its place."""
        records = []
        for photo, record in zip(dataset.photos, self._model.records(dataset, answers), strict=True):
            for key, ending in self._task.pictures.items():
                path = self._out / (self._stems[_path(photo)] + ending)
                with self._folder.writing(path.name) as file:
                    record[key].save(file, **_SAVING[path.suffix])
                record[key] = str(path)
            records.append(record)
        if name := self._task.summary_file:
            if (self._out / name).exists():
                log(f"Replacing {self._out / name}, which will list only these photos.")
            photos = {self._names[_path(photo)]: (photo, r) for photo, r in zip(dataset.photos, records, strict=True)}
            with self._folder.writing(name) as file:
                file.write_text(json.dumps(self._task.summary(self._model.calibration, photos)), "ascii")
        return records


def _path(photo: Photo) -> Path:
    """A photo in memory goes by its content, so that a later call does not replace another photo's pictures."""
    return photo.source if isinstance(photo.source, Path) else Path(photo.digest.hex()[:16])
