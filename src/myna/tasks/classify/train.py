"""From a row of inputs for each photo to a calibrated classifier and its scores."""

from typing import Any

import numpy as np

from myna.console import count, say, some
from myna.data.dataset import Dataset
from myna.data.splits import NEVER_HELD_OUT, assign_folds, families
from myna.models.backbone import Backbone
from myna.models.encoder import Encoder
from myna.tasks.classify.classifier import Answers, Calibration, Classifier
from myna.tasks.classify.fitting import Fit, Targets
from myna.tasks.classify.frozen import fit_frozen
from myna.tasks.classify.labels import class_weights, label_indices, training_classes
from myna.tasks.classify.metrics import evaluate, score
from myna.tasks.classify.scratch import fit_from_scratch
from myna.tasks.settings import Settings
from myna.tasks.trained import Trained, short_hashes
from myna.trust.calibration import fit_temperature, log_probabilities
from myna.trust.familiarity import choose_references, distances, fit_distance_limit
from myna.trust.sets import FEWEST_PHOTOS, fit_set_threshold


def train_classifier(
    dataset: Dataset, inputs: np.ndarray, backbone: Backbone | None, settings: Settings, device: str
) -> Trained:
    """`inputs` are the backbone's features, or pixels if there is no backbone yet."""
    split, training = dataset.scored_split, dataset.learning()
    scored = np.array([example.split == split for example in dataset.examples], bool)
    classes = training_classes(training)
    labels, family = label_indices(training, classes), families(training.examples)
    by_name = class_weights(settings.class_weight, training)
    weights = np.array([by_name.get(name, 1) for name in classes], np.float32)[labels]
    targets = Targets(len(classes), labels, weights / weights.mean(), assign_folds(labels, family, settings.seed))

    if backbone:
        fit = fit_frozen(backbone, inputs[~scored], targets, str(settings.loss), device)
    else:
        fit = fit_from_scratch(inputs[~scored], targets, settings, device)
    _say_what_is_not_measured(classes, targets, fit)

    chosen = fit.trained_on[choose_references(labels[fit.trained_on], settings.seed)]
    references = fit.features[chosen].astype(np.float16)
    distance = distances(fit.features[fit.held_out], references, (family[fit.held_out], family[chosen]))
    calibration = _calibrate(fit, targets, distance)
    seen = short_hashes(training.examples)[fit.trained_on]
    classifier = Classifier(classes, fit.head, calibration, references, np.bincount(labels), seen)

    headline: dict[str, Any] = {"split": None, "photos": 0, "accuracy": None, "bits": None}
    held_out = None
    if len(fit.held_out):
        answers = Answers.of(fit.held_out_logits, distance, calibration)
        held_out = score(classifier, answers, labels[fit.held_out], np.zeros(len(fit.held_out), bool))
        headline = {"split": "held-out", **held_out}
    if split:
        features = inputs[scored] if backbone else Encoder(fit.backbone, device)(inputs[scored])
        dataset, result = evaluate(classifier, dataset.only(split), features)
        headline = {"split": split, **result} if result else headline

    photos = dict(zip(classes, classifier.class_counts.tolist(), strict=True))
    facts = {"photos": photos, "class_weights": by_name, "grouped": settings.group is not None, **fit.chosen}
    metrics = headline | {"skipped": len(dataset.skipped), "held_out": held_out, "training": facts}
    return Trained(fit.backbone, classifier.to_bundle(), metrics, dataset.skipped)


def _calibrate(fit: Fit, targets: Targets, distance: np.ndarray) -> Calibration:
    logits, labels = fit.held_out_logits, targets.labels[fit.held_out]
    # Class weights shape the probabilities, but not the sets: those keep their promise on photos as they really come.
    temperature = fit_temperature(logits, labels, targets.weights[fit.held_out]) if len(labels) else 1.0
    true_probabilities = np.exp(log_probabilities(logits, temperature)[np.arange(len(labels)), labels])
    return Calibration(temperature, fit_set_threshold(true_probabilities), fit_distance_limit(distance))


def _say_what_is_not_measured(classes: list[str], targets: Targets, fit: Fit) -> None:
    if not len(fit.held_out):
        say("No photo can be held out, so the model is not calibrated and its sets hold every label. Add photos.")
        return
    if lonely := np.setdiff1d(targets.labels, targets.labels[targets.folds != NEVER_HELD_OUT]).tolist():
        say(f"Trained, but with too few separate photos to hold any out: {some(classes[i] for i in lonely)}.")
    if len(fit.held_out) < FEWEST_PHOTOS:
        say(
            f"Only {count(len(fit.held_out), 'photo')} can be held out. A 95% promise needs {FEWEST_PHOTOS}, "
            "so prediction sets hold every label."
        )
