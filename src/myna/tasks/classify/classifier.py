"""A trained classifier: from features to labels, probabilities, sets and flags. It needs only NumPy."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from myna.models.bundle import Bundle
from myna.trust.calibration import log_probabilities
from myna.trust.familiarity import distances
from myna.trust.sets import prediction_sets


def unit_length(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Head:
    """A linear map from unit-length features to logits."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias


@dataclass(frozen=True)
class Calibration:
    temperature: float
    set_threshold: float
    distance_limit: float


@dataclass(frozen=True)
class Answers:
    """A row for each photo."""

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
    head: Head
    calibration: Calibration
    references: np.ndarray  # Features of training photos, for the `unfamiliar` flag.
    class_counts: np.ndarray
    seen: np.ndarray  # Short hashes of the training photos.

    def answer(self, features: np.ndarray) -> Answers:
        features = unit_length(features)
        return Answers.of(self.head(features), distances(features, self.references), self.calibration)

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

    def to_bundle(self) -> Bundle:
        return Bundle(
            {"task": "classify", "classes": self.classes, "calibration": asdict(self.calibration)},
            {**asdict(self.head), "references": self.references, "class_counts": self.class_counts, "seen": self.seen},
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Classifier":
        facts, arrays = bundle.description, bundle.arrays
        head, calibration = Head(arrays["weight"], arrays["bias"]), Calibration(**facts["calibration"])
        return cls(facts["classes"], head, calibration, arrays["references"], arrays["class_counts"], arrays["seen"])
