"""Detection as the registry holds it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from myna.config import Config
from myna.data.columns import objects
from myna.data.dataset import Dataset
from myna.data.images.photo import Photo
from myna.data.targets import Objects
from myna.state import saved_as
from myna.tasks import display
from myna.tasks.base import LabelIssues, Predictions
from myna.tasks.dense import DenseTask, tensors
from myna.tasks.detect import metrics
from myna.tasks.detect.boxes import find_boxes
from myna.tasks.detect.coco_file import as_coco
from myna.tasks.detect.label_issues import worst_box
from myna.tasks.detect.metrics import Comparison, match
from myna.tasks.detect.objective import BoxObjective
from myna.tasks.display import ClassScore, Figure, Metric, Scores, Section
from myna.tasks.overlay import BoxOverlay
from myna.text import count, percent
from myna.uncertainty.platt import best_threshold, fit_platt, platt

if TYPE_CHECKING:
    from myna.export.graph import Graph, Outputs, Value

_MAP50, _MAP = Metric("map50", "mAP50", percent), Metric("map", "mAP50-95", percent)
_PRECISION = Metric("precision", "Precision", percent)


@saved_as("box-calibration")
@dataclass(frozen=True)
class BoxCalibration:
    classes: tuple[str, ...]
    category_ids: dict[str, int]  # The user's COCO ids.
    slope: float = 1.0
    offset: float = 0.0
    min_score: float = 0.5

    def boxes(self, output: Tensor, photo: Photo) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """All candidates, the surest first: their corners, classes, logits and scores."""
        xyxy, logits, labels = (tensor.numpy() for tensor in find_boxes(output, photo.size))
        return xyxy, labels, logits, platt(logits, self.slope, self.offset)


@dataclass(frozen=True, eq=False)
class _Compared(Predictions):
    classes: tuple[str, ...]
    photos: np.ndarray  # A `Comparison` for each.

    def table(self) -> dict[str, np.ndarray]:
        boxes = (_records(self.classes, c.boxes[c.shown], c.labels[c.shown], c.chances[c.shown]) for c in self.photos)
        return {"boxes": objects(map(json.dumps, boxes))}


class Detection(DenseTask[BoxCalibration]):
    noun, targets, options, distribution = "detector", Objects, ("min_score",), "Boxes by class"
    metrics, claim, locates_issues = (_MAP50, _MAP), "The detector scores {} mAP50", True
    pictures, summary_file = {"overlay": "_boxes.jpg"}, "predictions.coco.json"

    def objective(self, dataset: Dataset, config: Config) -> BoxObjective:
        return BoxObjective(self, dataset, config)

    def calibrate(self, objective: BoxObjective, outputs: np.ndarray, rows: np.ndarray) -> BoxCalibration:
        """A score becomes the chance that its box is right: of the right class, with an IoU of 0.5, and no repeat."""
        plain = BoxCalibration(tuple(objective.classes), objective.targets.category_ids)
        photos = self.compare(plain, outputs, objective.dataset[rows]).photos
        logits, right = (np.concatenate([[], *(getattr(c, name) for c in photos)]) for name in ("logits", "right"))
        logits, right = logits[~np.isnan(right)], right[~np.isnan(right)]
        slope, offset = fit_platt(logits, right)
        threshold = best_threshold(platt(logits, slope, offset), right, sum(c.objects for c in photos))
        return BoxCalibration(plain.classes, plain.category_ids, slope, offset, threshold)

    def answer(self, calibration: BoxCalibration, output: Tensor, photo: Photo) -> tuple[dict[str, Any], BoxOverlay]:
        xyxy, labels, _, chances = calibration.boxes(output, photo)
        xyxy, labels, chances = (column[chances >= calibration.min_score] for column in (xyxy, labels, chances))
        overlay = BoxOverlay(calibration.classes, photo.size, xyxy, labels, chances)
        return {"boxes": _records(calibration.classes, xyxy, labels, chances)}, overlay

    def summary(self, calibration: BoxCalibration, photos: dict[str, tuple[Photo, dict[str, Any]]]) -> dict[str, Any]:
        boxes = {name: (photo.size, prediction["boxes"]) for name, (photo, prediction) in photos.items()}
        return as_coco(boxes, calibration.classes, calibration.category_ids)

    def compare(self, calibration: BoxCalibration, outputs: Iterable[Any], dataset: Dataset) -> _Compared:
        targets = dataset.targets
        assert isinstance(targets, Objects)

        def compare(row: int, photo: Photo, output: Tensor) -> Comparison:
            truth = targets.boxes(row, photo, calibration.classes)
            xyxy, labels, logits, chances = calibration.boxes(output, photo)
            shown = chances >= calibration.min_score
            return Comparison(photo.size, truth, xyxy, labels, logits, chances, shown, match(truth, xyxy, labels))

        photos = map(compare, range(len(dataset)), dataset.photos, tensors(outputs))
        return _Compared(calibration.classes, objects(photos))

    def score(self, calibration: BoxCalibration, compared: _Compared, unit: str) -> Scores:
        return {"min_score": calibration.min_score} | metrics.score(calibration.classes, list(compared.photos))

    def label_issues(self, calibration: BoxCalibration, compared: _Compared, objective: Any) -> LabelIssues:
        classes, photos = calibration.classes, compared.photos
        misses = 1 - (sum(np.nansum(c.right[c.shown]) for c in photos) + 1) / (sum(c.objects for c in photos) + 2)
        worst = [worst_box(c, classes, misses) for c in photos]
        label, suggested, bits, flagged, problem, box = map(objects, zip(*worst, strict=True))
        overlays = objects(
            (
                BoxOverlay(classes, c.size, c.truth.xyxy, c.truth.labels, None, where),
                BoxOverlay(classes, c.size, c.boxes[c.shown], c.labels[c.shown], c.chances[c.shown], where),
            )
            for c, where in zip(photos, box, strict=True)
        )
        return LabelIssues(label, suggested, bits.astype(float), flagged.astype(bool), problem, box, overlays)

    def export(self, calibration: BoxCalibration, graph: "Graph", outputs: "Value", image: "Value") -> "Outputs":
        def answer(output: Tensor, photo: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            shares, logits, labels = find_boxes(output, (1, 1))
            size = torch.stack([torch.as_tensor(photo.shape[axis]) for axis in (1, 0, 1, 0)])
            scores = (calibration.slope * logits + calibration.offset).sigmoid()
            sure = (scores >= calibration.min_score).nonzero()[:, 0]
            return shares[sure] * size, scores[sure], labels[sure]

        xyxy, scores, labels = graph.call(answer, outputs, image)
        return {"boxes": (xyxy, ["found", 4]), "scores": (scores, ["found"]), "labels": (labels, ["found"])}

    def describe(self, prediction: dict[str, Any]) -> Iterator[str]:
        yield count(len(prediction["boxes"]), "object")
        for box in prediction["boxes"]:
            corners = "from {:.0f}, {:.0f} to {:.0f}, {:.0f}".format(*box["xyxy"])
            yield f"  {box['label']} ({percent(box['score'])}) {corners}"

    def figures(self, scores: Scores) -> Iterator[Figure]:
        yield _MAP50.figure(scores, "are the objects found?")
        yield _MAP.figure(scores, "and how closely do the boxes fit?")
        boxes = f"the boxes with a score from {scores['min_score']:.2f}"
        if scores["precision"] is not None:
            yield _PRECISION.figure(scores, f"of {boxes} are right")
            yield display.calibration_figure(scores, "score and precision")
        if scores["recall"] is not None:
            yield Figure("Recall", percent(scores["recall"]), f"of the objects are found by {boxes}")

    def grade(self, scores: Scores) -> str:
        return display.grade_of(scores["map50"], 0.8, 0.5)

    def class_scores(self, scores: Scores) -> list[ClassScore]:
        return display.weakest_first(scores, "map50", "box")

    def grids(self, scores: Scores) -> Iterator[display.Grid]:
        yield display.class_grid(self.class_scores(scores), "mAP50", "box")

    def sections(self, scores: Scores, issues: LabelIssues) -> Iterator[Section]:
        yield display.class_bars(self.class_scores(scores), "mAP50", "box")
        yield from display.confusions(scores, "box")
        yield from display.calibration_sections(scores, "Score", "Boxes that are right", _PRECISION, "box")


def _records(classes: tuple[str, ...], *columns: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"label": classes[label], "score": chance, "xyxy": [round(edge, 2) for edge in xyxy]}
        for xyxy, label, chance in zip(*(column.tolist() for column in columns), strict=True)
    ]
