"""Predicting and scoring with a detector or a segmenter."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from torch import Tensor

from myna.api.model import Check, Model
from myna.api.pictures import OutputFolder
from myna.console import some
from myna.data.dataset import Dataset, Example
from myna.errors import InputError
from myna.features.backbones.encoder import choose_device
from myna.features.backbones.patch_encoder import PatchEncoder
from myna.features.patches import ViewEmbedder
from myna.runs.folder import Run
from myna.tasks.dense.task import DenseModel
from myna.tasks.detect.detector import Detector
from myna.tasks.segment.segmenter import Segmenter

Kind = TypeVar("Kind", bound=DenseModel)


class _LocatingModel(Model, Generic[Kind]):
    _kind: type[Kind]

    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        super().__init__(run, choose_device(device), quiet)
        self._model = self._kind.from_bundle(run.task)
        self._model.head.to(self._device)
        self._deep_range = run.task.description["preprocessing"]["deep_range"]
        assert run.backbone
        self._embedder = ViewEmbedder(PatchEncoder(run.backbone, self._device), self._deep_range)

    def _answers(
        self, photos: Dataset, check: Check, answer: Callable[[Example, Tensor], dict[str, Any]]
    ) -> tuple[Dataset, list[dict[str, Any]]]:
        problems: dict[str, str] = {}
        # A photo's features are megabytes, and caching those of new photos would push out the training photos'.
        outputs = self._model.outputs(photos.examples, self._embedder, problems, use_cache=False)
        predictions = [{"input": example.name, **answer(example, output)} for example, output in outputs]
        check(photos := photos.skip(lambda example: problems.get(example.name)))
        return photos, predictions

    def _evaluate(self, dataset: Dataset) -> tuple[Dataset, dict[str, Any] | None]:
        if dataset.classes and set(dataset.classes).isdisjoint(self.classes):
            raise InputError(
                f"The classes of {dataset.root} are {some(dataset.classes)}, but the model's are {some(self.classes)}."
            )
        problems: dict[str, str] = {}
        outputs = self._model.outputs(dataset.examples, self._embedder, problems)
        result = self._model.evaluate(dataset, self._model.compare_all(dataset, outputs))
        return dataset.skip(lambda example: problems.get(example.name)), result


class DetectingModel(_LocatingModel[Detector]):
    _kind = Detector

    def _predict(
        self, photos: Dataset, check: Check, out: Path | None, min_score: float | None
    ) -> tuple[Dataset, list[dict[str, Any]]]:
        folder = OutputFolder(out, photos.examples, self.task, self.classes) if out else None

        def answer(example: Example, output: Tensor) -> dict[str, Any]:
            boxes = self._model.predict(example, output, min_score)
            if folder:
                folder.write_boxes(example, boxes, self._deep_range)
            return {"boxes": boxes}

        photos, predictions = self._answers(photos, check, answer)
        if folder:
            boxes = [prediction["boxes"] for prediction in predictions]
            folder.write_coco(photos.examples, boxes, self.classes, self._model.labelling["category_ids"])
        return photos, predictions


class SegmentingModel(_LocatingModel[Segmenter]):
    _kind = Segmenter

    def _reading(self) -> dict[str, Any]:
        return super()._reading() | {"scheme": self._model.scheme}

    def _predict(
        self, photos: Dataset, check: Check, out: Path | None, min_score: float | None
    ) -> tuple[Dataset, list[dict[str, Any]]]:
        if out is None:
            raise InputError("A segmenter writes its masks as files. Name a folder for them with --out.")
        folder = OutputFolder(out, photos.examples, self.task)

        def answer(example: Example, output: Tensor) -> dict[str, Any]:
            indices, entropy = self._model.predict(example, output)
            return folder.write_mask(example, indices, entropy, self._model.scheme, self._deep_range)

        return self._answers(photos, check, answer)
