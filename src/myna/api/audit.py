"""Finding probably wrong labels, duplicates and leaks: in a data set, or in any model's predictions."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from myna.api.messages import say_contents, say_skipped
from myna.api.model import PathLike
from myna.api.preparing import backbone_for, fit_task, read_data, read_source
from myna.api.results import result_files
from myna.config import Config
from myna.console import log, silenced
from myna.data import exclusion
from myna.data.dataset import Dataset
from myna.data.duplicates import twin_groups
from myna.data.formats.probabilities import read_probabilities
from myna.data.splits import families
from myna.features.backbones.encoder import choose_device
from myna.runs.folder import RESULT_FILES
from myna.runs.output_files import OwnFolder
from myna.tasks.classify.labels import label_indices
from myna.tasks.classify.suspects import judge_labels
from myna.tasks.findings import Sight, Verdict, ranked
from myna.training.custom_loss import own_loss
from myna.uncertainty.label_noise import fit_noise

if TYPE_CHECKING:
    from myna.tasks.vector.source import Source
    from myna.training.trainer import Trainer

_DEAR_FOLDS = 3
_LEAST_PROBABILITY = 1e-30  # A file may round a probability to 0.


def audit(
    source: PathLike,
    out: PathLike | None = None,
    *,
    exclude: PathLike | None = None,
    device: str = "auto",
    thumbnails: bool = True,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Rank every example by how much its label surprises a model that has not seen it, as `myna audit --json` does.

    `options` are those of `myna.train`. `out` gets suspects.csv, duplicates.csv and report.html.
    """
    settings, path, excluded = Config.of(options), Path(source), None if exclude is None else Path(exclude)
    sights: dict[str, Sight] = {}
    score = deep_range = None
    with silenced(quiet):
        if not settings.target and (predictions := read_probabilities(path)):
            dataset = exclusion.exclude(predictions[0], excluded) if excluded else predictions[0]
            say_contents(dataset)
            folder = None if out is None else OwnFolder(Path(out), RESULT_FILES, [path])
            verdicts, classes = _judge_predictions(dataset, predictions[1]), dataset.classes
        else:
            dataset, found, settings = read_data(path, settings, excluded)
            folder = None if out is None else OwnFolder(Path(out), RESULT_FILES, [path])

            from myna.training.trainer import Trainer

            trainer = Trainer(settings, choose_device(device), own_loss=own_loss(settings))
            inputs = read_source(dataset, found, backbone_for(settings), settings, trainer.device)
            dataset, deep_range = inputs.dataset, inputs.deep_range
            if inputs.features is None or settings.finetune:
                verdicts, sights, classes = _judge_in_folds(inputs, trainer)
            else:
                trained = fit_task(inputs, trainer)
                verdicts, classes = trained.verdicts, trained.task.description["classes"]
                score = trained.summary(dataset)
        verdicts = _with_the_rest(verdicts, dataset)
        say_skipped(dataset)
        if folder:
            metrics = score or {"task": dataset.task, "unit": dataset.unit, "split": None}
            files = result_files(dataset, metrics, verdicts, sights, classes, thumbnails, deep_range, audit=True)
            for name, content in files.items():
                with folder.writing(name) as file:
                    file.write_bytes(content)
    groups = twin_groups(dataset)
    return {
        "task": dataset.task,
        "unit": dataset.unit,
        "items": [verdict.as_json() for verdict in verdicts],
        "duplicates": [[example.key for example in group] for group in groups],
        "conflicts": [[e.key for e in group] for group in groups if len({e.answer for e in group}) > 1],
        "leaks": [[e.key for e in group] for group in groups if len({e.split for e in group}) > 1],
        "score": score,
    }


def _judge_predictions(dataset: Dataset, probabilities: np.ndarray) -> list[Verdict]:
    log_p = np.log(probabilities[[example.row for example in dataset.examples]].clip(min=_LEAST_PROBABILITY))
    labels = label_indices(dataset, dataset.classes)
    wrong = fit_noise(log_p, labels).suspects(log_p, labels)
    return ranked(judge_labels(dataset.examples, dataset.classes, labels, log_p, wrong))


def _judge_in_folds(source: "Source", trainer: "Trainer") -> tuple[list[Verdict], dict[str, Sight], list[str]]:
    """Train once for each fold, with that fold as the test split."""
    examples, rng = source.dataset.examples, np.random.default_rng(trainer.settings.seed)
    _, firsts, family = np.unique(families(examples), return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(firsts)), [examples[row].label for row in firsts]))  # Dealt out class by class.
    folds = np.argsort(order)[family] % _DEAR_FOLDS
    sights: dict[str, Sight] = {}
    originals, verdicts, classes = {example.name: example for example in examples}, [], []
    for fold in np.unique(folds).tolist() if len(firsts) > 1 else ():
        log(f"Fold {fold + 1} of {_DEAR_FOLDS}:")
        dealt = tuple(replace(e, split="test" if k == fold else "train") for e, k in zip(examples, folds, strict=True))
        trained = fit_task(replace(source, dataset=replace(source.dataset, examples=dealt)), trainer)
        judged = {v.example.name: v for v in trained.verdicts if v.example.split == "test"}
        verdicts += [replace(verdict, example=originals[name]) for name, verdict in judged.items()]
        sights |= {name: sight for name, sight in trained.sights.items() if name in judged}
        classes = trained.task.description["classes"]
    return ranked(verdicts), sights, classes


def _with_the_rest(verdicts: list[Verdict], dataset: Dataset) -> list[Verdict]:
    """No model can judge the only example of a class, say. It still gets its place, at the end."""
    if len(verdicts) == len(dataset.examples):
        return verdicts
    judged = {verdict.example.name for verdict in verdicts}
    rest = (example for example in dataset.examples if example.name not in judged)
    return verdicts + [Verdict(example, example.answer, example.answer, 0.0, False, "not judged") for example in rest]
