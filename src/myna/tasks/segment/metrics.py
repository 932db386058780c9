"""Scoring masks against labels, and ranking photos by how surprising their labels are."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myna.data.columns import objects
from myna.tasks.base import LabelIssues
from myna.tasks.display import Scores
from myna.tasks.overlay import MaskOverlay
from myna.uncertainty.calibration import calibration_error, deferral, reliability


@dataclass(frozen=True)
class Comparison:
    """What is kept of one photo. It is small, since there may be thousands."""

    pixels: Counter[tuple[int, int]]  # By true and found class.
    nats: float
    confidence: np.ndarray  # Of a sample of the pixels, as is the next.
    correct: np.ndarray
    overlays: Sequence[MaskOverlay]  # The true mask and the found one.

    @property
    def bits(self) -> float:
        return self.nats / max(self.pixels.total(), 1) / math.log(2)

    @property
    def pixel_accuracy(self) -> float:
        return sum(n for (true, found), n in self.pixels.items() if true == found) / (self.pixels.total() or math.nan)


def score(classes: Sequence[str], comparisons: Sequence[Comparison]) -> Scores:
    """A class that no true mask holds is not measured, and is left out of the mean."""
    table = np.zeros((len(classes), len(classes)), np.int64)
    for comparison in comparisons:
        for pair, number in comparison.pixels.items():
            table[pair] += number
    true, both, pixels = table.sum(1), table.diagonal(), int(table.sum())
    iou = both / np.maximum(true + table.sum(0) - both, 1)
    confidence, correct = (np.concatenate([getattr(c, k) for c in comparisons]) for k in ("confidence", "correct"))
    mistakes = sorted((-int(table[a, b]), a, b) for a, b in np.argwhere(table).tolist() if a != b)
    return {
        "miou": float(iou[true > 0].mean()) if pixels else None,
        "pixel_accuracy": float(both.sum() / pixels) if pixels else None,
        "bits": sum(comparison.nats for comparison in comparisons) / pixels / math.log(2) if pixels else None,
        "calibration_error": calibration_error(confidence, correct) if len(correct) else None,
        "classes": {
            name: {"pixels": n, "iou": share if n else None}
            for name, n, share in zip(classes, true.tolist(), iou.tolist(), strict=True)
        },
        "confusions": [{"label": classes[a], "predicted": classes[b], "pixels": -n} for n, a, b in mistakes[:100]],
        "reliability": reliability(confidence, correct),
        "deferral": deferral(confidence, correct),
    }


def label_issues(classes: Sequence[str], comparisons: Sequence[Comparison]) -> LabelIssues:
    """Edges are always in doubt, so a photo is flagged only if its pixels surprise far more than other photos' do."""
    bits = np.array([c.bits for c in comparisons])
    low, middle, high = np.quantile(np.log(bits + 1e-3), [0.25, 0.5, 0.75])
    limit = max(math.exp(max(high + 1.5 * (high - low), middle + math.log(3))), 0.05)

    def worst(c: Comparison) -> list[str]:
        pair = max(c.pixels, key=lambda pair: (pair[0] != pair[1], c.pixels[pair]), default=None)
        return [classes[k] for k in pair] if pair else ["", ""]

    label, suggested = map(objects, zip(*map(worst, comparisons), strict=True))
    return LabelIssues.of(label, suggested, bits, bits > limit, overlays=objects(c.overlays for c in comparisons))
