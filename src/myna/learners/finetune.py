"""Training a whole network on pixels: a small CNN from scratch, or a pretrained backbone from its trained head.

Both hold out the first fold and train once on the rest: a network for each fold would be too dear.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from myna import ranks
from myna.console import count, log
from myna.data.dataset import Dataset
from myna.data.images.decode import Preprocessing
from myna.data.images.scan import distinct, map_photos
from myna.errors import InputError
from myna.features.backbones.backbone import SMALL_CNN, Spec
from myna.features.backbones.cnns import SmallCnn
from myna.features.backbones.encoder import Encoder
from myna.features.backbones.networks import new_network, normalise, seeded, to_backbone, to_network
from myna.features.disk_store import DiskStore
from myna.learners.base import Fit, Question
from myna.learners.linear import LinearHead
from myna.learners.mlp_network import EnsembleHead, MlpEnsemble
from myna.training import augment
from myna.training.loop import Objective, Plan
from myna.training.optimisers import ParamGroup
from myna.training.trainer import Trainer, curves, say_finetuning, unfreeze
from myna.uncertainty.conformal import FEWEST_PHOTOS

Vary = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_FEWEST_EPOCHS, _FEWEST_STEPS = 20, 300
_FINETUNING_PHOTOS = 3000  # Seen in all, as far as whole epochs allow.
_BACKBONE_LR, _HEAD_SHARE = 4e-5, 10
_JUDGED_PHOTOS = 2000
_LEAST_GAIN, _LEAST_RARE_GAIN = 0.01, 0.25  # Bits. The frozen model is calibrated on five times as many photos.


class Photos:
    """The decoded training photos, on disk so that memory does not grow with their number."""

    def __init__(self, dataset: Dataset, preprocessing: Preprocessing, store: DiskStore) -> None:
        examples, places = distinct(dataset.examples), {}
        store.check_room(len(examples) * 3 * preprocessing.size**2)
        for digest, pixels in map_photos(examples, preprocessing, lambda batch: batch, 16, "Reading photos"):
            if isinstance(pixels, str):
                name = next(example.path for example in examples if example.digest == digest)
                raise InputError(f"Cannot read {name} again: {pixels}.")
            places[digest] = store.add(pixels)
        self.size, self._spool, self._places = preprocessing.size, store, [places[e.digest] for e in dataset.examples]

    def __getitem__(self, row: int) -> np.ndarray:
        return self._spool.whole(self._places[row])

    def features(self, encoder: Encoder, rows: np.ndarray) -> np.ndarray:
        """Just as prediction will compute them."""
        own = ranks.share(rows.tolist())
        parts = [encoder(np.stack([self[row] for row in own[k : k + 64]])) for k in range(0, len(own), 64)]
        return np.concatenate(ranks.collect(parts))


def fit_from_scratch(photos: Photos, question: Question, trainer: Trainer) -> Fit:
    settings, is_number = trainer.settings, trainer.settings.task == "regress"
    shape = {"hidden": settings.widths, "activation": settings.activation}
    spec = Spec("none", SMALL_CNN, photos.size, arguments={name: value for name, value in shape.items() if value})
    with seeded(settings.seed):
        network = new_network(spec)
        # A number's members need a layer of their own, or they would agree everywhere.
        widths = [SmallCnn.width, *[64] * is_number, len(question.initial_bias)]
        head = MlpEnsemble(widths, 5 if is_number else 1, "relu")
    head.gain.fill_(math.sqrt(SmallCnn.width))
    head.biases[-1].data[:] = torch.from_numpy(question.initial_bias)
    steps = math.ceil(np.sum(question.folds != 0) / 32)
    epochs = max(_FEWEST_EPOCHS if steps < 1000 else 5, math.ceil(_FEWEST_STEPS / steps))
    plan = Plan(epochs, 32, at_once=256, validations=10, patience=10, description="Training from scratch")
    groups = [ParamGroup([*network.parameters(), *head.parameters()])]
    return _fit(spec, network, head, groups, 2e-3, plan, photos, augment.shifted, question, trainer)


def finetune(frozen: Fit, photos: Photos, question: Question, trainer: Trainer) -> Fit:
    """The better of the frozen model and a fine-tuned one, on the fold that neither has seen."""
    judges = question.folds[frozen.held_out] == 0
    if not judges.any():
        log("No photo can be held out to judge fine-tuning, so the run keeps the frozen model.")
        return frozen
    assert frozen.backbone and frozen.without_first_fold
    start, network = frozen.without_first_fold(), to_network(frozen.backbone).to(trainer.device)
    head = MlpEnsemble.from_linear(start) if isinstance(start, LinearHead) else start.perceptrons
    groups = [*unfreeze(network), ParamGroup(list(head.parameters()), _HEAD_SHARE)]
    epochs = min(max(round(_FINETUNING_PHOTOS / np.sum(question.folds != 0)), 2), 10)
    plan = Plan(epochs, 16, at_once=16, validations=5, patience=3, description="Fine-tuning")
    # Zoom and brightness may be the very number that is asked for.
    vary = augment.shifted if trainer.settings.task == "regress" else augment.reframed
    tuned = _fit(frozen.backbone.spec, network, head, groups, _BACKBONE_LR, plan, photos, vary, question, trainer)
    before = question.bits(frozen.held_out_outputs[judges], tuned.held_out)
    after = question.bits(tuned.held_out_outputs, tuned.held_out)
    kept = ranks.by_first(lambda: after < before - (_LEAST_GAIN if judges.sum() >= FEWEST_PHOTOS else _LEAST_RARE_GAIN))
    facts = {"finetune": say_finetuning(kept, "bits", before, after), "whole_network": kept}
    facts["curves"] = frozen.facts["curves"] + tuned.facts["curves"]
    return replace(tuned if kept else frozen, facts=frozen.facts | facts)


def _fit(
    spec: Spec,
    network: nn.Module,
    head: MlpEnsemble,
    groups: list[ParamGroup],
    lr: float,
    plan: Plan,
    photos: Photos,
    vary: Vary,
    question: Question,
    trainer: Trainer,
) -> Fit:
    training = np.flatnonzero((question.folds != 0) & (question.weights > 0))
    held_out = np.flatnonzero(question.folds == 0)
    judged, plan = held_out[:: len(held_out) // _JUDGED_PHOTOS + 1], trainer.plan(plan)
    log(
        f"{plan.description} at {spec.size} px for {count(plan.epochs, 'epoch')} on {count(len(training), 'photo')}, "
        f"with {len(held_out):,} held out to calibrate."
    )
    nn.ModuleList([network, head]).to(trainer.device)
    places, weights = torch.from_numpy(training), torch.from_numpy(question.weights[training])

    def forward(rows: Tensor, epoch: int) -> Tensor:
        batch = [vary(photos[row], np.random.default_rng([plan.seed, epoch, row])) for row in places[rows].tolist()]
        with trainer.autocast(spec.architecture != SMALL_CNN):
            features = network(normalise(torch.from_numpy(np.stack(batch)).to(trainer.device), spec))
        return head(nn.functional.normalize(features.float().flatten(1)))

    def outputs_for(rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.empty((0, head.members, head.widths[-1]), np.float32)
        return EnsembleHead(head, None)(photos.features(Encoder(to_backbone(spec, network), trainer.device), rows))

    goal = Objective(
        forward,
        lambda outputs, rows, epoch: question.loss(
            outputs, places[rows], weights[rows, None].expand(-1, head.members).to(trainer.device), epoch
        ),
        weights,
        judge=(lambda: question.bits(outputs_for(judged), judged)) if len(judged) else None,
    )
    history = trainer.fit(goal, groups, lr, plan)
    outputs = outputs_for(held_out)
    facts = {"whole_network": True, "curves": curves(str(plan.description), history, "bits")}
    final = head.as_linear() if len(head.widths) == 2 and head.members == 1 else EnsembleHead(head.cpu(), None)
    return Fit(to_backbone(spec, network), final, training, held_out, outputs, facts)
