"""Scoring boxes against labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from myna.data.annotations.frames import Boxes
from myna.data.annotations.shapes import Size
from myna.tasks.detect.boxes import pairwise_iou
from myna.uncertainty.calibration import calibration_error, deferral, reliability


@dataclass(frozen=True)
class Comparison:
    """One photo's true boxes and found ones, the surest first."""

    size: Size
    truth: Boxes
    boxes: np.ndarray
    labels: np.ndarray
    logits: np.ndarray
    chances: np.ndarray
    shown: np.ndarray  # Whether the chance reaches the cut.
    right: np.ndarray  # 1 or 0, or NaN for a box on an ignored object.

    @property
    def objects(self) -> int:
        return int((~self.truth.ignored).sum())

    def overlaps(self) -> np.ndarray:
        """The IoU of each found box with each true one."""
        return pairwise_iou(torch.tensor(self.boxes), torch.tensor(self.truth.xyxy)).numpy()


def match(truth: Boxes, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """COCO's rule at an IoU of 0.5: each object goes to the surest box that finds it."""
    same = labels[:, None] == truth.labels
    iou = pairwise_iou(torch.tensor(boxes), torch.tensor(truth.xyxy)).numpy() * same
    ours, theirs = (np.prod(xyxy[:, 2:] - xyxy[:, :2], 1) for xyxy in (boxes, truth.xyxy))
    covered = iou / (1 + iou) * (ours[:, None] + theirs) >= 0.5 * ours[:, None]  # Half of it lies in the true box.
    right, free = np.where((covered & truth.ignored).any(1), np.nan, 0.0), ~truth.ignored
    for i in np.flatnonzero((iou >= 0.5).any(1)):
        if iou[i, best := (iou[i] * free).argmax()] >= 0.5 and free[best]:
            right[i], free[best] = 1, False
    return right


def score(classes: Sequence[str], comparisons: Sequence[Comparison]) -> dict[str, Any]:
    objects = np.bincount(
        np.concatenate([c.truth.labels[~c.truth.ignored] for c in comparisons]), minlength=len(classes)
    )
    chance, right, shown = (np.concatenate([getattr(c, k) for c in comparisons]) for k in ("chances", "right", "shown"))
    shown &= ~np.isnan(right)
    mistakes = Counter(pair for comparison in comparisons for pair in _confusions(comparison)).most_common()
    precisions, present = _average_precisions(len(classes), comparisons), objects > 0
    return {
        "map": float(precisions[:, present].mean()) if present.any() else None,
        "map50": float(precisions[0, present].mean()) if present.any() else None,
        "precision": float(right[shown].mean()) if shown.any() else None,
        "recall": float(right[shown].sum() / objects.sum()) if present.any() else None,
        "calibration_error": calibration_error(chance[shown], right[shown]) if shown.any() else None,
        "classes": {
            name: {"boxes": n, "map": float(ap.mean()) if n else None, "map50": float(ap[0]) if n else None}
            for name, n, ap in zip(classes, objects.tolist(), precisions.T, strict=True)
        },
        "confusions": [{"label": classes[a], "predicted": classes[b], "boxes": n} for (a, b), n in mistakes],
        "reliability": reliability(chance[shown], right[shown]),
        "deferral": deferral(chance[shown], right[shown]),
    }


def _confusions(c: Comparison) -> Iterator[tuple[int, int]]:
    """The true and the found class of each shown box that is wrong but lies on an object of another class."""
    wrong = c.shown & (c.right == 0)
    for found, overlaps in zip(c.labels[wrong].tolist(), c.overlaps()[wrong], strict=True):
        if overlaps.max(initial=0) >= 0.5 and (true := int(c.truth.labels[overlaps.argmax()])) != found:
            yield true, found


def _average_precisions(classes: int, comparisons: Sequence[Comparison]) -> np.ndarray:
    """COCO's, for each of its ten IoU thresholds and each class."""
    from faster_coco_eval import COCO, COCOeval_faster

    def entries(image: int, xyxy: np.ndarray, labels: np.ndarray, key: str, values: np.ndarray) -> list[dict[str, Any]]:
        xywh = np.c_[xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]].tolist()
        return [
            {"image_id": image, "category_id": label, "bbox": box, "area": box[2] * box[3], key: value}
            for box, label, value in zip(xywh, labels.tolist(), values.tolist(), strict=True)
        ]

    true, found = [], []
    for i, c in enumerate(comparisons):
        true += entries(i, c.truth.xyxy, c.truth.labels, "iscrowd", c.truth.ignored.astype(int))
        found += entries(i, c.boxes, c.labels, "score", c.logits)
    if not true or not found:
        return np.zeros((10, classes))
    truth = COCO(
        {
            "images": [{"id": i} for i in range(len(comparisons))],
            "categories": [{"id": k, "name": str(k)} for k in range(classes)],
            "annotations": [entry | {"id": i + 1} for i, entry in enumerate(true)],
        }
    )
    evaluation = COCOeval_faster(truth, truth.loadRes(found), "bbox")
    evaluation.params.areaRng, evaluation.params.areaRngLbl, evaluation.params.maxDets = [[0, 1e12]], ["all"], [100]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][:, :, :, 0, 0].mean(1)
