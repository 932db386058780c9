"""Training a whole network on pixels: a small CNN from scratch, or a pretrained backbone from its trained head.

Both hold out the first fold and train once on the rest: a network for each fold would be too dear.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from myna import ranks
from myna.data.images.photo import read_again
from myna.features.backbones.backbone import SMALL_CNN, Spec
from myna.features.backbones.cnns import SmallCnn
from myna.features.backbones.encoder import Encoder
from myna.features.backbones.networks import new_network, normalise, seeded, to_backbone, to_network
from myna.features.disk_store import DiskStore, Stored
from myna.features.image import ImageFeatures
from myna.learners.base import ExampleObjective, Fit, Roles
from myna.learners.mlp_network import MlpEnsemble, as_network, as_predictor
from myna.messages import log, progress
from myna.text import count
from myna.threads import in_threads
from myna.training import augment
from myna.training.loop import Problem, Schedule
from myna.training.optimisers import ParamGroup
from myna.training.trainer import Trainer, learning_curves, unfreeze

_FEWEST_EPOCHS, _FEWEST_STEPS = 20, 300
_FINETUNING_PHOTOS = 3000  # Seen in all, as far as whole epochs allow.
_BACKBONE_LR, _HEAD_SHARE = 4e-5, 10
_VALIDATED_PHOTOS = 2000


class _Recipe(NamedTuple):
    spec: Spec
    network: nn.Module
    head: MlpEnsemble
    groups: list[ParamGroup]
    lr: float
    schedule: Schedule
    augment: Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class ScratchLearner:
    trainer: Trainer
    members: int  # Of the head. Several get a layer of their own, or they would agree everywhere.
    refits = 0
    selects = True

    def fit(self, features: ImageFeatures, objective: ExampleObjective, roles: Roles) -> Fit:
        config = self.trainer.config
        shape = {name: value for name, value in (("hidden", config.widths), ("activation", config.activation)) if value}
        spec = Spec("none", SMALL_CNN, features.featurizer.size, arguments=shape)
        with seeded(config.seed):
            network = new_network(spec)
            widths = [SmallCnn.width, *[64] * (self.members > 1), len(objective.initial_bias)]
            head = MlpEnsemble(widths, self.members, "relu")
        head.gain.fill_(math.sqrt(SmallCnn.width))
        head.biases[-1].data[:] = torch.from_numpy(objective.initial_bias)
        steps = math.ceil(np.sum(roles.folds != 0) / 32)
        epochs = max(_FEWEST_EPOCHS if steps < 1000 else 5, math.ceil(_FEWEST_STEPS / steps))
        schedule = Schedule(epochs, 32, at_once=256, validations=10, patience=10, description="Training from scratch")
        groups = [ParamGroup([*network.parameters(), *head.parameters()])]
        recipe = _Recipe(spec, network, head, groups, 2e-3, schedule, augment.shifted)
        return _fit(recipe, features, objective, roles, self.trainer)


@dataclass(frozen=True)
class FineTuner:
    trainer: Trainer
    frozen: Fit
    may_zoom: bool  # And change the colours: neither is what the targets measure.
    refits = 0
    selects = True

    def fit(self, features: ImageFeatures, objective: ExampleObjective, roles: Roles) -> Fit:
        backbone = features.featurizer.backbone
        assert backbone and self.frozen.without_first_fold
        network, head = to_network(backbone).to(self.trainer.device), as_network(self.frozen.without_first_fold())
        groups = [*unfreeze(network), ParamGroup(list(head.parameters()), _HEAD_SHARE)]
        epochs = min(max(round(_FINETUNING_PHOTOS / np.sum(roles.folds != 0)), 2), 10)
        schedule = Schedule(epochs, 16, at_once=16, validations=5, patience=3, description="Fine-tuning")
        vary = augment.reframed if self.may_zoom else augment.shifted
        recipe = _Recipe(backbone.spec, network, head, groups, _BACKBONE_LR, schedule, vary)
        return _fit(recipe, features, objective, roles, self.trainer)


def _fit(recipe: _Recipe, features: ImageFeatures, objective: ExampleObjective, roles: Roles, trainer: Trainer) -> Fit:
    spec, network, head, device = recipe.spec, recipe.network, recipe.head, trainer.device
    training, held_out = np.flatnonzero((roles.folds != 0) & (objective.weights > 0)), np.flatnonzero(roles.folds == 0)
    selecting = np.flatnonzero(roles.selects)[:: roles.selects.sum() // _VALIDATED_PHOTOS + 1]
    photos, schedule = _store_pixels(features), trainer.schedule(recipe.schedule)
    log(
        f"{schedule.description} at {spec.size} px for {count(schedule.epochs, 'epoch')} "
        f"on {count(len(training), 'photo')}, with {len(held_out):,} held out."
    )
    nn.ModuleList([network, head]).to(device)
    places, weights = torch.from_numpy(training), torch.from_numpy(objective.weights[training])

    def forward(rows: Tensor, epoch: int) -> Tensor:
        rngs = ((row, np.random.default_rng([schedule.seed, epoch, row])) for row in places[rows].tolist())
        batch = np.stack([recipe.augment(np.asarray(photos[row]), rng) for row, rng in rngs])
        with trainer.autocast(spec.architecture != SMALL_CNN):
            pooled = network(normalise(torch.from_numpy(batch).to(device), spec))
        return head(nn.functional.normalize(pooled.float().flatten(1)))

    def outputs_for(rows: np.ndarray, description: str | None = None) -> np.ndarray:
        """Just as prediction will compute them."""
        if not len(rows):
            return np.empty((0, head.members, head.widths[-1]), np.float32)
        encoder, own = Encoder(to_backbone(spec, network), device, use_cache=False), ranks.share(rows.tolist())
        parts = []
        with progress(description, len(own)) as advance:
            for start in range(0, len(own), 64):
                parts.append(encoder(np.stack([np.asarray(photos[row]) for row in own[start : start + 64]])))
                advance(len(parts[-1]))
        return as_predictor(head)(replace(features[rows], pooled=np.concatenate(ranks.collect(parts))))

    problem = Problem(
        forward,
        lambda outputs, rows, epoch: objective.loss(
            outputs, places[rows], weights[rows, None].expand(-1, head.members).to(device), epoch
        ),
        weights,
        validate=(lambda: objective.validation_loss(outputs_for(selecting), selecting)) if len(selecting) else None,
    )
    history = trainer.fit(problem, recipe.groups, recipe.lr, schedule)
    info = {"whole_network": True, "curves": learning_curves(str(schedule.description), history, objective.measure)}
    featurizer = replace(features.featurizer, backbone=to_backbone(spec, network))
    outputs = outputs_for(held_out, "Predicting held-out photos")
    return Fit(featurizer, as_predictor(head), training, held_out, outputs, info)


def _store_pixels(features: ImageFeatures) -> list[Stored]:
    """On disk, so that memory does not grow with the number of photos."""
    store, how = DiskStore(), features.featurizer
    store.check_room(len(features) * 3 * how.size**2)
    arguments = (how.size, how.size), how.intensity_range, how.crop
    return list(
        map(store.add, in_threads(lambda p: read_again(p, *arguments), list(features.photos), "Reading photos"))
    )
