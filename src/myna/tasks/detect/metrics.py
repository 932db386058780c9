"""Scoring boxes against labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from myna.data.dataset import Boxes
from myna.tasks.detect.boxes import pairwise_iou
from myna.uncertainty.calibration import calibration_error, deferral, reliability


@dataclass(frozen=True)
class Comparison:
    """One photo's true boxes and found ones, the surest first."""

    truth: Boxes
    boxes: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    right: np.ndarray  # 1 or 0, or NaN for a box on an ignored object.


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


def score(
    classes: list[str], comparisons: Sequence[Comparison], chances: Callable[[np.ndarray], np.ndarray], cut: float
) -> dict[str, Any]:
    objects = np.bincount(
        np.concatenate([c.truth.labels[~c.truth.ignored] for c in comparisons]), minlength=len(classes)
    )
    chance = chances(np.concatenate([c.logits for c in comparisons]))
    right = np.concatenate([c.right for c in comparisons])
    shown = (chance >= cut) & ~np.isnan(right)
    precisions, present = _average_precisions(len(classes), comparisons), objects > 0
    return {
        "photos": len(comparisons),
        "map": float(precisions[:, present].mean()) if present.any() else None,
        "map50": float(precisions[0, present].mean()) if present.any() else None,
        "min_score": cut,
        "precision": float(right[shown].mean()) if shown.any() else None,
        "recall": float(right[shown].sum() / objects.sum()) if present.any() else None,
        "calibration_error": calibration_error(chance[shown], right[shown]) if shown.any() else None,
        "classes": {
            name: {"boxes": n, "map": float(ap.mean()) if n else None, "map50": float(ap[0]) if n else None}
            for name, n, ap in zip(classes, objects.tolist(), precisions.T, strict=True)
        },
        "reliability": reliability(chance[shown], right[shown]),
        "deferral": deferral(chance[shown], right[shown]),
    }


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
