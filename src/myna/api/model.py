"""A trained model, as Python users hold it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from myna.api.findings import say_contents, say_skipped
from myna.console import silenced, some
from myna.data.dataset import Dataset
from myna.data.photos import survey
from myna.data.read import read_dataset, read_inputs
from myna.errors import InputError
from myna.models.encoder import choose_device
from myna.models.run import Run

PathLike = str | os.PathLike[str]
Check = Callable[[Dataset], None]  # Raises if a photo that must be read has been skipped.
FEW_PHOTOS = 32  # Fewer are done sooner than torch can look for a GPU, and are not worth a cache entry.


class Model(ABC):
    """What `myna.train` and `myna.load` return."""

    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        self._run, self._quiet = run, quiet
        self._device = device if device == "auto" else choose_device(device)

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
        """One dict for each photo, in order, with the keys of `myna predict --json`.

        `out` is a CSV file for a classifier, and a folder for boxes and masks. A segmenter needs it.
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
            photos, _ = survey(read_inputs(paths))
            check(photos)
            photos, predictions = self._predict(photos, check, None if out is None else Path(out), min_score)
            say_skipped(photos.skipped)
        return predictions

    def evaluate(self, data: PathLike, *, target: str | None = None, unlabelled: str | None = None) -> dict[str, Any]:
        """Score on the test split of labelled data; failing that, on its validation split, or on all of it."""
        with silenced(self._quiet):
            dataset = read_dataset(Path(data), target, unlabelled=unlabelled, **self._reading())
            split = dataset.scored_split
            dataset, _ = survey(dataset.only(split or "train"))
            say_contents(dataset)
            dataset, result = self._evaluate(dataset)
            say_skipped(dataset.skipped)
        if result is None:
            raise InputError(f"{data} has no readable photo of the model's classes: {some(self.classes)}.")
        return {"task": self.task, "split": split or "all", **result, "skipped": len(dataset.skipped)}

    def _reading(self) -> dict[str, Any]:
        """How to read labels the way that training read them."""
        return {"task": self.task, "usual_target": self._run.task.description["settings"]["target"]}

    @abstractmethod
    def _predict(
        self, photos: Dataset, check: Check, out: Path | None, min_score: float | None
    ) -> tuple[Dataset, list[dict[str, Any]]]: ...

    @abstractmethod
    def _evaluate(self, dataset: Dataset) -> tuple[Dataset, dict[str, Any] | None]: ...
