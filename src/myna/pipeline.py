"""From a data set to a calibrated model and its scores, the same way for every task.

Here each example gets its role, and no published score comes from an example that decided it:

| Role | Examples |
|---|---|
| Learn | The training splits, less the fold that a set of weights holds out |
| Select | Where a learner trains once: half of its held-out examples. They choose the checkpoint, and never score |
| Calibrate | The held-out examples |
| Score | The test split. Also each fifth of the held-out examples, under a calibration on the other four |

Where a table's later rows are harder than its held-out ones, a forecast of them takes the last two roles.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from myna import fitting
from myna.config import Config
from myna.data.dataset import Dataset, log_repairs
from myna.data.duplicates import Copies, list_copies, log_copies
from myna.data.images.scan import scan
from myna.data.splits import FOLDS, deal, rows_by_value
from myna.errors import InputError
from myna.features.backbones.encoder import choose_device
from myna.features.base import Features, Featurizer, VectorFeatures
from myna.findings import Findings
from myna.fitting import Fitted
from myna.messages import log
from myna.model import Answers, FittedModel, Future, nearest
from myna.tasks import get_task, task_for
from myna.tasks.base import Predictions, Task
from myna.tasks.display import Scores
from myna.text import plural, some
from myna.training.custom_loss import custom_loss
from myna.uncertainty.novelty import NoveltyDetector, choose_references, fit_distance_limit

if TYPE_CHECKING:
    from myna.training.checkpoints import Checkpoints


@dataclass(frozen=True)
class Setup:
    """A data set that has passed every quick check, and what it will be trained with."""

    task: Task[Any]
    dataset: Dataset
    config: Config
    featurizer: Featurizer
    device: str


@dataclass(frozen=True)
class Result:
    model: FittedModel
    metrics: Scores
    findings: Findings
    held_out: dict[str, np.ndarray]  # The columns of held_out.csv.


def prepare(dataset: Dataset, config: Config, device: str) -> Setup:
    dataset = scan(dataset)
    task = get_task(config.task) if config.task else task_for(dataset.targets)
    config = _configure(task, config, training := dataset.learning())
    dataset.log_contents()
    if len(dataset.split_sizes) == 3:
        log(f"The test split gives the score, so the validation {dataset.unit}s join the training {dataset.unit}s.")
    custom_loss(config)  # A wrong name is refused now.
    featurizer, device = task.featurizer(dataset).fit(training, config), choose_device(device)
    return Setup(task, dataset.noting(*featurizer.remarks(device)), config, featurizer, device)


def _configure(task: Task[Any], config: Config, training: Dataset) -> Config:
    if not len(training):
        reasons = some((f"{name} ({reason})" for name, reason in training.skipped), 3)
        raise InputError(
            f"{training.source} has no {training.unit} to train on." + f" Skipped: {reasons}." * bool(reasons)
        )
    return task.configure(config, training)


def featurize(setup: Setup) -> tuple[Setup, Features, list[Copies]]:
    """Read each example once, for its features and to find its duplicates."""
    dataset, features = setup.featurizer.transform(setup.dataset, setup.device, use_cache=True)
    log_repairs(dataset.repairs[len(setup.dataset.repairs) :])
    _configure(setup.task, setup.config, dataset.learning())  # Again: some photos may have proved unreadable.
    dataset = features.mark_duplicates(dataset)
    log_copies(dataset, copies := list_copies(dataset))
    return replace(setup, dataset=dataset), features, copies


def train(setup: Setup, features: Features, copies: list[Copies], checkpoints: "Checkpoints | None" = None) -> Result:
    from myna.training.trainer import Trainer  # It needs torch, for which bad input should not have to wait.

    task, dataset, unit = setup.task, setup.dataset, setup.dataset.unit
    places, test_places = np.flatnonzero(~dataset.is_scored), np.flatnonzero(dataset.is_scored)
    training, own_features = dataset.learning(), features[places] if len(test_places) else features
    trainer = Trainer(setup.config, setup.device, checkpoints)
    fitted = fitting.fit(task, trainer, training, own_features, has_test_split=len(test_places) > 0)
    fit, objective, groups, held = fitted.fit, fitted.objective, fitted.roles.groups, fitted.fit.held_out
    info = objective.info() | {"grouped": dataset.groups is not None} | fit.info
    if giveaways := own_features.giveaways(training.targets.answers, groups):
        info["giveaways"] = giveaways
        log(f"The target follows from {some(giveaways)} alone. Delete a column that is known only after the outcome.")

    def final_features(rows: np.ndarray) -> Features:
        if fit.featurizer is features.featurizer:
            return features[rows]
        read, result = fit.featurizer.transform(replace(dataset[rows], skipped=()), setup.device, use_cache=False)
        if read.skipped:
            raise InputError("Cannot read {} any more: {}.".format(*read.skipped[0]))
        return result

    # Calibrate.
    novelty = distances = future = None
    if isinstance(features, VectorFeatures):
        chosen = fit.trained_on[choose_references(objective.strata(len(training))[fit.trained_on], setup.config.seed)]
        references = cast(VectorFeatures, final_features(places[chosen])).embeddings().astype(np.float16)
        distances = nearest(final_features(places[held]), references, (groups[held], groups[chosen]))
        novelty = NoveltyDetector(references, fit_distance_limit(distances))
    if (forecast := fitted.forecast) and (times := own_features.times()) is not None:
        future = Future(float(np.nanmax(times)), task.calibrate(objective, forecast.outputs, forecast.rows))
    calibration, seen = task.calibrate(objective, fit.outputs, held), _seen(dataset, features)
    parts = fit.featurizer, fit.predictor, calibration, novelty, seen, dataset.label_format, future
    model = FittedModel(task.name, *parts)

    # Score, and rank the labels.
    held_out, scored, table, issues = None, None, {"input": dataset.ids[:0]}, []
    scores: Scores = {"split": None, plural(unit): 0} | dict.fromkeys(metric.key for metric in task.metrics)
    if len(held):
        answers, is_scored = _held_out_answers(task, fitted, training, own_features.reasons(), distances)
        table = model.table(training[held], answers) | {"scored": is_scored} | answers.predictions.class_table()
        if is_scored.any():
            scores = {"split": "held-out", **(held_out := model.score(scored := answers[is_scored]))}
        compared = task.compare(calibration, fit.outputs, training[held])
        issues.append((places[held], task.label_issues(calibration, compared, objective)))
    test, known = model.scorable(dataset[test_places]) if len(test_places) else (dataset[test_places], test_places)
    if len(test):
        scored = model.compare(test, final_features(test_places[known]))
        scores = {"split": dataset.scored_split, **model.score(scored)}
        issues.append((test_places[known], task.label_issues(calibration, scored.predictions, objective)))

    findings = Findings.ranked(task, replace(dataset, skipped=test.skipped), copies, issues)
    metrics = {"task": task.name, "unit": unit, **scores, "of_unknown_class": len(test_places) - len(test)}
    metrics |= {
        "held_out": held_out,
        "with_excluded": scored and _with_excluded(setup, model, scored),
        "training": info,
    }
    metrics |= {"skipped": len(test.skipped), "repaired": len(dataset.repairs)}
    return Result(model, metrics | {"flagged": int(findings.issues.flagged.sum())}, findings, table)


def _held_out_answers(
    task: Task[Any], fitted: Fitted, training: Dataset, reasons: np.ndarray, distances: np.ndarray | None
) -> tuple[Answers, np.ndarray]:
    """Each one's answer under a calibration that has not seen it, and a mask of those that give the score."""
    fit, roles, objective, held = fitted.fit, fitted.roles, fitted.objective, fitted.fit.held_out
    if not np.ptp(parts := roles.folds[held]):
        parts = deal(roles.groups[held], FOLDS, objective.strata(len(training))[held], 0)

    def cross_fit(places: np.ndarray, outputs: np.ndarray, chosen_without: dict[int, np.ndarray]) -> Predictions:
        rows, compared = held[places], []
        for own in (order := rows_by_value(parts[places])):
            others, usable = np.delete(np.arange(len(rows)), own), chosen_without.get(parts[places[own[0]]], outputs)
            calibration = task.calibrate(objective, usable[others], rows[others])
            compared.append(task.compare(calibration, usable[own], training[rows[own]]))
        return type(compared[0]).concat(compared)[np.argsort(np.concatenate(order))]

    predictions = cross_fit(np.arange(len(held)), fit.outputs, fit.outputs_chosen_without)
    is_scored, unfamiliar = ~roles.selects[held], None
    if fitted.forecast:
        later = np.flatnonzero(is_scored := np.isin(held, fitted.forecast.rows))
        both = [predictions[~is_scored], cross_fit(later, fitted.forecast.outputs, {})]
        predictions = type(predictions).concat(both)[np.argsort(np.r_[np.flatnonzero(~is_scored), later])]
    if distances is not None:
        unfamiliar = reasons[held] != ""
        for own in rows_by_value(parts):
            limit = fit_distance_limit(np.delete(distances, own))
            unfamiliar[own] |= NoveltyDetector(np.empty(0), limit).flags(distances[own])
    return Answers(predictions, unfamiliar, reasons[held], np.zeros(len(held), bool)), is_scored


def _with_excluded(setup: Setup, model: FittedModel, scored: Answers) -> Scores | None:
    """The score as it would be if the user had excluded examples from learning only."""
    dataset, split = setup.dataset, setup.dataset.scored_split
    for excluded in dataset.excluded:
        # Of a training split, as large a share as is scored of the rest.
        excluded = excluded[excluded.splits == (split or "train")][:: 1 if split else round(len(dataset) / len(scored))]
        with suppress(InputError):  # It may be excluded because Myna refuses to read it.
            excluded, features = model.featurizer.transform(model.scorable(scan(excluded))[0], setup.device, False)
            if len(excluded):
                return model.score(Answers.concat([scored, model.compare(excluded, features)]))
    return None


def _seen(dataset: Dataset, features: Features) -> np.ndarray:
    """The hashes of the training examples and of their copies. Rows that repeat by nature are no leak."""
    if dataset.copies is None:
        return features.hashes[:0]
    return np.unique(features.hashes[np.isin(dataset.copies, dataset.copies[~dataset.is_scored])])
