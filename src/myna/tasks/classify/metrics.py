"""Scoring a classifier's answers against labels."""

from collections import Counter
from typing import Any

import numpy as np

from myna.console import say, some
from myna.data.dataset import Dataset
from myna.tasks.classify.classifier import Answers, Classifier
from myna.tasks.classify.labels import label_indices
from myna.tasks.trained import short_hashes
from myna.trust.calibration import calibration_error, surprise_bits, wilson_interval


def evaluate(classifier: Classifier, dataset: Dataset, features: np.ndarray) -> tuple[Dataset, dict[str, Any] | None]:
    """Skip the photos of classes that the model lacks, and score the rest, if there are any."""
    known = set(classifier.classes)
    rows = [example.label in known for example in dataset.examples]
    if unknown := [name for name in dataset.classes if name not in known]:
        say(f"Not scored, because the model has no such class: {some(unknown)}.")
    dataset = dataset.skip(lambda example: None if example.label in known else "of a class with no training photo")
    if not dataset.examples:
        return dataset, None
    labels, seen = label_indices(dataset, classifier.classes), np.isin(short_hashes(dataset.examples), classifier.seen)
    return dataset, score(classifier, classifier.answer(features[rows]), labels, seen)


def score(classifier: Classifier, answers: Answers, labels: np.ndarray, seen: np.ndarray) -> dict[str, Any]:
    """All figures for some photos. `seen` marks those that the model was trained on; the rest get a second score."""
    classes, guesses = classifier.classes, answers.log_probabilities.argmax(1)
    totals = np.bincount(labels, minlength=len(classes)).tolist()
    rights = np.bincount(labels[guesses == labels], minlength=len(classes)).tolist()
    mistakes = Counter((a, b) for a, b in zip(labels.tolist(), guesses.tolist(), strict=True) if a != b)
    frequencies = classifier.class_counts / classifier.class_counts.sum()
    return _headline(answers, labels) | {
        "guessing_bits": float(-np.log2(frequencies[labels]).mean()),
        "seen_in_training": int(seen.sum()),
        "without_seen": _headline(answers[~seen], labels[~seen]) if seen.any() and not seen.all() else None,
        "classes": {
            name: {"photos": total, "accuracy": right / total if total else None}
            for name, total, right in zip(classes, totals, rights, strict=True)
        },
        "confusions": [
            {"label": classes[a], "predicted": classes[b], "photos": photos}
            for (a, b), photos in mistakes.most_common()
        ],
    }


def _headline(answers: Answers, labels: np.ndarray) -> dict[str, Any]:
    log_p = answers.log_probabilities
    correct = log_p.argmax(1) == labels
    return {
        "photos": len(labels),
        "accuracy": float(correct.mean()),
        "accuracy_interval": list(wilson_interval(int(correct.sum()), len(labels))),
        "bits": float(surprise_bits(log_p, labels).mean()),
        "calibration_error": calibration_error(np.exp(log_p.max(1)), correct),
        "coverage": float(answers.sets[np.arange(len(labels)), labels].mean()),
        "set_size": float(answers.sets.sum(1).mean()),
        "unfamiliar": float(answers.unfamiliar.mean()),
    }
