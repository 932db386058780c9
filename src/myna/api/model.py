"""A trained model, as Python users hold it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from myna.api.messages import say_contents, say_notes, say_skipped
from myna.console import silenced, some
from myna.data.dataset import Column, Dataset
from myna.data.images.scan import scan
from myna.data.read import read_dataset, read_inputs, read_rows
from myna.errors import InputError
from myna.features.backbones.encoder import choose_device
from myna.runs.folder import Run
from myna.runs.output_files import replacing

PathLike = str | os.PathLike[str]
Check = Callable[[Dataset], None]  # Raises if a photo that must be read has been skipped.
FEW_PHOTOS = 32  # Fewer are done sooner than torch can look for a GPU, and are not worth a cache entry.


class Model(ABC):
    """What `myna.train` and `myna.load` return."""

    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        self._run, self._quiet = run, quiet
        self._device = device if device == "auto" else choose_device(device)
        self._columns = tuple(Column(**column) for column in run.task.description.get("columns", ()))

    @property
    def task(self) -> str:
        return self._run.task.description["task"]

    @property
    def classes(self) -> list[str]:
        return list(self._run.task.description["classes"])

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores from training, as in metrics.json."""
        return self._run.metrics

    def predict(
        self, inputs: PathLike | Iterable[PathLike], out: PathLike | None = None, *, min_score: float | None = None
    ) -> list[dict[str, Any]]:
        """One dict for each photo or row, in order, with the keys of `myna predict --json`.

        `out` is a CSV file for a classifier or a regressor, and a folder for boxes and masks. A segmenter needs it.
        An unreadable photo in a folder is skipped with a message. One that was named is an error.
        """
        if min_score is not None and self.task != "detect":
            raise InputError(f"--min-score applies only to a detector, and this run's task is {self.task}.")
        if min_score is not None and not 0 <= min_score <= 1:
            raise InputError(f"--min-score is {min_score}. It must be from 0 to 1.")
        paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
        if not paths:
            return []
        named = set(map(str, paths))

        def check(photos: Dataset) -> None:
            for entry in photos.skipped:
                if entry.name in named or not photos.examples:
                    raise InputError(f"Cannot read {entry.name}: {entry.reason}.")

        with silenced(self._quiet):
            given = read_rows(paths, self._columns) if self._columns else scan(read_inputs(paths))[0]
            check(given)
            say_notes(given)
            given, predictions = self._predict(given, check, None if out is None else Path(out), min_score)
            say_skipped(given)
        return predictions

    def evaluate(self, data: PathLike, *, target: str | None = None, unlabelled: str | None = None) -> dict[str, Any]:
        """Score on the test split of labelled data; failing that, on its validation split, or on all of it."""
        with silenced(self._quiet):
            dataset = read_dataset(Path(data), target, unlabelled=unlabelled, **self._reading())
            split = dataset.scored_split
            dataset = dataset.only(split or "train")
            dataset = dataset if self._columns else scan(dataset)[0]
            say_contents(dataset)
            dataset, result = self._evaluate(dataset)
            say_skipped(dataset)
        if result is None:
            classes = f" of the model's classes: {some(self.classes)}" if self.classes else ""
            raise InputError(f"{data} has no readable {dataset.unit}{classes}.")
        return {
            "task": self.task,
            "unit": dataset.unit,
            "split": split or "all",
            **result,
            "skipped": len(dataset.skipped),
        }

    def export(self, out: PathLike) -> Path:
        """Write a model of photos as one ONNX file, and return its path. It replaces only an earlier export."""
        path = Path(out)
        if self._columns:
            raise InputError("Only a model of photos can be exported, and this run's reads a table.")
        if path.suffix.lower() != ".onnx" or path.is_dir():
            raise InputError(f"--out {path} must be a file whose name ends in .onnx.")

        from myna.export.file import is_exported, to_onnx

        if path.exists() and not is_exported(path):
            raise InputError(f"{path} exists and was not exported by Myna. Choose another --out.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(to_onnx(self._run))
        return path

    def _reading(self) -> dict[str, Any]:
        """How to read labels the way that training read them."""
        target = self._run.task.description["settings"]["target"]
        return {
            "task": self.task,
            "usual_target": target,
            "columns": self._columns or None,
            "photos": not self._columns,
        }

    @abstractmethod
    def _predict(
        self, photos: Dataset, check: Check, out: Path | None, min_score: float | None
    ) -> tuple[Dataset, list[dict[str, Any]]]: ...

    @abstractmethod
    def _evaluate(self, dataset: Dataset) -> tuple[Dataset, dict[str, Any] | None]: ...
