"""A classifier's scores against scikit-learn's, on seeded random cases with ties and absent classes."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as oracle

from myna.tasks import get_task
from myna.tasks.classify.predictions import Alert, ClassCalibration

TASK = get_task("classify")


def scored(seed, classes, present=None, alert=None):
    rng = np.random.default_rng(seed)
    labels = rng.choice(present or classes, 200, p=softmax(rng.normal(size=present or classes) / 2))
    logits = (rng.normal(size=(200, classes)) + 1.5 * np.eye(classes)[labels]).round(seed % 2 * 5)  # Even seeds tie.
    calibration = ClassCalibration(tuple("abcdef"[:classes]), rng.integers(1, 99, classes), 2.0, 0.2, alert)
    compared = calibration.apply(logits[:, None], labels)
    p = np.array([list(record["probabilities"].values()) for record in compared.records()])
    assert p == pytest.approx(softmax(logits / 2, 1))
    return TASK.score(calibration, compared, "row"), calibration, labels, p


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("classes", "present"), [(2, 2), (3, 3), (6, 6), (6, 4)])
def test_the_standard_metrics(seed, classes, present):
    scores, calibration, labels, p = scored(seed, classes, present)
    guesses, every = p.argmax(1), list(range(classes))
    assert scores["accuracy"] == oracle.accuracy_score(labels, guesses)
    assert scores["log_loss"] == pytest.approx(oracle.log_loss(labels, p, labels=every))
    assert scores["bits"] == pytest.approx(scores["log_loss"] / np.log(2))
    prior = [calibration.counts / calibration.counts.sum()] * 200
    assert scores["guessing_bits"] == pytest.approx(oracle.log_loss(labels, prior, labels=every) / np.log(2))
    assert scores["macro_f1"] == pytest.approx(oracle.f1_score(labels, guesses, average="macro", zero_division=0))
    assert scores["confusion_matrix"] == oracle.confusion_matrix(labels, guesses, labels=every).tolist()
    assert sum(pair["rows"] for pair in scores["confusions"]) == (guesses != labels).sum()
    by_class = oracle.precision_recall_fscore_support(labels, guesses, labels=every, zero_division=0)
    for key, expected in zip(("precision", "recall", "f1", "rows"), by_class, strict=True):
        assert [entry[key] or 0 for entry in scores["classes"].values()] == pytest.approx(expected)
    in_set = (p[np.arange(200), labels] >= 0.2) | (p[np.arange(200), labels] == p.max(1))
    coverages = [in_set[labels == k].mean() if k < present else None for k in every]
    assert [entry["coverage"] for entry in scores["classes"].values()] == pytest.approx(coverages)

    positives = [int(calibration.counts.argmin())] if classes == 2 else range(present)
    for key, function in (("roc_auc", oracle.roc_auc_score), ("average_precision", oracle.average_precision_score)):
        assert scores[key] == pytest.approx(np.mean([function(labels == k, p[:, k]) for k in positives]))
    if classes == present > 2:
        assert scores["roc_auc"] == pytest.approx(oracle.roc_auc_score(labels, p, multi_class="ovr"))


def test_the_curves_lie_on_scikit_learns():
    scores, calibration, labels, p = scored(1, 2)
    k = calibration.classes.index(scores["positive_class"])
    false, true, _ = oracle.roc_curve(labels == k, p[:, k], drop_intermediate=False)
    for rate, recall in scores["roc_curve"][1:-1]:
        assert rate == pytest.approx(false[true >= recall - 1e-9].min(), abs=1e-4)
    precisions, recalls, _ = oracle.precision_recall_curve(labels == k, p[:, k])
    for recall, precision in scores["precision_recall_curve"]:
        assert precision == pytest.approx(precisions[recalls >= recall - 1e-9][-1], abs=1e-4)


def test_one_class_among_the_scored_has_no_curves():
    scores = scored(0, 2, present=1)[0]
    assert (scores["roc_auc"], scores["average_precision"], scores["classes"]["b"]["recall"]) == (None, None, None)


def test_an_alert_is_scored_as_a_binary_classifier():
    scores, _, labels, p = scored(1, 3, alert=Alert(("a", "c"), 0.9, 0.55))
    wanted, raised = labels != 1, p[:, 0] + p[:, 2] >= 0.55
    (quiet, false), (missed, caught) = oracle.confusion_matrix(wanted, raised)
    expected = caught / (caught + missed), caught / (caught + false), false, false / (false + quiet)
    assert [scores["alert"][key] for key in ("recall", "precision", "false_alarms", "false_alarm_rate")] == [*expected]
