"""Scoring a classifier's answers against labels."""

from collections import Counter
from typing import Any

import numpy as np

from myna.console import log, some
from myna.data.dataset import Dataset
from myna.tasks.classify.classifier import Answers, Classifier
from myna.uncertainty.calibration import calibration_error, deferral, reliability, surprise_bits, wilson_interval


def known_classes_only(dataset: Dataset, classes: list[str]) -> tuple[Dataset, np.ndarray]:
    """Skip the examples of classes that the model lacks. Also gives a mask of those that stay."""
    known, reason = set(classes), f"of a class with no training {dataset.unit}"
    if unknown := [name for name in dataset.classes if name not in known]:
        log(f"Not scored, because the model has no such class: {some(unknown)}.")
    rows = np.array([example.label in known for example in dataset.examples], bool)
    return dataset.skip(lambda example: None if example.label in known else reason), rows


def score(classifier: Classifier, answers: Answers, labels: np.ndarray, seen: np.ndarray, unit: str) -> dict[str, Any]:
    """All figures for some examples. `seen` marks those that the model was trained on; the rest get a second score."""
    classes, guesses = classifier.classes, answers.log_probabilities.argmax(1)
    totals = np.bincount(labels, minlength=len(classes)).tolist()
    rights = np.bincount(labels[guesses == labels], minlength=len(classes)).tolist()
    mistakes = Counter((a, b) for a, b in zip(labels.tolist(), guesses.tolist(), strict=True) if a != b)
    confidence = np.exp(answers.log_probabilities.max(1))
    frequencies = classifier.class_counts / classifier.class_counts.sum()
    return _headline(answers, labels, unit) | {
        "guessing_bits": float(-np.log2(frequencies[labels]).mean()),
        "seen_in_training": int(seen.sum()),
        "without_seen": _headline(answers[~seen], labels[~seen], unit) if seen.any() and not seen.all() else None,
        "classes": {
            name: {f"{unit}s": total, "accuracy": right / total if total else None}
            for name, total, right in zip(classes, totals, rights, strict=True)
        },
        "confusions": [
            {"label": classes[a], "predicted": classes[b], f"{unit}s": number}
            for (a, b), number in mistakes.most_common()
        ],
        "reliability": reliability(confidence, guesses == labels),
        "deferral": deferral(confidence, guesses == labels),
    }


def _headline(answers: Answers, labels: np.ndarray, unit: str) -> dict[str, Any]:
    log_p = answers.log_probabilities
    correct = log_p.argmax(1) == labels
    return {
        f"{unit}s": len(labels),
        "accuracy": float(correct.mean()),
        "accuracy_interval": list(wilson_interval(int(correct.sum()), len(labels))),
        "bits": float(surprise_bits(log_p, labels).mean()),
        "calibration_error": calibration_error(np.exp(log_p.max(1)), correct),
        "coverage": float(answers.sets[np.arange(len(labels)), labels].mean()),
        "set_size": float(answers.sets.sum(1).mean()),
        "unfamiliar": float(answers.unfamiliar.mean()),
    }
