"""Conformal prediction sets: the labels that hold the truth a promised share of the time."""

import numpy as np

COVERAGE = 0.95
FEWEST_PHOTOS = 19  # Below this, only the set of all labels keeps the promise.


def fit_set_threshold(true_probabilities: np.ndarray) -> float:
    """The probability that a new photo's true label reaches with chance COVERAGE, judging by held-out photos."""
    misses = int((len(true_probabilities) + 1) * (1 - COVERAGE))
    return float(np.sort(true_probabilities)[misses - 1]) if misses else 0.0


def prediction_sets(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """A mask of the labels in each set. The likeliest label is always in, so no set is empty."""
    return probabilities >= np.minimum(threshold, probabilities.max(1, keepdims=True))
