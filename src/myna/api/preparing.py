"""The way from the user's files to a fitted model, which training and the audit share.

The tasks are imported late, so that bad input need not wait for torch.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from myna.api.messages import say_contents, say_twins
from myna.config import Config
from myna.console import log
from myna.data.dataset import Dataset
from myna.data.duplicates import mark_twins
from myna.data.exclusion import exclude
from myna.data.images.decode import Preprocessing
from myna.data.images.scan import Survey, scan
from myna.data.images.signatures import SIGNATURE_SIDE
from myna.data.read import read_dataset
from myna.features.backbones.backbone import Backbone, pretrained_backbone
from myna.features.backbones.encoder import Encoder
from myna.features.image import embed, sketch_photos
from myna.tasks.classify.labels import check_labels
from myna.tasks.trained import Trained

if TYPE_CHECKING:
    from myna.tasks.vector.source import Source
    from myna.training.trainer import Trainer

_SCRATCH_SIZES = (8, 64)


def read_data(data: Path, settings: Config, excluded: Path | None) -> tuple[Dataset, Survey, Config]:
    """All the checks that are quick, and what they found."""
    reading = {name: getattr(settings, name) for name in ("target", "group", "task", "ignore_index", "unlabelled")}
    dataset, found = read_dataset(data, **reading), Survey(0, None)
    fitted = settings.for_data(dataset.task, dataset.unit == "row")
    if excluded is not None:
        dataset = exclude(dataset, excluded)
    if dataset.unit == "photo":
        dataset, found = scan(dataset)
    if dataset.task == "classify":
        check_labels(dataset, settings)
    say_contents(dataset)
    if dataset.splits == {"train", "validation", "test"}:
        log(f"The test split gives the score, so the validation {dataset.unit}s join the training {dataset.unit}s.")
    if found.deep_range:
        log("Photos of more than 8 bits are scaled so that {:g} is black and {:g} is white.".format(*found.deep_range))
    return dataset, found, fitted


def backbone_for(settings: Config) -> Backbone | None:
    if settings.from_scratch:
        return None
    return pretrained_backbone(settings.backbone, None if settings.is_dense else settings.size, settings.is_dense)


def read_source(dataset: Dataset, found: Survey, backbone: Backbone | None, settings: Config, device: str) -> "Source":
    """Read each example once, to find its twins and, for a frozen backbone's classifier or regressor, its features."""
    from myna.tasks.vector.source import Source

    features = signatures = preprocessing = None
    if dataset.cells is not None:
        features = dataset.cells[np.array([example.row for example in dataset.examples], int)]
    elif backbone and not settings.is_dense:
        encoder, spec = Encoder(backbone, device), backbone.spec
        preprocessing = Preprocessing(spec.size, spec.crop, found.deep_range)
        log(f"Using {spec.name}, frozen, at {spec.size} px in {encoder.precision} on {device}.")
        dataset, features, signatures = embed(dataset, encoder, preprocessing)
        if spec.size < SIGNATURE_SIDE:  # The backbone sees too little to tell copies from look-alikes.
            signatures = sketch_photos(dataset, found.deep_range)[1]
    else:
        size = settings.size or min(max(found.median_side, _SCRATCH_SIZES[0]), _SCRATCH_SIZES[1])
        preprocessing = Preprocessing(size, 1.0, found.deep_range)
        dataset, signatures = sketch_photos(dataset, found.deep_range)
    marked = mark_twins(dataset, signatures)
    for note in marked.notes[len(dataset.notes) :]:
        log(note)
    say_twins(marked)
    return Source(marked, features, backbone, preprocessing)


def fit_task(source: "Source", trainer: "Trainer") -> Trained:
    dataset = source.dataset
    if dataset.task == "classify":
        from myna.tasks.classify.train import train_classifier

        return train_classifier(source, trainer)
    if dataset.task == "regress":
        from myna.tasks.regress.train import train_regressor

        return train_regressor(source, trainer)

    from myna.tasks.dense.train import train_dense
    from myna.tasks.detect.objective import DetectLearner
    from myna.tasks.segment.objective import SegmentLearner

    learner = (DetectLearner if dataset.task == "detect" else SegmentLearner)(dataset.learning(), trainer)
    return train_dense(dataset, learner, source.backbone, source.deep_range, trainer)
