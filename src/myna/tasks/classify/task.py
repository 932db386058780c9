"""Classification as the registry holds it. Predicting with a linear head imports no torch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from myna.config import Config
from myna.data.columns import objects
from myna.data.dataset import Dataset
from myna.data.splits import linked_groups
from myna.data.targets import Labels
from myna.errors import InputError
from myna.features.base import Features
from myna.tasks import display
from myna.tasks.base import LabelIssues
from myna.tasks.classify import metrics
from myna.tasks.classify.options import class_weights, recall_goal
from myna.tasks.classify.predictions import Alert, ClassCalibration, ClassPredictions, chance_of
from myna.tasks.display import ClassScore, Figure, Grid, Metric, Plot, Scores, Section
from myna.tasks.per_example import PerExampleTask
from myna.text import count, percent, plural, some
from myna.uncertainty.calibration import fit_temperature, log_probabilities, pooled_logits, surprise_bits
from myna.uncertainty.conformal import COVERAGE, conformal_threshold, set_thresholds
from myna.uncertainty.label_noise import Noise, fit_noise

if TYPE_CHECKING:
    from myna.export.graph import Graph, Outputs, Value
    from myna.tasks.classify.objective import ClassObjective

MOST_CLASSES = 10_000
_WIDEST_IN_TERMINAL, _WIDEST_IN_REPORT = 6, 30  # Classes in a confusion matrix.
_ACCURACY = Metric("accuracy", "Accuracy", percent)
_CLASS_COLUMNS = {"precision": "Precision", "recall": "Recall", "f1": "F1", "coverage": "Coverage"}


class Classification(PerExampleTask[ClassCalibration]):
    noun, targets, options = "classifier", Labels, ("class_weight", "recall")
    metrics, claim = (_ACCURACY, Metric("bits", "Surprise", "{:.3f} bits".format)), "The model is right {} of the time"
    linear = may_zoom = True

    def configure(self, config: Config, dataset: Dataset) -> Config:
        counts = dict(sorted(dataset.targets.histogram()))
        if len(counts) == 1:
            raise InputError(
                f"{dataset.source} has training {dataset.unit}s of only one class, '{min(counts)}'. It needs two."
            )
        if len(counts) > MOST_CLASSES:
            raise InputError(f"{dataset.source} has {count(len(counts), 'class')}. The limit is {MOST_CLASSES:,}.")
        class_weights(config.class_weight, counts), recall_goal(config.recall, counts)
        return super().configure(config, dataset)

    def objective(self, dataset: Dataset, config: Config) -> "ClassObjective":
        from myna.tasks.classify.objective import ClassObjective
        from myna.training.custom_loss import custom_loss

        classes, groups = dataset.targets.classes, linked_groups(replace(dataset, groups=None))
        copies = float(np.median(np.bincount(groups)[groups]))
        return ClassObjective(classes, _indices(dataset, classes), dataset.unit, config, custom_loss(config), copies)

    def calibrate(self, objective: "ClassObjective", outputs: np.ndarray, rows: np.ndarray) -> ClassCalibration:
        classes, labels, weights = tuple(objective.classes), objective.labels[rows], objective.weights[rows] + 1e-12
        logits, temperature = pooled_logits(outputs.mean(1) if outputs.ndim == 4 else outputs, len(classes)), 1.0
        truths = np.arange(len(classes)) == labels[:, None]
        if objective.noise.is_evident and len(rows):  # Calibrate for the true classes, not for the labels.
            noise = fit_noise(logits, labels)
            believed = noise.chances_wrong(logits, labels) < 0.5
            temperature = max(noise.temperature, fit_temperature(logits, labels, weights * believed + 1e-24))
            truths = noise.true_classes(logits, labels)
        elif len(rows):
            temperature = fit_temperature(logits, labels, weights)
        # Class weights shape the probabilities, but not the thresholds: those hold for examples as they really come.
        p, alert = np.exp(log_probabilities(logits, temperature)), None
        if goal := objective.recall_goal:
            chances, cases = chance_of(goal[0], classes, p), chance_of(goal[0], classes, truths)
            lowest = min(chances[cases > 0.5].tolist(), default=0.0)
            alert = Alert(*goal, conformal_threshold(chances, cases, goal[1]) or lowest)
        thresholds = set_thresholds(p, truths, objective.copies)
        return ClassCalibration(classes, np.bincount(objective.labels), temperature, thresholds, alert)

    def predict(self, calibration: ClassCalibration, outputs: Any, features: Features, draw: bool) -> ClassPredictions:
        return calibration.apply(outputs)

    def compare(self, calibration: ClassCalibration, outputs: Any, dataset: Dataset) -> ClassPredictions:
        return calibration.apply(outputs, _indices(dataset, calibration.classes))

    def score(self, calibration: ClassCalibration, compared: ClassPredictions, unit: str) -> Scores:
        return metrics.score(calibration, compared, unit)

    def label_issues(self, calibration: ClassCalibration, compared: Any, objective: "ClassObjective") -> LabelIssues:
        logits = compared.log_p * calibration.temperature
        return class_issues(calibration.classes, compared.labels, compared.log_p, objective.noise, logits)

    def export(self, calibration: ClassCalibration, graph: "Graph", outputs: "Value", image: "Value") -> "Outputs":
        classes, temperature = len(calibration.classes), calibration.temperature
        (probabilities,) = graph.call(lambda x: (pooled_logits(x, classes)[0] / temperature).softmax(0), outputs)
        return {"probabilities": (probabilities, [classes])}

    def describe(self, prediction: dict[str, Any]) -> Iterator[str]:
        best, *others = (f"{name} ({percent(prediction['probabilities'][name])})" for name in prediction["set"])
        yield best + (f", or {some(others, 4)}" if others else "") + " ALERT" * prediction.get("alert", False)

    def figures(self, scores: Scores) -> Iterator[Figure]:
        interval = "95% interval {:.1%} to {:.1%}".format(*scores["accuracy_interval"])
        yield _ACCURACY.figure(scores, f"{interval}; the commonest class is {percent(self._commonest_share(scores))}")
        guessing = f"guessing costs {scores['guessing_bits']:.3f}"
        yield Figure("Log loss", f"{scores['log_loss']:.3f}", f"{scores['bits']:.3f} bits of surprise; {guessing}")
        yield Figure("Macro F1", f"{scores['macro_f1']:.3f}", "every class counts alike")
        if scores["roc_auc"] is not None:
            yield Figure("ROC-AUC", f"{scores['roc_auc']:.3f}", f"{_curves_of(scores)}; guessing gives 0.5")
            yield Figure("Average precision", f"{scores['average_precision']:.3f}", _curves_of(scores))
        yield display.calibration_figure(scores, "confidence and accuracy")
        size = f"{scores['set_size']:.2f} labels on average"
        yield Figure("95% sets", percent(scores["coverage"]), f"hold the truth; {size}")
        if alert := scores.get("alert"):
            goal = f"of {some(alert['classes'])} are caught, for a goal of {100 * alert['goal']:g}%"
            goal += f", from a chance of {alert['threshold']:.3g}"
            yield Metric("recall", "Alert recall", percent).figure(alert, goal)
            cost = f"of the other {plural(scores['unit'])} raise an alert: {alert['false_alarms']:,} in all"
            yield Metric("false_alarm_rate", "False alarms", percent).figure(alert, cost)

    def _commonest_share(self, scores: Scores) -> float:
        return max(entry.size for entry in self.class_scores(scores)) / scores[plural(scores["unit"])]

    def grade(self, scores: Scores) -> str:
        commonest, accuracy = self._commonest_share(scores), scores["accuracy"]
        skill = (accuracy - commonest) / (1 - commonest) if commonest < 1 else accuracy
        # With a rare class, a model that ranks well removes few of the errors.
        if skill < 0.6 and (scores["roc_auc"] or 0) >= 0.8 and (accuracy >= 0.5 or len(scores["classes"]) == 2):
            return display.FAIR
        # Wrong labels alone can make a good model surprised.
        is_lost = scores["bits"] >= 0.98 * scores["guessing_bits"] and skill < 0.2
        return display.GUESSING if is_lost else display.grade_of(skill, 0.9, 0.6)

    def class_scores(self, scores: Scores) -> list[ClassScore]:
        return display.weakest_first(scores, "recall", scores["unit"])

    def cautions(self, scores: Scores) -> Iterator[tuple[str, str]]:
        return display.shortfall(scores, COVERAGE, "sets")

    def grids(self, scores: Scores) -> Iterator[Grid]:
        yield self._by_class(scores)
        if matrix := _matrix(scores, _WIDEST_IN_TERMINAL):
            yield from matrix
        elif pairs := scores["confusions"]:
            rows = [[pair["label"], pair["predicted"], f"{pair[plural(scores['unit'])]:,}"] for pair in pairs[:3]]
            yield Grid(["Most confused", "Taken for", "Times"], rows, len(rows))

    def sections(self, scores: Scores, issues: LabelIssues) -> Iterator[Section]:
        text = "The weakest class first. Coverage is how often a class's sets hold it."
        yield Section("classes", "Scores by class", text, [self._by_class(scores)])
        yield from display.confusions(scores, scores["unit"], *_matrix(scores, _WIDEST_IN_REPORT))
        if scores["roc_auc"] is not None:
            titles = f"ROC-AUC {scores['roc_auc']:.3f}", f"Average precision {scores['average_precision']:.3f}"
            plot = partial(Plot, scales=("unit", "unit"))
            roc = plot("False positive rate", "Recall", titles[0], {"": scores["roc_curve"]}, diagonal=True)
            precision = plot("Recall", "Precision", titles[1], {"": scores["precision_recall_curve"]})
            yield Section("curves", "ROC and precision-recall", f"Curves {_curves_of(scores)}.", [roc, precision])
        yield from display.calibration_sections(scores, "Confidence", "Accuracy", _ACCURACY, scores["unit"])

    def _by_class(self, scores: Scores) -> Grid:
        def cells(entry: ClassScore) -> list[str]:
            shares = (scores["classes"][entry.name][key] for key in _CLASS_COLUMNS)
            return [entry.name, *("–" if share is None else f"{share:.1%}" for share in shares), f"{entry.size:,}"]

        header = ["Class", *_CLASS_COLUMNS.values(), plural(scores["unit"]).capitalize()]
        return Grid(header, list(map(cells, self.class_scores(scores)[: display.MOST_ROWS])), len(scores["classes"]))


def class_issues(classes: Any, labels: np.ndarray, log_p: np.ndarray, noise: Noise, logits: np.ndarray) -> LabelIssues:
    """`noise` was fitted to logits on the scale of these."""
    names, bits = objects(classes), np.abs(surprise_bits(log_p, labels))
    return LabelIssues.of(names[labels], names[log_p.argmax(1)], bits, noise.suspects(logits, labels))


def _indices(dataset: Dataset, classes: Any) -> np.ndarray:
    assert isinstance(dataset.targets, Labels)
    return dataset.targets.indices(classes)


def _curves_of(scores: Scores) -> str:
    return "for each class against the rest" if scores["positive_class"] is None else f"for {scores['positive_class']}"


def _matrix(scores: Scores, widest: int) -> list[Grid]:
    names, counts = list(scores["classes"]), scores["confusion_matrix"]
    if len(names) > widest:
        return []
    rows = [[name, *(f"{size:,}" for size in row)] for name, row in zip(names, counts, strict=True)]
    shades = [[size / (sum(row) or 1) for size in row] for row in counts]
    return [Grid(["True \\ predicted", *names], rows, len(rows), shades)]
