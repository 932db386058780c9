import numpy as np
import pytest
from scipy.special import softmax

from myna.uncertainty.calibration import deferral, reliability, without_noise
from myna.uncertainty.conformal import COVERAGE, conformal_threshold, prediction_sets
from myna.uncertainty.label_noise import fit_noise
from myna.uncertainty.variance import conformal_radius, fit_variances


def outcomes(rng, count, classes, sharpness, rate):
    """Calibrated logits, true classes drawn from them, and labels of which a share is flipped."""
    logits = sharpness * rng.normal(size=(count, classes))
    true = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return logits, true, np.where(rng.random(count) < rate, (true + rng.integers(1, classes, count)) % classes, true)


@pytest.mark.parametrize("classes", [2, 5, 30])
@pytest.mark.parametrize("rate", [0.1, 0.25])
def test_the_rate_and_temperature_are_found_and_sets_cover_the_true_class(classes, rate):
    logits, true, labels = outcomes(np.random.default_rng(0), 6000, classes, 9, rate)
    noise = fit_noise(logits / 3, labels)
    assert noise.is_evident
    assert noise.rate == pytest.approx(rate, abs=0.025)
    assert noise.temperature == pytest.approx(1 / 3, rel=0.5)
    probabilities = softmax(logits / 3 / noise.temperature, 1)
    threshold = conformal_threshold(probabilities, noise.true_classes(logits / 3, labels), COVERAGE)
    sets = prediction_sets(probabilities, threshold)
    assert 0.93 < sets[np.arange(6000), true].mean() < 0.97
    assert sets.sum(1).mean() < 2


@pytest.mark.parametrize("classes", [2, 5, 30])
@pytest.mark.parametrize("sharpness", [0, 1, 3, 30])
def test_a_hard_task_is_not_taken_for_wrong_labels(classes, sharpness):
    for seed in range(5):
        logits, _, labels = outcomes(np.random.default_rng(seed), 600, classes, sharpness, 0)
        noise = fit_noise(logits + 1e-3 * np.arange(classes), labels)
        assert not noise.is_evident
        assert noise.suspects(logits, labels).mean() < 0.03


def test_dividing_logits_is_close_to_averaging_over_their_noise():
    logits, rng = np.array([2.0, 0.0, -1.0]), np.random.default_rng(0)
    for variance in (0.1, 1, 9):
        exact = softmax(logits + variance**0.5 * rng.normal(size=(50_000, 3)), 1).mean(0)
        assert softmax(without_noise(np.r_[logits, np.log(variance)], 3)) == pytest.approx(exact, abs=0.04)


def test_curves():
    confidence, correct = np.array([0.9, 0.6, 0.8, 0.5]), np.array([1, 0, 1, 1])
    assert reliability(confidence, correct, 2) == [[0.55, 0.5, 2], [0.85, 1, 2]]
    assert deferral(confidence, correct) == [[0, 0.75], [0.25, 2 / 3], [0.5, 1], [0.75, 1]]


def test_intervals_cover_on_average_with_heavy_tails_and_few_examples():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        outputs, targets = rng.normal(size=(229, 3, 2)), rng.standard_t(3, 229)
        mean, aleatoric, epistemic = fit_variances(outputs[:29], targets[:29], learned=True).moments(outputs)
        errors = np.abs(targets - mean) / np.sqrt(aleatoric + epistemic)
        covered.append(np.mean(errors[29:] <= conformal_radius(errors[:29])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


def test_hard_examples_of_a_few_classes_are_not_wrong_labels():
    """A fifth of two kinds of defect cannot be seen, so they look just like class 0."""
    rng = np.random.default_rng(0)
    labels = rng.choice(6, 1000, p=[0.4, 0.2, 0.1, 0.1, 0.1, 0.1])
    shown = np.where(np.isin(labels, [1, 2]) & (rng.random(1000) < 0.2), 0, labels)
    logits = 6 * np.eye(6)[shown] + rng.normal(size=(1000, 6))
    assert not fit_noise(logits, labels).is_evident
    flipped = (shown + (rng.random(1000) < 0.06) * rng.integers(1, 6, 1000)) % 6
    assert fit_noise(logits, flipped).is_evident


def test_a_weak_models_labels_are_believed():
    rng = np.random.default_rng(0)
    logits = 2.5 * rng.normal(size=(5000, 6))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    noise = fit_noise(logits, (truth + (rng.random(5000) < 0.15) * rng.integers(1, 6, 5000)) % 6)
    assert (noise.rate, noise.is_evident) == (pytest.approx(0.15, abs=0.05), False)
