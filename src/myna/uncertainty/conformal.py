"""Conformal thresholds, and prediction sets: the labels that hold the truth a promised share of the time."""

import numpy as np

COVERAGE = 0.95
FEWEST_EXAMPLES = 19  # Below this, only the set of all labels keeps the promise.


def conformal_threshold(scores: np.ndarray, truths: np.ndarray, coverage: float) -> float | None:
    """The score that a new true case reaches with that chance, or None if there are too few held-out cases to say.

    `truths` holds each score's chance of belonging to a true case: 1 or 0, unless labels may be wrong.
    """
    misses = int((round(truths.sum()) + 1) * (1 - coverage) + 1e-9)
    if not misses:
        return None
    possible = truths > 0
    order = np.argsort(scores[possible])
    place = int(np.searchsorted(truths[possible][order].cumsum(), misses))
    return float(scores[possible][order[min(place, len(order) - 1)]])


def prediction_sets(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """A mask of the labels in each set. The likeliest label is always in, so no set is empty."""
    return probabilities >= np.minimum(threshold, probabilities.max(1, keepdims=True))
