"""Predicting and scoring with a classifier."""

from pathlib import Path
from typing import Any

import numpy as np

from myna.api.model import FEW_PHOTOS, Check, Model
from myna.api.predictions import check_table_destination, write_table
from myna.data.dataset import Dataset
from myna.data.images import Preprocessing
from myna.models.backbone import SMALL_CNN
from myna.models.encoder import Encoder, choose_device
from myna.models.features import embed
from myna.models.run import Run
from myna.tasks.classify.classifier import Classifier
from myna.tasks.classify.metrics import evaluate


class ClassifyingModel(Model):
    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        super().__init__(run, device, quiet)
        self._classifier = Classifier.from_bundle(run.task)
        self._preprocessing = Preprocessing(**run.task.description["preprocessing"])
        self._encoders: dict[str, Encoder] = {}

    def _predict(
        self, photos: Dataset, check: Check, out: Path | None, min_score: float | None
    ) -> tuple[Dataset, list[dict[str, Any]]]:
        if out:
            check_table_destination(out)
        photos, features = self._embed(photos, few=len(photos.examples) < FEW_PHOTOS)
        check(photos)
        pairs = zip(photos.examples, self._classifier.predict(features), strict=True)
        predictions = [{"input": example.name, **answer} for example, answer in pairs]
        if out:
            write_table(out, predictions, self.classes)
        return photos, predictions

    def _evaluate(self, dataset: Dataset) -> tuple[Dataset, dict[str, Any] | None]:
        return evaluate(self._classifier, *self._embed(dataset))

    def _embed(self, photos: Dataset, few: bool = False) -> tuple[Dataset, np.ndarray]:
        backbone = self._run.backbone
        device = "cpu" if few and self._device == "auto" else choose_device(self._device)
        encoder = self._encoders.setdefault(device, Encoder(backbone, device))
        use_cache = not few and backbone.spec.architecture != SMALL_CNN
        return embed(photos, encoder, self._preprocessing, use_cache)
