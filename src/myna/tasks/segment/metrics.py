"""Scoring masks against labels, and ranking photos by how surprising their labels are."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from myna.data.dataset import Example
from myna.tasks.findings import Sight, Verdict
from myna.tasks.trained import Score
from myna.uncertainty.calibration import calibration_error, deferral, reliability

_SHRUNK_SIDE = 320


class Comparison(NamedTuple):
    """What is kept of one photo. It is small, since there may be thousands."""

    pixels: Counter[tuple[int, int]]  # By true and found class.
    nats: float
    confidence: np.ndarray  # Of a sample of the pixels, as is the next.
    correct: np.ndarray
    masks: tuple[tuple[int, ...], bytes]  # The true and the found one, shrunk and compressed.


def pack_masks(true: np.ndarray, found: np.ndarray) -> tuple[tuple[int, ...], bytes]:
    step = -(-max(true.shape) // _SHRUNK_SIDE)
    both = np.stack([mask[step // 2 :: step, step // 2 :: step] for mask in (true, found)]).astype(np.int16)
    return both.shape, zlib.compress(both.tobytes(), 1)


def sight(comparison: Comparison) -> Sight:
    shape, packed = comparison.masks
    true, found = np.frombuffer(zlib.decompress(packed), np.int16).reshape(shape)
    return Sight(true_mask=true, found_mask=found)


def score(classes: list[str], comparisons: Sequence[Comparison]) -> Score:
    """A class that no true mask holds is not measured, and is left out of the mean."""
    table = np.zeros((len(classes), len(classes)), np.int64)
    for comparison in comparisons:
        for pair, number in comparison.pixels.items():
            table[pair] += number
    true, both, pixels = table.sum(1), table.diagonal(), int(table.sum())
    iou = both / np.maximum(true + table.sum(0) - both, 1)
    confidence, correct = (np.concatenate([c[k] for c in comparisons]) for k in (2, 3))
    mistakes = sorted((-int(table[a, b]), a, b) for a, b in np.argwhere(table).tolist() if a != b)
    return {
        "photos": len(comparisons),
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


def verdicts(classes: list[str], compared: Sequence[tuple[Example, Comparison]]) -> list[Verdict]:
    """Edges are always in doubt, so a photo is flagged only if its pixels surprise far more than other photos' do."""
    bits = np.array([c.nats / max(c.pixels.total(), 1) / math.log(2) for _, c in compared])
    low, middle, high = np.quantile(np.log(bits + 1e-3), [0.25, 0.5, 0.75])
    limit = max(math.exp(max(high + 1.5 * (high - low), middle + math.log(3))), 0.05)
    result = []
    for (example, c), surprise in zip(compared, bits.tolist(), strict=True):
        worst = max(c.pixels, key=lambda pair: (pair[0] != pair[1], c.pixels[pair]), default=None)
        label, suggested = (classes[k] for k in worst) if worst else ("", "")
        result.append(Verdict(example, label, suggested, surprise, surprise > limit))
    return result
