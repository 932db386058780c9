"""Conformal thresholds, and prediction sets: the labels that hold the truth a promised share of the time."""

import numpy as np

COVERAGE, CLASS_COVERAGE = 0.95, 0.9
FEWEST_EXAMPLES = 19  # Below this, only the set of all labels keeps the promise.


def conformal_threshold(scores: np.ndarray, truths: np.ndarray, coverage: float) -> float | None:
    """The score that a new true case reaches with that chance, or None if there are too few held-out cases to say.

    `truths` holds each score's chance of belonging to a true case: 1 or 0, unless labels may be wrong.
    """
    return _threshold(scores, truths, int((round(truths.sum()) + 1) * (1 - coverage) + 1e-9))


def _threshold(scores: np.ndarray, truths: np.ndarray, misses: int) -> float | None:
    if misses < 1:
        return None
    possible = truths > 0
    order = np.argsort(scores[possible])
    place = int(np.searchsorted(truths[possible][order].cumsum(), misses))
    return float(scores[possible][order[min(place, len(order) - 1)]])


def set_thresholds(probabilities: np.ndarray, truths: np.ndarray, copies: float = 1.0) -> np.ndarray:
    """For each class, the probability that puts it in a set.

    One threshold would keep the promise on average by giving up on a rare class. So a class with enough examples first
    gets one that covers 90% of it, with 95% confidence. A shared threshold then covers what that leaves to be covered.
    Where a typical example is one of several near `copies`, they say less than their number, so the margin is wider.
    """
    shared, cases = conformal_threshold(probabilities, truths, COVERAGE) or 0.0, truths.sum(0)
    expected, thresholds = (1 - CLASS_COVERAGE) * cases, np.full(len(cases), shared)
    margin = 1.645 * np.sqrt(CLASS_COVERAGE * expected)
    if not len(large := np.flatnonzero(expected - margin >= 0.5)):
        return thresholds
    for k in large.tolist():
        misses = max(int(expected[k] - margin[k] * copies**0.5 + 0.5), 1)
        thresholds[k] = _threshold(probabilities[:, k], truths[:, k], misses)
    shared = conformal_threshold(np.where(probabilities > thresholds, 1, probabilities), truths, COVERAGE) or 0.0
    return np.minimum(thresholds, shared)


def prediction_sets(probabilities: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
    """A mask of the labels in each set. The likeliest label is always in, so no set is empty."""
    return probabilities >= np.minimum(thresholds, probabilities.max(1, keepdims=True))


def likeliest_sets(probabilities: np.ndarray) -> np.ndarray:
    """The fewest labels whose probabilities add up to the promise: for inputs unlike any that were held out."""
    ordered = -np.sort(-probabilities)
    last = (ordered.cumsum(1) >= COVERAGE).argmax(1)
    return probabilities >= ordered[np.arange(len(ordered)), last, None]
