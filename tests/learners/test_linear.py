from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from myna.config import Config
from myna.data.columns import Columns
from myna.data.splits import assign_folds
from myna.features.base import unit_length
from myna.learners.base import Roles, mean_without_each_fold
from myna.learners.linear import LinearLearner, LinearPredictor
from myna.learners.linear_solver import LinearSolver
from myna.tasks.classify.objective import ClassObjective
from myna.uncertainty.calibration import fit_temperature, log_probabilities


@dataclass(frozen=True, eq=False)
class Vectors(Columns):
    values: np.ndarray
    featurizer = None

    def vectors(self):
        return self.values


def blobs(count, width=24, noise=1.5):
    """Overlapping classes, off centre and stretched, as real features are."""
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(4, width)), rng.choice(4, count, p=[0.5, 0.3, 0.1, 0.1])
    features = 1 + (centres[labels] + noise * rng.normal(size=(count, width))) * np.geomspace(1, 0.03, width)
    return unit_length(features.astype(np.float32)), labels


def objective_of(labels, loss="cross-entropy", weights=None):
    return ClassObjective(list("abcd"), labels, "photo", Config(loss=loss, class_weight=weights))


def fitted(features, labels):
    roles = Roles(groups := np.arange(len(labels)), assign_folds(labels, groups, 0), np.zeros(len(labels), bool))
    return LinearLearner("cpu").fit(Vectors(features), objective_of(labels), roles)


@pytest.mark.parametrize("weights", [None, "a=0.5,c=3,d=2"], ids=["plain", "weighted"])
@pytest.mark.parametrize(("count", "width"), [(300, 24), (40, 100)], ids=["tall", "wide"])
@pytest.mark.parametrize("loss", ["cross-entropy", "mse"])
def test_the_head_is_scikit_learns(loss, count, width, weights):
    features, labels = blobs(count, width)
    solver = LinearSolver(features, objective := objective_of(labels, loss, weights), "cpu")
    predictor = LinearPredictor(*solver.coefficients(solver.solve(np.arange(count), 0.1, solver.zeros(), 1e-9)))
    logits, penalty, exact = predictor(Vectors(features))[:, 0], 0.1 * features.var(0).sum(), features.astype(float)
    if loss == "mse":
        oracle = Ridge(penalty / 2).fit(exact, np.eye(4)[labels], objective.weights)
        assert logits == pytest.approx(oracle.predict(exact), abs=3e-3)
    else:
        oracle = LogisticRegression(C=1 / penalty, tol=1e-9, max_iter=5000).fit(exact, labels, objective.weights)
        assert softmax(logits, 1) == pytest.approx(oracle.predict_proba(exact), abs=3e-3)


def test_the_chosen_head_is_as_good_on_new_data_as_the_best_in_hindsight():
    features, labels = blobs(4400)
    fit = fitted(features[:400], labels[:400])
    temperature = fit_temperature(fit.outputs[:, 0], labels[:400], np.ones(400))
    ours = log_loss(labels[400:], np.exp(log_probabilities(fit.predictor(Vectors(features[400:]))[:, 0], temperature)))
    oracles = (LogisticRegression(C=c, max_iter=5000).fit(features[:400], labels[:400]) for c in np.logspace(1, 4, 7))
    assert ours < 1.05 * min(log_loss(labels[400:], oracle.predict_proba(features[400:])) for oracle in oracles)


def test_held_out_logits_know_nothing_of_their_own_labels():
    features, labels = blobs(120, width=400, noise=1e4)  # Pure noise, which a head can learn by heart.
    assert (fitted(features, labels).outputs[:, 0].argmax(1) == labels).mean() < 0.6


def test_identical_features_give_the_class_frequencies():
    features, labels = blobs(100)
    logits = fitted(features[[0] * 100], labels).predictor(Vectors(features[:1]))[0, 0]
    assert softmax(logits) == pytest.approx(np.bincount(labels) / 100, abs=2e-3)


def test_a_fold_has_no_say_in_the_choice_that_it_scores():
    values, folds = np.array([1.0, 3.0, 10.0, 100.0]), np.array([0, 0, 1, 2])
    assert mean_without_each_fold(values, folds, 4) == pytest.approx([55, 104 / 3, 14 / 3, 28.5])
