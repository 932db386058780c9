"""Conformal prediction sets: the labels that hold the truth a promised share of the time."""

import numpy as np

COVERAGE = 0.95
FEWEST_PHOTOS = 19  # Below this, only the set of all labels keeps the promise.


def fit_set_threshold(probabilities: np.ndarray, truths: np.ndarray) -> float:
    """The probability that a new example's true class reaches with chance COVERAGE, judging by held-out examples.

    `truths` holds each class's chance of being the true one: 1 for the label, unless labels may be wrong.
    """
    misses = int((len(probabilities) + 1) * (1 - COVERAGE))
    if not misses:
        return 0.0
    possible = truths > 0
    order = np.argsort(probabilities[possible])
    return float(probabilities[possible][order[np.searchsorted(truths[possible][order].cumsum(), misses)]])


def prediction_sets(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """A mask of the labels in each set. The likeliest label is always in, so no set is empty."""
    return probabilities >= np.minimum(threshold, probabilities.max(1, keepdims=True))
