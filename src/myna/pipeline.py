"""From a data set to a calibrated model and its scores, the same way for every task.

Here each example gets its role, and no published score comes from an example that decided it:

| Role | Examples |
|---|---|
| Learn | The training splits, less the fold that a set of weights holds out |
| Select | Where a learner trains once: half of its held-out examples. They choose the checkpoint, and never score |
| Calibrate | The held-out examples |
| Score | The test split. Also each fifth of the held-out examples, under a calibration on the other four |
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from myna import ranks
from myna.config import Config
from myna.data.dataset import Dataset, log_repairs
from myna.data.duplicates import Copies, list_copies, log_copies
from myna.data.images.scan import scan
from myna.data.splits import FOLDS, deal, linked_groups
from myna.errors import InputError
from myna.features.backbones.encoder import choose_device
from myna.features.base import Features, Featurizer, VectorFeatures
from myna.findings import Findings
from myna.learners.base import Fit, Learner, Objective, Roles
from myna.messages import log, option
from myna.model import Answers, FittedModel, nearest
from myna.tasks import get_task, task_for
from myna.tasks.base import Task
from myna.tasks.display import Scores
from myna.text import plural, some
from myna.training.custom_loss import custom_loss
from myna.uncertainty.novelty import NoveltyDetector, choose_references, fit_distance_limit

if TYPE_CHECKING:
    from myna.training.checkpoints import Checkpoints

_WIDEST_TABLE = 300  # Classes that each get a column in held_out.csv.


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
    task, dataset, unit = setup.task, setup.dataset, setup.dataset.unit
    places, test_places = np.flatnonzero(~dataset.is_scored), np.flatnonzero(dataset.is_scored)
    training = dataset.learning()
    fit, objective, roles = _fit(setup, features[places] if len(test_places) else features, checkpoints)
    held = fit.held_out

    def final_features(rows: np.ndarray) -> Features:
        if fit.featurizer is features.featurizer:
            return features[rows]
        read, result = fit.featurizer.transform(replace(dataset[rows], skipped=()), setup.device, use_cache=False)
        if read.skipped:
            raise InputError("Cannot read {} any more: {}.".format(*read.skipped[0]))
        return result

    # Calibrate.
    novelty = distances = None
    if isinstance(features, VectorFeatures):
        chosen = fit.trained_on[choose_references(objective.strata(len(training))[fit.trained_on], setup.config.seed)]
        references = cast(VectorFeatures, final_features(places[chosen])).embeddings().astype(np.float16)
        distances = nearest(final_features(places[held]), references, (roles.groups[held], roles.groups[chosen]))
        novelty = NoveltyDetector(references, fit_distance_limit(distances))
    calibration, seen = task.calibrate(objective, fit.outputs, held), _seen(dataset, features)
    model = FittedModel(task.name, fit.featurizer, fit.predictor, calibration, novelty, seen, dataset.label_format)

    # Score, and rank the labels.
    held_out, table, issues = None, {"input": dataset.ids[:0]}, []
    scores: Scores = {"split": None, plural(unit): 0} | dict.fromkeys(metric.key for metric in task.metrics)
    if len(held):
        answers, is_scored = _cross_fit(task, objective, fit, training, roles, distances), ~roles.selects[held]
        table = model.table(training[held], answers) | {"scored": is_scored}
        table |= answers.predictions.class_table() if len(model.classes) <= _WIDEST_TABLE else {}
        if is_scored.any():
            scores = {"split": "held-out", **(held_out := model.score(answers[is_scored]))}
        compared = task.compare(calibration, fit.outputs, training[held])
        issues.append((places[held], task.label_issues(calibration, compared, objective)))
    test, known = model.scorable(dataset[test_places]) if len(test_places) else (dataset[test_places], test_places)
    if len(test):
        answers = model.compare(test, final_features(test_places[known]))
        scores = {"split": dataset.scored_split, **model.score(answers)}
        issues.append((test_places[known], task.label_issues(calibration, answers.predictions, objective)))

    findings = Findings.ranked(task, replace(dataset, skipped=test.skipped), copies, issues)
    metrics = {"task": task.name, "unit": unit, **scores, "of_unknown_class": len(test_places) - len(test)}
    metrics |= {"held_out": held_out, "training": objective.info() | {"grouped": dataset.groups is not None} | fit.info}
    metrics |= {"skipped": len(test.skipped), "repaired": len(dataset.repairs)}
    return Result(model, metrics | {"flagged": int(findings.issues.flagged.sum())}, findings, table)


def _fit(setup: Setup, features: Features, checkpoints: "Checkpoints | None") -> tuple[Fit, Objective, Roles]:
    """`features` are those of the examples that may be learned from."""
    from myna.training.trainer import Trainer  # It needs torch, for which bad input should not have to wait.

    task, config, training = setup.task, setup.config, setup.dataset.learning()
    trainer, groups = Trainer(config, setup.device, checkpoints), linked_groups(training)
    objective, learner = task.objective(training, config), task.learner(trainer, training)
    folds = objective.folds(groups, config.seed, setup.dataset.scored_split is not None)
    roles, first = Roles(groups, folds, np.zeros(len(folds), bool)), folds == 0
    if learner.selects or config.finetune:
        roles.selects[first] = deal(groups[first], 2, objective.strata(len(folds))[first], config.seed) == 0

    fits, again = 0, True
    while again:  # Held-out outputs may show that the targets should be learned otherwise, as without wrong labels.
        fit, fits = learner.fit(features, objective, roles), fits + 1
        objective, again = objective.review(fit.outputs, fit.held_out, may_refit=fits <= learner.refits)
    if config.finetune:
        fit, objective = _finetune(task.finetuner(trainer, fit), fit, features, objective, roles)
    if not len(fit.held_out):
        more = f" with other values of {option('group')}" * (training.groups is not None)
        log(f"No {training.unit} can be held out, so the model is not calibrated. Add {training.unit}s{more}.")
    for remark in objective.remarks(folds, fit.held_out):
        log(remark)
    return fit, objective, roles


def _finetune(
    learner: Learner, frozen: Fit, features: Features, objective: Objective, roles: Roles
) -> tuple[Fit, Objective]:
    """The better of the frozen model and a fine-tuned one, by the examples that select."""
    if not len(rows := np.flatnonzero(roles.selects)):
        log("No photo can be held out to validate fine-tuning, so the run keeps the frozen model.")
        return frozen, objective
    tuned = learner.fit(features, objective, roles)
    losses = (objective.validation_loss(fit.outputs[roles.selects[fit.held_out]], rows) for fit in (frozen, tuned))
    before, after = ranks.by_first(lambda: list(losses))
    kept = after < before - objective.least_gain(len(rows))
    measure, before, after = objective.measure, objective.sign * before, objective.sign * after
    log(
        f"On the photos that select, {measure} is {before:.3f} frozen and {after:.3f} fine-tuned, "
        f"so the run keeps the {'fine-tuned' if kept else 'frozen'} model."
    )
    info = frozen.info | {"whole_network": kept, "curves": frozen.info["curves"] + tuned.info["curves"]}
    info["finetune"] = {"kept": kept, "measure": measure, "frozen": before, "finetuned": after}
    if not kept:
        return replace(frozen, info=info), objective
    return replace(tuned, info=info), objective.review(tuned.outputs, tuned.held_out, may_refit=False)[0]


def _cross_fit(
    task: Task[Any], objective: Objective, fit: Fit, training: Dataset, roles: Roles, distances: np.ndarray | None
) -> Answers:
    """The held-out examples' answers, each part's under a calibration that has not seen that part."""
    held, answers, order = fit.held_out, [], []
    if not np.ptp(parts := roles.folds[held]):
        parts = deal(roles.groups[held], FOLDS, objective.strata(len(training))[held], 0)
    for part in np.unique(parts).tolist():
        own, unfamiliar = parts == part, None
        outputs = fit.outputs_chosen_without.get(part, fit.outputs)
        calibration = task.calibrate(objective, outputs[~own], held[~own])
        if distances is not None:
            unfamiliar = NoveltyDetector(np.empty(0), fit_distance_limit(distances[~own])).flags(distances[own])
        compared = task.compare(calibration, outputs[own], training[held[own]])
        answers.append(Answers(compared, unfamiliar, np.zeros(own.sum(), bool)))
        order.append(np.flatnonzero(own))
    return Answers.concat(answers)[np.argsort(np.concatenate(order))]


def _seen(dataset: Dataset, features: Features) -> np.ndarray:
    """The hashes of the training examples and of their duplicates. Rows that repeat by nature are no leak."""
    if dataset.duplicates is None:
        return features.hashes[:0]
    return np.unique(features.hashes[np.isin(dataset.duplicates, dataset.duplicates[~dataset.is_scored])])
