"""From photos with boxes or masks to a calibrated model and its scores."""

from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor

from myna.console import count, say, silenced
from myna.data.dataset import Dataset
from myna.errors import InputError
from myna.models.encoder import has_bfloat16
from myna.models.spool import Spool
from myna.models.views import View, ViewEmbedder
from myna.tasks.dense.crops import Crops
from myna.tasks.dense.head import DenseHead
from myna.tasks.dense.schedule import Schedule, choose_schedule, hold_out
from myna.tasks.dense.task import Learner
from myna.tasks.settings import Settings
from myna.tasks.trained import Trained, short_hashes
from myna.training.loop import Objective, Rows, fit
from myna.training.optimisers import Muon

_DROPOUT = 0.25


def train_dense(dataset: Dataset, learner: Learner, embedder: ViewEmbedder, settings: Settings) -> Trained:
    split, learning, encoder = dataset.scored_split, dataset.learning(), embedder.encoder
    held = hold_out(learning.examples, learner.classes_in, split is None, settings.seed)
    training = [example for example, out in zip(learning.examples, held, strict=True) if not out]
    held_out = [example for example, out in zip(learning.examples, held, strict=True) if out]
    schedule = choose_schedule(training, learner.sizes, encoder.patch, learner.fewest_views, settings)
    _say_choices(schedule, View.of(training[0], schedule.patches), embedder, len(training), len(held_out))

    problems: dict[str, str] = {}
    with Spool() as spool:
        crops, views = Crops(spool, settings.seed), schedule.views_of(training)
        for block in embedder.blocks(views, problems, use_cache=True):
            first = not len(crops)
            for embedded in block:
                crops.add(embedded, learner.truth(embedded.view, spool))
            if first and len(crops):
                spool.check_room(spool.size * (len(views) / len(crops) - 1))
        if not len(crops):
            raise InputError(f"{dataset.root} has no training photo that can be read.")
        head, curve = _fit_head(crops, learner, schedule, settings.seed, encoder.device)

    model = learner.model(learner.classes, head, schedule.patches, short_hashes(training), {}, learner.labelling)
    outputs = list(model.outputs(held_out, embedder, problems))
    model = model.calibrated(dataset, iter(outputs))
    with silenced(True):
        held_out_score = model.evaluate(dataset, iter(outputs))
    model = replace(model, seen=short_hashes(learning.examples))
    headline: dict[str, Any] = (
        {"split": "held-out", **held_out_score} if held_out_score else {"split": None, "photos": 0}
    )
    if split and (result := model.evaluate(dataset, model.outputs(dataset.only(split).examples, embedder, problems))):
        headline = {"split": split, **result}

    skipped = dataset.skip(lambda example: problems.get(example.name)).skipped
    facts = {"photos": len(training), "grouped": False, **asdict(schedule), "loss_by_epoch": curve}
    metrics = headline | {"skipped": len(skipped), "held_out": held_out_score, "training": facts}
    return Trained(encoder.backbone, model.to_bundle(), metrics, skipped)


def _fit_head(
    crops: Crops, learner: Learner, schedule: Schedule, seed: int, device: str
) -> tuple[DenseHead, list[float]]:
    centre, gain = crops.standardisation()
    head = DenseHead.seeded(len(centre), *learner.model.head_shape(len(learner.classes)), seed)
    head.centre[:], head.gain[:] = torch.from_numpy(centre), torch.from_numpy(gain)
    learner.start(head)
    head.to(device)
    half, generator = has_bfloat16(device), torch.Generator().manual_seed(seed)

    def loss(rows: Rows, normalizer: float) -> Tensor:
        assert isinstance(rows, Tensor)
        features, pixels, places = crops.draw(len(rows))
        kept = (torch.rand(len(rows), 1, 1, len(centre), generator=generator) > _DROPOUT) / (1 - _DROPOUT)
        with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=half):
            outputs = head(torch.from_numpy(features).to(device), torch.from_numpy(pixels).to(device), kept.to(device))
        return learner.loss(outputs, places, crops.spool) * (len(rows) / normalizer)

    hidden = {name: p for name, p in head.named_parameters() if p.ndim > 1 and not name.startswith("out.")}
    others = [p for name, p in head.named_parameters() if name not in hidden]
    optimiser = Muon(hidden.values(), others, schedule.lr, schedule.steps, half)
    goal = Objective(loss, torch.ones(schedule.crops_per_epoch))
    return head, fit(goal, optimiser, schedule.epochs, schedule.batch_size, generator, "Training")


def _say_choices(schedule: Schedule, view: View, embedder: ViewEmbedder, training: int, held_out: int) -> None:
    encoder = embedder.encoder
    say(
        f"Using {encoder.backbone.spec.name}, frozen, in {encoder.precision} on {encoder.device}, "
        f"at about {view.columns * encoder.patch} × {view.rows * encoder.patch} px."
    )
    say(
        f"Training for {count(schedule.epochs, 'epoch')} ({count(schedule.steps, 'step')}) on "
        f"{count(schedule.views, 'view')} of {count(training, 'photo')}, with {held_out:,} held out to calibrate."
    )
    if not held_out:
        say("No photo can be held out, so the model is not calibrated. Add photos.")
