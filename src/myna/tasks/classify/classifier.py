"""A trained classifier: from features to labels, probabilities, sets and flags. A linear one needs only NumPy."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from myna.learners.linear import LinearHead
from myna.state import State
from myna.uncertainty.calibration import Array, log_probabilities, without_noise
from myna.uncertainty.conformal import prediction_sets
from myna.uncertainty.novelty import distances

if TYPE_CHECKING:
    from myna.learners.base import Head

_AT_ONCE = 16_384


def pooled_logits(outputs: Array, classes: int) -> Array:
    """From a head's rows × members × outputs. For arrays and tensors alike."""
    return without_noise(outputs, classes).mean(1)


@dataclass(frozen=True)
class Calibration:
    temperature: float
    set_threshold: float
    distance_limit: float


@dataclass(frozen=True)
class Answers:
    """A row for each example."""

    log_probabilities: np.ndarray
    sets: np.ndarray
    unfamiliar: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, distance: np.ndarray, calibration: Calibration) -> "Answers":
        log_p = log_probabilities(logits, calibration.temperature)
        return cls(
            log_p, prediction_sets(np.exp(log_p), calibration.set_threshold), distance > calibration.distance_limit
        )

    def __getitem__(self, rows: np.ndarray) -> "Answers":
        return Answers(self.log_probabilities[rows], self.sets[rows], self.unfamiliar[rows])


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    head: "Head"
    calibration: Calibration
    references: np.ndarray  # Features of training examples, for the `unfamiliar` flag.
    class_counts: np.ndarray
    seen: np.ndarray  # Short hashes of the training examples.

    def answer(self, features: np.ndarray) -> Answers:
        parts = (features[start : start + _AT_ONCE] for start in range(0, len(features), _AT_ONCE))
        logits = np.concatenate([pooled_logits(self.head(part), len(self.classes)) for part in parts])
        return Answers.of(logits, distances(features, self.head.vectors, self.references), self.calibration)

    def predict(self, features: np.ndarray) -> Iterator[dict[str, Any]]:
        answers = self.answer(features)
        for log_p, in_set, unfamiliar in zip(answers.log_probabilities, answers.sets, answers.unfamiliar, strict=True):
            probabilities, ranking = np.exp(log_p), np.argsort(-log_p, kind="stable")
            yield {
                "label": self.classes[ranking[0]],
                "probabilities": dict(zip(self.classes, probabilities.tolist(), strict=True)),
                "set": [self.classes[i] for i in ranking[in_set[ranking]]],
                "entropy_bits": abs(float(probabilities @ log_p)) / math.log(2),
                "unfamiliar": bool(unfamiliar),
            }

    def to_bundle(self) -> State:
        head = self.head.to_bundle()
        return State(
            {"task": "classify", "classes": self.classes, "calibration": asdict(self.calibration), **head.description},
            {**head.arrays, "references": self.references, "class_counts": self.class_counts, "seen": self.seen},
        )

    @classmethod
    def from_bundle(cls, state: State) -> "Classifier":
        facts, arrays = state.description, state.arrays
        if "perceptrons" in facts:
            from myna.learners.mlp_network import EnsembleHead

            head: Head = EnsembleHead.from_bundle(state)
        else:
            head = LinearHead(arrays["weight"], arrays["bias"])
        calibration = Calibration(**facts["calibration"])
        return cls(facts["classes"], head, calibration, arrays["references"], arrays["class_counts"], arrays["seen"])
