"""Finding probably wrong labels, duplicates and leaks: in a data set, or in any model's predictions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from myna import pipeline
from myna.api.arguments import ByClass, Data, Loss, PathLike, Values, configured, read
from myna.config import DEFAULT_BACKBONE
from myna.console import reporting
from myna.data import exclusion
from myna.data.columns import objects
from myna.data.dataset import Dataset
from myna.data.duplicates import Copies
from myna.data.formats.probabilities import PredictedLabels, read_probabilities
from myna.data.in_memory import is_path, listed
from myna.data.splits import deal, linked_groups
from myna.features.base import Features
from myna.findings import Findings
from myna.messages import log
from myna.results import AuditItem, AuditResult, Metrics
from myna.runs.destinations import folder_destination
from myna.runs.folder import RESULT_FILES
from myna.runs.result_files import audit_files
from myna.tasks import task_for
from myna.tasks.base import LabelIssues
from myna.tasks.classify.task import class_issues
from myna.uncertainty.label_noise import fit_noise

NOT_JUDGED = "not judged"
_DEAR_FOLDS = 3
_LEAST_PROBABILITY = 1e-30  # A file may round a probability to 0.


def audit(
    data: Data,
    out: PathLike | None = None,
    *,
    labels: Values | None = None,
    task: str | None = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    group: str | Values | None = None,
    time: str | None = None,
    ignore_index: int | None = None,
    unlabelled: str | None = None,
    exclude: PathLike | None = None,
    class_weight: ByClass | None = None,
    recall: ByClass | None = None,
    trust_labels: bool = False,
    backbone: PathLike = DEFAULT_BACKBONE,
    size: int | None = None,
    finetune: bool = False,
    loss: Loss | None = None,
    optimizer: str | None = None,
    hidden: str | int | Sequence[int] | None = None,
    activation: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int = 0,
    device: str = "auto",
    thumbnails: bool = True,
    quiet: bool = False,
) -> AuditResult:
    """Rank every example by how much its label surprises a model that has not seen it.

    Parameters
    ----------
    data
        What `myna.train` takes; or another model's predictions, as a table with `label` and a column of probabilities
        for each class.
    out
        A folder for suspects.csv, duplicates.csv and report.html.
    labels, task, target, ...
        As for `myna.train`.

    Returns
    -------
    AuditResult
        `items`, the most surprising first; and groups of `duplicates`, `conflicts` and `leaks`.

    Examples
    --------
    >>> import myna
    >>> table = {"label": ["cat", "dog", "cat"], "cat": [0.9, 0.2, 0.001], "dog": [0.1, 0.8, 0.999]}
    >>> worst = myna.audit(table, quiet=True)["items"][0]
    >>> worst["input"], worst["suggested"]
    (2, 'dog')
    """
    config, score = configured(locals()), None
    data = data if is_path(data) else listed(data)
    folder = None if out is None else folder_destination(Path(out), [Path(data)] if is_path(data) else [])
    if folder:
        folder.check(RESULT_FILES)

    with reporting(quiet):
        if labels is None and (dataset := read_probabilities(data, config.target)) is not None:
            dataset = dataset if exclude is None else exclusion.exclude(dataset, Path(exclude))
            dataset.log_contents()
            findings = _audit_predictions(dataset)
        else:
            setup = pipeline.prepare(read(data, config, labels, group, exclude), config, device)
            setup, inputs, copies = pipeline.featurize(setup)
            if setup.task.trains_on_pixels(setup.config, setup.dataset):
                findings = _audit_in_folds(setup, inputs, copies)
            else:
                result = pipeline.train(setup, inputs, copies)
                findings, score = replace(result.findings, dataset=setup.dataset), result.metrics
        findings = _with_the_rest(findings)
        findings.dataset.log_skipped()
        if folder:
            folder.write(audit_files(findings, score, thumbnails))
    return _as_result(findings, cast(Metrics | None, score))


def _audit_predictions(dataset: Dataset) -> Findings:
    targets = dataset.targets
    assert isinstance(targets, PredictedLabels)
    log_p = np.log(targets.probabilities.clip(min=_LEAST_PROBABILITY))
    labels = targets.indices(targets.predicted_classes)
    issues = class_issues(targets.predicted_classes, labels, log_p, fit_noise(log_p, labels), log_p)
    return Findings.ranked(task_for(targets), dataset, [], [(np.arange(len(dataset)), issues)])


def _audit_in_folds(setup: pipeline.Setup, features: Features, copies: list[Copies]) -> Findings:
    """Such a learner holds out only a few examples. So train once for each fold, with that fold as the test split."""
    dataset, parts = setup.dataset, []
    strata = np.unique(dataset.targets.answers, return_inverse=True)[1]
    folds = deal(linked_groups(dataset), _DEAR_FOLDS, strata, setup.config.seed)
    for fold in np.unique(folds).tolist() if np.ptp(folds) else ():
        log(f"Fold {fold + 1} of {_DEAR_FOLDS}:")
        dealt = replace(dataset, splits=objects(["train", "test"])[(folds == fold).astype(int)])
        setup.task.configure(setup.config, dealt.learning())
        found = pipeline.train(replace(setup, dataset=dealt), features, copies).findings
        tested = folds[found.rows] == fold
        parts.append((found.rows[tested], found.issues[tested]))
    return Findings.ranked(setup.task, dataset, copies, parts)


def _with_the_rest(findings: Findings) -> Findings:
    """No model can check the only example of a class, say. It still gets its place, at the end."""
    rows = np.setdiff1d(np.arange(len(findings.dataset)), findings.rows, assume_unique=True)
    answers, problem = findings.dataset.targets.answers[rows], objects([NOT_JUDGED]).repeat(len(rows))
    rest = LabelIssues.of(answers, answers, np.zeros(len(rows)), np.zeros(len(rows), bool), problem=problem)
    return replace(findings, rows=np.r_[findings.rows, rows], issues=LabelIssues.concat([findings.issues, rest]))


def _as_result(findings: Findings, score: Metrics | None) -> AuditResult:
    dataset, issues = findings.dataset, findings.issues
    columns = {"input": dataset.ids[findings.rows], "split": dataset.splits[findings.rows]}
    columns |= {key: getattr(issues, key) for key in ("label", "suggested", "surprise_bits", "flagged")}
    items: list[Any] = [
        dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]
    for place in np.flatnonzero(issues.problem != "").tolist():
        items[place] |= {"problem": issues.problem[place], "xyxy": issues.box[place] and list(issues.box[place])}
    return {
        "task": findings.task.name,
        "unit": dataset.unit,
        "items": cast(list[AuditItem], items),
        "duplicates": [dataset.ids[copies.rows].tolist() for copies in findings.copies],
        "conflicts": [dataset.ids[copies.rows].tolist() for copies in findings.copies if copies.conflict],
        "leaks": [dataset.ids[copies.rows].tolist() for copies in findings.copies if copies.leak],
        "score": score,
    }
