"""A trained detector: from a head's outputs to boxes with calibrated scores."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor

from myna.data.dataset import Boxes, Dataset, Example
from myna.tasks.dense.task import Compared, DenseModel, Outputs
from myna.tasks.detect.boxes import find_boxes
from myna.tasks.detect.label_issues import confusions, judge_boxes
from myna.tasks.detect.metrics import Comparison, match, score
from myna.tasks.findings import Box, Sight, Verdict
from myna.uncertainty.platt import best_threshold, fit_platt, platt


class Detector(DenseModel):
    task, fine, measure = "detect", False, "map"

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
        cut = self.calibration["min_score"]
        pairs = Counter(confusions(list(comparisons), [self._chances(c.logits) >= cut for c in comparisons]))
        return score(self.classes, comparisons, self._chances, cut) | {
            "confusions": [
                {"label": self.classes[a], "predicted": self.classes[b], "boxes": n}
                for (a, b), n in pairs.most_common()
            ]
        }

    def verdicts(self, compared: Compared) -> list[Verdict]:
        chances = [self._chances(c.logits) for _, c in compared]
        cut = self.calibration["min_score"]
        found = sum(np.nansum(c.right[p >= cut]) for (_, c), p in zip(compared, chances, strict=True))
        misses = 1 - (found + 1) / (sum(int((~c.truth.ignored).sum()) for _, c in compared) + 2)
        return [judge_boxes(*pair, p, self.classes, misses) for pair, p in zip(compared, chances, strict=True)]

    def sight(self, c: Comparison) -> Sight:
        true = zip(c.truth.labels.tolist(), c.truth.xyxy.tolist(), strict=True)
        found = zip(c.labels.tolist(), c.boxes.tolist(), self._chances(c.logits).tolist(), strict=True)
        return Sight(
            [Box(self.classes[k], tuple(xyxy)) for k, xyxy in true],
            [Box(self.classes[k], tuple(xyxy), p) for k, xyxy, p in found if p >= self.calibration["min_score"]],
        )

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        return platt(logits, self.calibration["slope"], self.calibration["offset"])
