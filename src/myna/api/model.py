"""A trained model, as Python users hold it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from myna.api.findings import say_contents, say_skipped
from myna.console import silenced, some
from myna.data.dataset import Dataset
from myna.data.images import Preprocessing
from myna.data.photos import survey
from myna.data.read import read_dataset, read_inputs
from myna.errors import InputError
from myna.models.backbone import SMALL_CNN
from myna.models.encoder import Encoder, choose_device
from myna.models.features import embed
from myna.models.run import Run, read_run
from myna.tasks.classify.classifier import Classifier
from myna.tasks.classify.metrics import evaluate

PathLike = str | os.PathLike[str]
_FEW_PHOTOS = 32  # Fewer are done sooner than torch can look for a GPU, and are not worth a cache entry.


def load(run: PathLike, *, device: str = "auto", quiet: bool = False) -> "Model":
    """Open a run folder. This needs no network, and runs no code from the folder."""
    saved = read_run(Path(run))
    try:
        return Model(saved, device, quiet)
    except (KeyError, TypeError) as error:
        raise InputError(f"{run} is damaged: its model lacks {error}.") from None


class Model:
    """What `myna.train` and `myna.load` return."""

    def __init__(self, run: Run, device: str = "auto", quiet: bool = False) -> None:
        self._run, self._quiet = run, quiet
        self._device = device if device == "auto" else choose_device(device)
        self._classifier = Classifier.from_bundle(run.task)
        self._preprocessing = Preprocessing(**run.task.description["preprocessing"])
        self._encoders: dict[str, Encoder] = {}

    @property
    def classes(self) -> list[str]:
        return list(self._classifier.classes)

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores from training, as in metrics.json."""
        return self._run.metrics

    def predict(self, inputs: PathLike | Iterable[PathLike]) -> list[dict[str, Any]]:
        """One dict for each photo, in order, with the keys of `myna predict --json`.

        An unreadable photo in a folder is skipped with a message. One that was named is an error.
        """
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
            photos, features = self._embed(photos, few=len(photos.examples) < _FEW_PHOTOS)
            check(photos)
            say_skipped(photos.skipped)
        answers = self._classifier.predict(features)
        return [{"input": example.name, **answer} for example, answer in zip(photos.examples, answers, strict=True)]

    def evaluate(self, data: PathLike, *, target: str | None = None) -> dict[str, Any]:
        """Score on the test split of labelled data; failing that, on its validation split, or on all of it."""
        with silenced(self._quiet):
            dataset = read_dataset(Path(data), target, usual_target=self._run.task.description["settings"]["target"])
            split = dataset.scored_split
            dataset, _ = survey(dataset.only(split or "train"))
            say_contents(dataset)
            if dataset.examples and set(dataset.classes).isdisjoint(self.classes):
                raise InputError(f"{data} has none of the model's classes: {some(self.classes)}.")
            dataset, result = evaluate(self._classifier, *self._embed(dataset))
            say_skipped(dataset.skipped)
        if result is None:
            raise InputError(f"{data} has no readable photo of the model's classes: {some(self.classes)}.")
        return {"split": split or "all", **result, "skipped": len(dataset.skipped)}

    def _embed(self, photos: Dataset, few: bool = False) -> tuple[Dataset, np.ndarray]:
        backbone = self._run.backbone
        device = "cpu" if few and self._device == "auto" else choose_device(self._device)
        encoder = self._encoders.setdefault(device, Encoder(backbone, device))
        use_cache = not few and backbone.spec.architecture != SMALL_CNN
        return embed(photos, encoder, self._preprocessing, use_cache)
