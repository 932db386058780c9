"""A training run, from the user's folder to the run folder."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from myna.api.findings import say_contents, say_skipped
from myna.api.load import model_of
from myna.api.model import Model, PathLike
from myna.console import say, silenced
from myna.data import exclusion, read
from myna.data.dataset import Dataset
from myna.data.images import Preprocessing
from myna.data.photos import Survey, read_pixels, survey
from myna.errors import InputError
from myna.models.backbone import Backbone, pretrained_backbone
from myna.models.bundle import Bundle
from myna.models.encoder import Encoder, choose_device
from myna.models.features import embed
from myna.models.run import Run, check_destination, write_run
from myna.tasks.classify.labels import check_labels
from myna.tasks.settings import Settings
from myna.tasks.trained import Trained

MOST_PIXEL_BYTES = 2 * 10**9
_SCRATCH_SIZES = (8, 64)


def train(
    data: PathLike,
    out: PathLike,
    *,
    exclude: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Train on the photos in `data`, write the run folder `out`, and return the model.

    `options` are those of `myna train`, with underscores: task, target, group, ignore_index, unlabelled,
    class_weight, backbone, size, loss, epochs, batch_size, lr and seed. Bad input raises `myna.InputError`.
    """
    if "backbone" in options:
        options["backbone"] = os.fspath(options["backbone"])
    settings = Settings(**options)
    check_destination(Path(out), overwrite)
    with silenced(quiet):
        reading = {name: getattr(settings, name) for name in ("target", "group", "task", "ignore_index", "unlabelled")}
        dataset = read.read_dataset(Path(data), **reading)
        settings = settings.for_task(dataset.task)
        if exclude is not None:
            dataset = exclusion.exclude(dataset, Path(exclude))
        dataset, found = survey(dataset)
        if dataset.task == "classify":
            check_labels(dataset, settings)
        say_contents(dataset)
        if dataset.learning().splits == {"train", "validation"}:
            say("The test split gives the score, so the validation photos join the training photos.")
        if found.deep_range:
            say(
                "Photos of more than 8 bits are scaled so that {:g} is black and {:g} is white.".format(
                    *found.deep_range
                )
            )

        fit = _train_classifier if dataset.task == "classify" else _train_locator
        trained, preprocessing = fit(dataset, found, settings, choose_device(device))
        say_skipped(trained.skipped)

        # The backbone goes by its name, since a folder's path must stay out of the run.
        settings = replace(settings, task=dataset.task, backbone=trained.backbone.spec.name, target=dataset.target)
        recipe = {"preprocessing": preprocessing, "settings": settings.as_json()}
        task = Bundle(trained.task.description | recipe, trained.task.arrays)
        run = Run(trained.backbone, task, {"task": dataset.task, **trained.metrics, "repaired": len(dataset.repairs)})
        write_run(Path(out), run, trained.skipped, dataset.repairs, overwrite)
    return model_of(run, device, quiet)


# The tasks are imported late, so that bad input need not wait for torch.


def _train_classifier(dataset: Dataset, found: Survey, settings: Settings, device: str) -> tuple[Trained, dict]:
    from myna.tasks.classify.train import train_classifier

    backbone, preprocessing, dataset, inputs = _read_inputs(dataset, found, settings, device)
    return train_classifier(dataset, inputs, backbone, settings, device), asdict(preprocessing)


def _train_locator(dataset: Dataset, found: Survey, settings: Settings, device: str) -> tuple[Trained, dict]:
    from myna.models.patches import PatchEncoder
    from myna.models.views import ViewEmbedder
    from myna.tasks.dense.train import train_dense
    from myna.tasks.detect.learner import DetectLearner
    from myna.tasks.segment.learner import SegmentLearner

    learner = (DetectLearner if dataset.task == "detect" else SegmentLearner)(dataset.learning(), settings)
    encoder = PatchEncoder(pretrained_backbone(settings.backbone, None, any_size=True), device)
    trained = train_dense(dataset, learner, ViewEmbedder(encoder, found.deep_range), settings)
    return trained, {"deep_range": found.deep_range}


def _read_inputs(
    dataset: Dataset, found: Survey, settings: Settings, device: str
) -> tuple[Backbone | None, Preprocessing, Dataset, np.ndarray]:
    """A row for each photo that can be read: a pretrained backbone's features, or else pixels."""
    if settings.from_scratch:
        preprocessing = Preprocessing(_scratch_size(dataset, found, settings), 1.0, found.deep_range)
        return None, preprocessing, *read_pixels(dataset, preprocessing)
    backbone = pretrained_backbone(settings.backbone, settings.size)
    encoder = Encoder(backbone, device)
    preprocessing = Preprocessing(backbone.spec.size, backbone.spec.crop, found.deep_range)
    say(f"Using {backbone.spec.name}, frozen, at {preprocessing.size} px in {encoder.precision} on {device}.")
    return backbone, preprocessing, *embed(dataset, encoder, preprocessing)


def _scratch_size(dataset: Dataset, found: Survey, settings: Settings) -> int:
    size = settings.size or min(max(found.median_side, _SCRATCH_SIZES[0]), _SCRATCH_SIZES[1])
    if (needed := len(dataset.examples) * size * size * 3) > MOST_PIXEL_BYTES:
        raise InputError(
            f"Training from scratch keeps the photos of {dataset.root} in memory: {needed / 1e9:.1f} GB at {size} px, "
            f"over the limit of {MOST_PIXEL_BYTES / 1e9:g} GB. Pass a smaller --size."
        )
    return size
