"""From labelled examples to a calibrated classifier and its scores."""

from dataclasses import replace

import numpy as np

from myna.console import count, log, some
from myna.data.splits import NEVER_HELD_OUT, assign_folds, families
from myna.learners.base import Fit
from myna.tasks.classify.classifier import Answers, Calibration, Classifier, pooled_logits
from myna.tasks.classify.fitting import fit_classifier
from myna.tasks.classify.labels import class_weights, label_indices, training_classes
from myna.tasks.classify.metrics import known_classes_only, score
from myna.tasks.classify.objective import WhichClass
from myna.tasks.classify.suspects import judge_labels
from myna.tasks.findings import Verdict, ranked
from myna.tasks.trained import Trained, advice_for_more, all_metrics, seen_hashes, short_hashes
from myna.tasks.vector.source import Source
from myna.training.trainer import Trainer
from myna.uncertainty.calibration import fit_temperature, log_probabilities
from myna.uncertainty.conformal import FEWEST_PHOTOS, fit_set_threshold
from myna.uncertainty.label_noise import Noise
from myna.uncertainty.novelty import choose_references, distances, fit_distance_limit


def train_classifier(source: Source, trainer: Trainer) -> Trained:
    dataset, settings = source.dataset, trainer.settings
    training, unit = dataset.learning(), dataset.unit
    classes = training_classes(training)
    labels, family = label_indices(training, classes), families(training.examples)
    by_name = class_weights(settings.class_weight, training)
    weights = np.array([by_name.get(name, 1) for name in classes], np.float32)[labels]
    folds = assign_folds(labels, family, settings.seed)
    asked = WhichClass(len(classes), labels, weights / weights.mean(), folds, settings.loss_name, trainer.own_loss)

    fit, trusted, noise = fit_classifier(source, replace(asked, fixed_noise=trainer.is_full_batch), trainer)
    _say_what_is_not_measured(classes, asked, fit, unit, advice_for_more(settings, unit))
    logits, held_labels = pooled_logits(fit.held_out_outputs, len(classes)), labels[fit.held_out]

    rows, chosen = source.rows(scored=False), fit.trained_on[choose_references(labels[fit.trained_on], settings.seed)]
    features = source.features_under(fit, rows[np.r_[chosen, fit.held_out]], trainer.device)
    references = fit.head.vectors(features[: len(chosen)]).astype(np.float16)
    distance = distances(features[len(chosen) :], fit.head.vectors, references, (family[fit.held_out], family[chosen]))
    calibration = _calibrate(logits, held_labels, trusted.weights[fit.held_out], noise, distance)
    seen = seen_hashes(dataset, [training.examples[row] for row in fit.trained_on.tolist()])
    classifier = Classifier(classes, fit.head, calibration, references, np.bincount(labels), seen)

    held_out = scored = None
    verdicts: list[Verdict] = []
    if len(fit.held_out):
        answers = Answers.of(logits, distance, calibration)
        examples = [training.examples[row] for row in fit.held_out.tolist()]
        held_out = score(classifier, answers, held_labels, np.zeros(len(examples), bool), unit)
        wrong = noise.suspects(logits, held_labels)
        verdicts += judge_labels(examples, classes, held_labels, answers.log_probabilities, wrong)
    skipped = dataset.skipped
    if dataset.scored_split:
        test, known = known_classes_only(dataset.only(dataset.scored_split), classes)
        skipped = test.skipped
        if test.examples:
            answers = classifier.answer(source.features_under(fit, source.rows(scored=True)[known], trainer.device))
            truth = label_indices(test, classes)
            scored = score(classifier, answers, truth, np.isin(short_hashes(test.examples), seen), unit)
            wrong = noise.suspects(answers.log_probabilities * calibration.temperature, truth)
            verdicts += judge_labels(test.examples, classes, truth, answers.log_probabilities, wrong)

    facts = {
        f"{unit}s": dict(zip(classes, classifier.class_counts.tolist(), strict=True)),
        "class_weights": by_name,
        "grouped": settings.group is not None,
        "noise": noise.rate if noise.is_evident else None,
        "left_out": int((trusted.weights == 0).sum()),
    }
    metrics = all_metrics(dataset, held_out, scored, facts | fit.facts)
    return Trained(fit.backbone, classifier.to_bundle(), metrics, skipped, ranked(verdicts))


def _calibrate(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, noise: Noise, distance: np.ndarray
) -> Calibration:
    # Class weights shape the probabilities, but not the sets: those keep their promise on examples as they really come.
    truths = np.arange(logits.shape[1]) == labels[:, None]
    if noise.is_evident:  # Both are to suit the true classes, not the labels.
        believed = noise.chances_wrong(logits, labels) < 0.5
        temperature = max(noise.temperature, fit_temperature(logits, labels, (weights + 1e-12) * believed))
        truths = noise.true_classes(logits, labels)
    else:
        temperature = fit_temperature(logits, labels, weights + 1e-12) if len(labels) else 1.0
    threshold = fit_set_threshold(np.exp(log_probabilities(logits, temperature)), truths)
    return Calibration(temperature, threshold, fit_distance_limit(distance))


def _say_what_is_not_measured(classes: list[str], asked: WhichClass, fit: Fit, unit: str, more: str) -> None:
    if not len(fit.held_out):
        log(f"No {unit} can be held out, so the model is not calibrated and its sets hold every label. {more}")
        return
    if lonely := np.setdiff1d(asked.labels, asked.labels[asked.folds != NEVER_HELD_OUT]).tolist():
        log(f"Trained, but with too few separate {unit}s to hold any out: {some(classes[i] for i in lonely)}.")
    if len(fit.held_out) < FEWEST_PHOTOS:
        log(
            f"Only {count(len(fit.held_out), unit)} can be held out. A 95% promise needs {FEWEST_PHOTOS}, "
            "so prediction sets hold every label."
        )
