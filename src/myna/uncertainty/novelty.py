"""Telling whether an input is unlike the training inputs, by the distance to the nearest of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from myna.state import saved_as

FALSE_ALARMS = 0.01
MOST_REFERENCES = 4096  # Keeps the run small, and the time linear in the number of examples.
_MOST_PAIRS = 400_000_000
_FARTHEST = 2.0
_ROUNDING = 1e-5


@saved_as("novelty")
@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    references: np.ndarray  # Embeddings of training examples, in half precision.
    limit: float

    def flags(self, distances: np.ndarray) -> np.ndarray:
        """In a table of few values many rows lie right at the limit, and rounding must not decide for them."""
        return distances > self.limit + _ROUNDING


def choose_references(labels: np.ndarray, seed: int) -> np.ndarray:
    """Rows to compare with, taken from each class in turn so that rare classes keep theirs."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    most = min(MOST_REFERENCES, max(_MOST_PAIRS // len(labels), 512, labels.max() + 1))
    return np.sort(by_class[np.argsort(place_in_class, kind="stable")[:most]])


def distances(
    features: Any,
    embed: Callable[[Any], np.ndarray],
    references: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """The cosine distance from each row to its nearest reference, or nearest of another group."""
    references = references.astype(np.float32)
    nearest = np.empty(len(features))
    for start in range(0, len(features), 1024):
        rows = slice(start, start + 1024)
        similarity = embed(features[rows]) @ references.T
        if groups:
            similarity[groups[0][rows, None] == groups[1]] = 1 - _FARTHEST
        nearest[rows] = 1 - similarity.max(1)
    return nearest


def fit_distance_limit(held_out_distances: np.ndarray) -> float:
    """The distance that about one in a hundred inputs like the training ones exceeds."""
    if not len(held_out_distances):
        return _FARTHEST
    alarms = max(int((len(held_out_distances) + 1) * FALSE_ALARMS), 1)
    # References are stored in half precision, so even a training input is not at distance 0.
    return max(float(np.sort(held_out_distances)[-alarms]), 1e-3)
