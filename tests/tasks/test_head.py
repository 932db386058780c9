from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, log_loss, recall_score

from myna.data.splits import assign_folds
from myna.learners.linear import unit_length
from myna.learners.linear_solver import LinearProblem, fit_linear
from myna.tasks.classify.classifier import Answers, Calibration, Classifier
from myna.tasks.classify.metrics import score
from myna.tasks.classify.objective import WhichClass
from myna.uncertainty.calibration import fit_temperature, log_probabilities


def blobs(count, width=24, noise=1.5, weights=(1, 1, 1, 1)):
    """Overlapping classes, off centre and stretched, as real features are."""
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(4, width)), rng.choice(4, count, p=[0.5, 0.3, 0.1, 0.1])
    features = 1 + (centres[labels] + noise * rng.normal(size=(count, width))) * np.geomspace(1, 0.03, width)
    folds = assign_folds(labels, np.arange(count), 0)
    return unit_length(features.astype(np.float32)), WhichClass(
        4, labels, np.float32(weights)[labels], folds, "cross-entropy"
    )


@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (0.5, 1, 3, 2)], ids=["plain", "weighted"])
@pytest.mark.parametrize(("count", "width"), [(300, 24), (40, 100)], ids=["tall", "wide"])
@pytest.mark.parametrize("loss", ["cross-entropy", "mse"])
def test_the_head_is_scikit_learns(loss, count, width, weights):
    features, targets = blobs(count, width, weights=weights)
    problem = LinearProblem(features, replace(targets, loss_name=loss), "cpu")
    logits = problem.head(problem.solve(np.arange(count), 0.1, problem.zeros(), 1e-9))(features)[:, 0]
    strength, exact = 0.1 * features.var(0).sum(), features.astype(float)
    if loss == "mse":
        oracle = Ridge(strength / 2).fit(exact, np.eye(4)[targets.labels], targets.weights)
        assert logits == pytest.approx(oracle.predict(exact), abs=3e-3)
    else:
        oracle = LogisticRegression(C=1 / strength, tol=1e-9, max_iter=5000).fit(exact, targets.labels, targets.weights)
        assert softmax(logits, 1) == pytest.approx(oracle.predict_proba(exact), abs=3e-3)


def test_the_chosen_head_is_as_good_on_new_data_as_the_best_in_hindsight():
    features, everything = blobs(4400)
    labels = everything.labels
    targets = WhichClass(
        4, labels[:400], everything.weights[:400], assign_folds(labels[:400], np.arange(400), 0), "cross-entropy"
    )
    fit = fit_linear(None, features[:400], targets, "cpu")
    temperature = fit_temperature(fit.held_out_outputs[:, 0], targets.labels, targets.weights)
    ours = log_loss(labels[400:], np.exp(log_probabilities(fit.head(features[400:])[:, 0], temperature)))
    oracles = (LogisticRegression(C=c, max_iter=5000).fit(features[:400], labels[:400]) for c in np.logspace(1, 4, 7))
    assert ours < 1.05 * min(log_loss(labels[400:], oracle.predict_proba(features[400:])) for oracle in oracles)


def test_held_out_logits_know_nothing_of_their_own_labels():
    features, targets = blobs(120, width=400, noise=1e4)  # Pure noise, which a head can learn by heart.
    fit = fit_linear(None, features, targets, "cpu")
    assert (fit.held_out_outputs[:, 0].argmax(1) == targets.labels).mean() < 0.6


def test_identical_features_give_the_class_frequencies():
    features, targets = blobs(100)
    fit = fit_linear(None, features[[0] * 100], targets, "cpu")
    assert softmax(fit.head(features[:1])[0, 0]) == pytest.approx(np.bincount(targets.labels) / 100, abs=2e-3)


def test_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    logits, labels, calibration = rng.normal(size=(200, 3)), rng.integers(0, 3, 200), Calibration(2, 0.3, 0.5)
    classifier = Classifier(["a", "b", "c"], None, calibration, None, np.array([2, 1, 1]), None)
    result = score(classifier, Answers.of(logits, np.zeros(200), calibration), labels, np.arange(200) < 50, "photo")
    assert result["accuracy"] == accuracy_score(labels, logits.argmax(1))
    assert result["without_seen"]["accuracy"] == accuracy_score(labels[50:], logits[50:].argmax(1))
    assert result["bits"] == pytest.approx(log_loss(labels, softmax(logits / 2, 1)) / np.log(2))
    assert result["guessing_bits"] == pytest.approx(log_loss(labels, [[0.5, 0.25, 0.25]] * 200) / np.log(2))
    recalls = [entry["accuracy"] for entry in result["classes"].values()]
    assert recalls == pytest.approx(recall_score(labels, logits.argmax(1), average=None))
    assert sum(pair["photos"] for pair in result["confusions"]) == (logits.argmax(1) != labels).sum()
