"""Checking that a data set can be classified, and turning its labels into targets and weights."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from myna.config import Config
from myna.console import count, some
from myna.data.dataset import Dataset
from myna.data.files import clean_name
from myna.errors import InputError

MOST_CLASSES = 10_000


def check_labels(dataset: Dataset, settings: Config) -> None:
    """Refuse, before the long work, whatever would stop training later."""
    if dataset.examples and not settings.task:
        _check_task(dataset)
    training_classes(dataset.learning())
    class_weights(settings.class_weight, dataset.learning())


def _check_task(dataset: Dataset) -> None:
    """Stop where the data may have been meant for something else."""
    classes = dataset.classes
    if not dataset.target and {"images", "jpegimages"} & {label.casefold() for label in classes}:
        raise InputError(
            f"{dataset.root} looks like photos with boxes or masks, but Myna found none that it reads. "
            f"If its folders ({some(classes)}) really are classes, pass --task classify."
        )


def training_classes(training: Dataset) -> list[str]:
    classes = training.classes
    if not classes:
        reasons = some((f"{entry.name} ({entry.reason})" for entry in training.skipped), 3)
        raise InputError(
            f"{training.root} has no {training.unit} to train on." + (f" Skipped: {reasons}." if reasons else "")
        )
    if len(classes) == 1:
        raise InputError(
            f"{training.root} has usable training {training.unit}s of only one class, '{classes[0]}'. It needs two."
            + ("" if training.target else " If the class folders are inside that one, pass it instead.")
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(f"{training.root} has {count(len(classes), 'class')}. The limit is {MOST_CLASSES:,}.")
    return classes


def label_indices(dataset: Dataset, classes: list[str]) -> np.ndarray:
    index = {name: i for i, name in enumerate(classes)}
    return np.array([index[example.label] for example in dataset.examples], np.int64)


def class_weights(choice: str | Mapping[str, float] | None, training: Dataset) -> dict[str, float]:
    """A weight for each class that has one other than 1."""
    counts = Counter(example.label for example in training.examples)
    if choice is None:
        return {}
    if choice == "balanced":
        return {name: counts.total() / (len(counts) * counts[name]) for name in sorted(counts)}
    pairs = [item.rpartition("=")[::2] for item in choice.split(",")] if isinstance(choice, str) else choice.items()
    weights = {}
    for name, value in pairs:
        name = clean_name(str(name))
        try:
            weight = float(value)
        except ValueError:
            weight = math.nan
        if not name or not 1e-6 <= weight <= 1e6:
            raise InputError(f"--class-weight is '{choice}'. Give 'balanced' or NAME=W,... with W from 1e-6 to 1e6.")
        if name not in counts:
            raise InputError(f"--class-weight names '{name}', and the classes are: {some(sorted(counts), 20)}.")
        weights[name] = weight
    return weights
