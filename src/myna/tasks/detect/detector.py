"""A trained detector: from a head's outputs to boxes with calibrated scores."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor

from myna.data.dataset import Boxes, Dataset, Example
from myna.tasks.dense.task import DenseModel, Outputs
from myna.tasks.detect.boxes import EDGE_OUTPUTS, find_boxes
from myna.tasks.detect.metrics import Comparison, match, score
from myna.trust.scores import best_threshold, fit_platt, platt


class Detector(DenseModel):
    task = "detect"

    @staticmethod
    def head_shape(classes: int) -> tuple[int, bool]:
        return classes + EDGE_OUTPUTS, False

    def calibrated(self, dataset: Dataset, outputs: Outputs) -> Self:
        """A score becomes the chance that its box is right: of the right class, with an IoU of 0.5, and no repeat."""
        comparisons = [self.compare(dataset, example, output) for example, output in outputs]
        logits, right = (np.concatenate([[], *(getattr(c, name) for c in comparisons)]) for name in ("logits", "right"))
        logits, right = logits[~np.isnan(right)], right[~np.isnan(right)]
        slope, offset = fit_platt(logits, right)
        objects = sum(int((~comparison.truth.ignored).sum()) for comparison in comparisons)
        threshold = best_threshold(platt(logits, slope, offset), right, objects)
        return self.with_calibration(slope=slope, offset=offset, min_score=threshold)

    def predict(self, example: Example, output: Tensor, min_score: float | None) -> list[dict[str, Any]]:
        boxes, logits, labels = find_boxes(output, example.size)
        cut = self.calibration["min_score"] if min_score is None else min_score
        return [
            {"label": self.classes[label], "score": chance, "xyxy": [round(edge, 2) for edge in xyxy]}
            for xyxy, chance, label in zip(
                boxes.tolist(), self._chances(logits.numpy()).tolist(), labels.tolist(), strict=True
            )
            if chance >= cut
        ]

    def compare(self, dataset: Dataset, example: Example, output: Tensor) -> Comparison:
        assert example.boxes is not None
        index = {name: k for k, name in enumerate(self.classes)}
        labels = np.array([index.get(name, -1) for name in dataset.classes])[example.boxes.labels]
        known = labels >= 0
        truth = Boxes(example.boxes.xyxy[known], labels[known], example.boxes.ignored[known])
        boxes, logits, found = (tensor.numpy() for tensor in find_boxes(output, example.size))
        return Comparison(truth, boxes, logits, found, match(truth, boxes, found))

    def score(self, comparisons: Sequence[Comparison]) -> dict[str, Any]:
        return score(self.classes, comparisons, self._chances, self.calibration["min_score"])

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        return platt(logits, self.calibration["slope"], self.calibration["offset"])
