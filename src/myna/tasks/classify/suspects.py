"""Ranking labels by their surprise, and choosing those that training leaves out."""

from collections.abc import Sequence

import numpy as np

from myna.data.dataset import Example
from myna.tasks.findings import Verdict
from myna.uncertainty.calibration import surprise_bits
from myna.uncertainty.label_noise import Noise


def judge_labels(
    examples: Sequence[Example], classes: Sequence[str], labels: np.ndarray, log_p: np.ndarray, flags: np.ndarray
) -> list[Verdict]:
    guesses = log_p.argmax(1)
    columns = (
        guesses.tolist(),
        np.abs(surprise_bits(log_p, labels)).tolist(),
        flags.tolist(),
    )
    return [
        Verdict(example, example.label, classes[guess], bits, flagged)
        for example, guess, bits, flagged in zip(examples, *columns, strict=True)
    ]


def labels_to_leave_out(noise: Noise, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Those more likely wrong than right. A class keeps half of its own, since a rare one may only be hard."""
    chances = noise.chances_wrong(logits, labels)
    order = np.lexsort((-chances, labels))
    place_in_class = np.empty(len(labels), int)
    place_in_class[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return (chances > 0.5) & (place_in_class < np.bincount(labels)[labels] // 2)
