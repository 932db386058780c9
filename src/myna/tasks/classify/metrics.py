"""A classifier's scores. They equal scikit-learn's, which takes longer to import than a small model takes to score."""

import math
from typing import Any

import numpy as np

from myna.tasks.classify.predictions import Alert, ClassCalibration, ClassPredictions
from myna.tasks.display import Scores
from myna.text import plural
from myna.uncertainty.calibration import calibration_error, deferral, reliability, surprise_bits, wilson_interval

_WIDEST_MATRIX = 300  # Classes. `confusions` lists the cells that are not 0 for any number.
_RECALLS = np.linspace(0, 1, 51)[1:]  # At which the curves are given.


def score(calibration: ClassCalibration, compared: ClassPredictions, unit: str) -> Scores:
    classes, log_p, labels = calibration.classes, compared.log_p, compared.labels
    assert labels is not None
    guesses, confidence = log_p.argmax(1), np.exp(log_p.max(1))
    correct, covered = guesses == labels, compared.sets[np.arange(len(labels)), labels]
    tallies = (
        np.bincount(x, minlength=len(classes)).tolist() for x in (labels, guesses, labels[correct], labels[covered])
    )
    by_class = [_class_scores(unit, *each) for each in zip(*tallies, strict=True)]
    cells, sizes = np.unique(labels * len(classes) + guesses, return_counts=True)
    pairs = [(*divmod(cell, len(classes)), size) for cell, size in zip(cells.tolist(), sizes.tolist(), strict=True)]
    bits = float(surprise_bits(log_p, labels).mean())
    return {
        "accuracy": float(correct.mean()),
        "accuracy_interval": list(wilson_interval(int(correct.sum()), len(labels))),
        "log_loss": bits * math.log(2),
        "bits": bits,
        "guessing_bits": float(-np.log2(calibration.counts[labels] / calibration.counts.sum()).mean()),
        "macro_f1": float(np.mean([entry["f1"] for entry in by_class if entry["f1"] is not None])),
        **_ranking(calibration, log_p, labels),
        "calibration_error": calibration_error(confidence, correct),
        "coverage": float(covered.mean()),
        "set_size": float(compared.sets.sum(1).mean()),
        **({"alert": _alert(calibration.alert, classes, compared, labels)} if calibration.alert else {}),
        "classes": dict(zip(classes, by_class, strict=True)),
        "confusion_matrix": _matrix(cells, sizes, len(classes)),
        "confusions": [
            {"label": classes[true], "predicted": classes[guess], plural(unit): size}
            for true, guess, size in sorted(pairs, key=lambda pair: -pair[2])
            if true != guess
        ],
        "reliability": reliability(confidence, correct),
        "deferral": deferral(confidence, correct),
    }


def _class_scores(unit: str, true: int, guessed: int, right: int, covered: int) -> dict[str, Any]:
    recall, occurs = _share(right, true), true + guessed > 0
    return {
        plural(unit): true,
        "accuracy": recall,
        "precision": right / max(guessed, 1) if occurs else None,
        "recall": recall,
        "f1": _share(2 * right, true + guessed),
        "coverage": _share(covered, true),
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _matrix(cells: np.ndarray, sizes: np.ndarray, classes: int) -> list[list[int]] | None:
    if classes > _WIDEST_MATRIX:
        return None
    return np.bincount(cells, sizes, classes**2).astype(int).reshape(classes, classes).tolist()


def _ranking(calibration: ClassCalibration, log_p: np.ndarray, labels: np.ndarray) -> Scores:
    """Of two classes the rarer in training is the positive one. More are each set against the rest, and averaged."""
    counts, present = calibration.counts, np.unique(labels).tolist()
    positive = int(counts[1] <= counts[0]) if len(counts) == 2 else None
    result: Scores = {"positive_class": None if positive is None else calibration.classes[positive]}
    if len(present) < 2:
        return result | {"roc_auc": None, "average_precision": None, "roc_curve": [], "precision_recall_curve": []}
    parts = [_one_against_rest(np.exp(log_p[:, k]), labels == k) for k in (present if positive is None else [positive])]
    auc, precision, false_alarms, precisions = (np.mean(part, 0) for part in zip(*parts, strict=True))
    return result | {
        "roc_auc": float(auc),
        "average_precision": float(precision),
        "roc_curve": [[0, 0], *np.c_[false_alarms, _RECALLS].round(4).tolist(), [1, 1]],
        "precision_recall_curve": np.c_[_RECALLS, precisions].round(4).tolist(),
    }


def _one_against_rest(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, float, np.ndarray, np.ndarray]:
    """ROC-AUC, average precision, and the false positive rate and the precision at each of the recalls."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    # With each positive's score as the threshold:
    below, up_to = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    true, false = len(positives) - np.searchsorted(positives, positives), len(negatives) - below
    precision = true / (true + false)
    reaching = len(positives) - np.ceil(_RECALLS * len(positives) - 1e-9).astype(int)
    auc = (below + up_to).mean() / 2 / len(negatives)
    return auc, precision.mean(), false[reaching] / len(negatives), precision[reaching]


def _alert(alert: Alert, classes: tuple[str, ...], compared: ClassPredictions, labels: np.ndarray) -> Scores:
    assert compared.alerts is not None
    wanted = np.isin(labels, [classes.index(name) for name in alert.classes])
    caught, false_alarms = (int((compared.alerts & rows).sum()) for rows in (wanted, ~wanted))
    return {
        "classes": list(alert.classes),
        "goal": alert.recall,
        "threshold": alert.threshold,
        "recall": _share(caught, int(wanted.sum())),
        "precision": _share(caught, caught + false_alarms),
        "false_alarms": false_alarms,
        "false_alarm_rate": _share(false_alarms, int((~wanted).sum())),
    }
