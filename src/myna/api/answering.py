"""Predicting and scoring with a classifier or a regressor, on photos or on the rows of a table."""

from pathlib import Path
from typing import Any

import numpy as np

from myna.api import predictions as files
from myna.api.model import FEW_PHOTOS, Check, Model
from myna.console import count, log, some
from myna.data.dataset import Dataset
from myna.data.images.decode import Preprocessing
from myna.features.backbones.backbone import SMALL_CNN
from myna.features.backbones.encoder import Encoder, choose_device
from myna.features.image import embed
from myna.runs.folder import Run
from myna.tasks.classify.classifier import Classifier
from myna.tasks.classify.labels import label_indices
from myna.tasks.classify.metrics import known_classes_only, score
from myna.tasks.trained import Score, short_hashes


class _AnsweringModel(Model):
    _model: Any

    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        super().__init__(run, device, quiet)
        self._encoders: dict[str, Encoder] = {}

    def _predict(
        self, inputs: Dataset, check: Check, out: Path | None, min_score: float | None
    ) -> tuple[Dataset, list[dict[str, Any]]]:
        if out:
            files.check_table_destination(out)
        inputs, features = self._features(inputs, few=len(inputs.examples) < FEW_PHOTOS)
        check(inputs)
        pairs = zip(inputs.examples, self._model.predict(features), strict=True)
        predictions = [{"input": example.key, **answer} for example, answer in pairs]
        if out:
            files.write_table(out, predictions, self.classes)
        return inputs, predictions

    def _features(self, inputs: Dataset, few: bool = False) -> tuple[Dataset, np.ndarray]:
        if inputs.cells is not None:
            unknown = self._model.head.expansion.unknown_texts(inputs.cells)
            if found := [f"'{inputs.columns[i].name}' in {count(rows, 'row')}" for i, rows in unknown.items() if rows]:
                log(f"Values that were rare or absent in training count as gaps: {some(found)}.")
            return inputs, inputs.cells[np.array([example.row for example in inputs.examples], int)]
        backbone = self._run.backbone
        assert backbone
        device = "cpu" if few and self._device == "auto" else choose_device(self._device)
        encoder = self._encoders.setdefault(device, Encoder(backbone, device))
        use_cache = not few and backbone.spec.architecture != SMALL_CNN
        return embed(inputs, encoder, Preprocessing(**self._run.task.description["preprocessing"]), use_cache)[:2]

    def _seen(self, dataset: Dataset) -> np.ndarray:
        return np.isin(short_hashes(dataset.examples), self._model.seen)


class ClassifyingModel(_AnsweringModel):
    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        super().__init__(run, device, quiet)
        self._model = Classifier.from_bundle(run.task)

    def _evaluate(self, dataset: Dataset) -> tuple[Dataset, Score | None]:
        dataset, features = self._features(known_classes_only(dataset, self.classes)[0])
        if not dataset.examples:
            return dataset, None
        answers, labels = self._model.answer(features), label_indices(dataset, self.classes)
        return dataset, score(self._model, answers, labels, self._seen(dataset), dataset.unit)


class RegressingModel(_AnsweringModel):
    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        from myna.tasks.regress.regressor import Regressor  # It needs torch, and a linear classifier does not.

        super().__init__(run, device, quiet)
        self._model = Regressor.from_bundle(run.task)

    def _evaluate(self, dataset: Dataset) -> tuple[Dataset, Score | None]:
        from myna.tasks.regress import metrics

        dataset, features = self._features(dataset)
        if not dataset.examples:
            return dataset, None
        outputs, values = self._model.outputs(features), metrics.values_of(dataset.examples)
        return dataset, metrics.score(self._model, outputs, values, self._seen(dataset), dataset.unit)
