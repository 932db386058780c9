import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

from myna.uncertainty import novelty
from myna.uncertainty.calibration import calibration_error, fit_temperature, log_probabilities, wilson_interval
from myna.uncertainty.conformal import COVERAGE, conformal_threshold, prediction_sets


def honest_logits(rng, count):
    """Logits, and labels drawn from their softmax."""
    logits = 2 * rng.normal(size=(count, 6))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.parametrize("scale", [0.01, 1, 20])
def test_the_temperature_minimises_weighted_surprise(scale):
    logits, labels = honest_logits(np.random.default_rng(0), 500)
    weights = 1.0 + labels

    def surprise(temperature):
        return -weights @ special.log_softmax(logits / temperature, 1)[np.arange(500), labels]

    best = optimize.minimize_scalar(surprise, bounds=(0.1, 10)).x
    assert fit_temperature(scale * logits, labels, weights) == pytest.approx(scale * best, rel=2e-3)


@pytest.mark.parametrize("count", [2, 20, 2000])
def test_being_always_right_does_not_give_certainty(count):
    labels = np.arange(count) % 2
    logits = np.eye(2)[labels]
    confidence = np.exp(log_probabilities(logits, fit_temperature(logits, labels, np.ones(count)))).max()
    assert 1 - confidence == pytest.approx(1 / (count + 2), rel=0.02)


def test_being_always_wrong_gives_even_odds():
    labels = np.arange(10) % 2
    logits = np.eye(2)[1 - labels]
    assert np.exp(log_probabilities(logits, fit_temperature(logits, labels, np.ones(10)))).max() < 0.51


@pytest.mark.parametrize("count", [5, 19, 60])
def test_sets_keep_their_promise_however_few_photos_calibrate_them(count):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        logits, labels = honest_logits(rng, count + 50)
        probabilities = special.softmax(logits, 1)
        threshold = conformal_threshold(probabilities[:count], np.eye(6)[labels[:count]], COVERAGE) or 0.0
        covered.append(prediction_sets(probabilities, threshold)[np.arange(len(labels)), labels][count:].mean())
    assert np.mean(covered) == (1 if count < 19 else pytest.approx(0.95, abs=0.008))


def test_a_set_is_never_empty():
    assert prediction_sets(np.array([[0.3, 0.4, 0.3]]), 0.9).tolist() == [[False, True, False]]


def test_calibration_error_by_hand():
    assert calibration_error(np.array([0.9, 0.6, 1.0, 0.6]), np.array([1, 1, 0, 0]), bins=2) == pytest.approx(0.275)


@pytest.mark.parametrize("right", [0, 7, 20])
def test_the_interval_is_wilsons(right):
    assert wilson_interval(right, 20) == pytest.approx(
        stats.binomtest(right, 20).proportion_ci(method="wilson"), abs=1e-6
    )


def test_distances_leave_out_a_photos_own_group():
    features, group = normalize(np.random.default_rng(0).normal(size=(1100, 8))), np.arange(1100) // 2
    expected = np.where(group[:, None] == group, np.inf, cosine_distances(features)).min(1)
    assert novelty.distances(features, lambda x: x, features, (group, group)) == pytest.approx(expected, abs=1e-6)
    assert (expected > novelty.fit_distance_limit(expected)).mean() == pytest.approx(0.01, abs=0.002)


def test_a_rare_class_keeps_its_references():
    labels = np.repeat([0, 1], [20_000, 3])
    assert np.bincount(labels[novelty.choose_references(labels, 0)]).tolist() == [novelty.MOST_REFERENCES - 3, 3]
