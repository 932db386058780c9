"""The ways of training on crops: a head on a frozen backbone's features, or a whole network on pixels."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from myna.data.columns import objects
from myna.features.backbones.backbone import PATCH_CNN, Spec
from myna.features.backbones.networks import arrays_of, new_network, seeded, to_backbone
from myna.features.backbones.patch_encoder import STEPS_PER_STD, PatchNetwork
from myna.features.disk_store import DiskStore
from myna.features.patches import PatchFeatures, Resized
from myna.learners.base import Fit, Roles
from myna.learners.dense.crops import STORED_ZOOM, Crop, Crops
from myna.learners.dense.head import DenseHead
from myna.learners.dense.objective import DenseObjective
from myna.learners.dense.plan import CROP, choose_plan
from myna.learners.dense.predictor import DensePredictor
from myna.messages import log
from myna.text import count
from myna.threads import in_threads
from myna.training.loop import History, Problem, Schedule
from myna.training.optimisers import ParamGroup
from myna.training.trainer import Trainer, learning_curves, unfreeze

_DROPOUT = 0.25
_MUON_LR, _MUON_GAIN = 0.01, 5  # The second is over AdamW's.
_BACKBONE_LR, _HEAD_SHARE = 1e-4, 30


@dataclass(frozen=True)
class DenseLearner:
    """Trains a head, or without a backbone a whole network. Given a `frozen` fit, it fine-tunes that."""

    trainer: Trainer
    frozen: Fit | None = None
    refits = 0

    @property
    def selects(self) -> bool:
        return self.trainer.config.from_scratch or self.frozen is not None

    def fit(self, features: PatchFeatures, objective: DenseObjective, roles: Roles) -> Fit:
        training = _Training(self.trainer, features, objective, roles)
        if self.frozen:
            assert isinstance(self.frozen.predictor, DensePredictor)
            return training.finetune(self.frozen.predictor.head())
        usual, patch = Resized.of(training.photos[0], training.plan.patches), features.featurizer.patch
        log(
            f"Learning from {count(len(training.rows), 'photo')} at about {usual.columns * patch} × "
            f"{usual.rows * patch} px, with {len(roles.held_out):,} held out."
        )
        return training.fit_head() if features.featurizer.backbone else training.from_scratch()


class _Training:
    def __init__(self, trainer: Trainer, features: PatchFeatures, objective: DenseObjective, roles: Roles) -> None:
        self.trainer, self.features, self.objective, self.roles = trainer, features, objective, roles
        self.rows = np.flatnonzero(roles.folds != 0)
        self.photos = list(features.photos[self.rows])
        patch, size = features.featurizer.patch, trainer.config.size
        self.plan = choose_plan(self.photos, objective.sizes, patch, objective.fewest_copies, size)
        self.head_lr = _MUON_LR / _MUON_GAIN if trainer.config.optimizer else _MUON_LR

    def fit_head(self) -> Fit:
        schedule = self._schedule(Schedule(self.plan.epochs, 8, at_once=32, description="Training"), CROP)
        crops, inputs = Crops(DiskStore(), schedule.seed, CROP, augmented=False), self.plan.copies_of(self.photos)
        self._fill(crops, inputs, self.features.embed(inputs))
        head = self._new_head(*crops.standardisation())

        def forward(places: list[Crop]) -> Tensor:
            tensors = crops.features(places), crops.pixels(places), _dropout(places, len(head.gain))
            return head(*(tensor.to(self.trainer.device) for tensor in tensors))

        history = self.trainer.fit(self._problem(crops, forward, CROP), self._groups(head), self.head_lr, schedule)
        return self._result(self.features, head, "Head", history, copies=self.plan.copies)

    def from_scratch(self) -> Fit:
        config = self.trainer.config
        spec = Spec(
            "none", PATCH_CNN, 0, arguments={"hidden": config.widths, "activation": config.activation or "relu"}
        )
        with seeded(config.seed):
            network = PatchNetwork(to_backbone(spec, new_network(spec))).to(self.trainer.device).requires_grad_()
        width = network.network.width
        head = self._new_head(np.zeros(width), np.full(width, 1 / STEPS_PER_STD))
        schedule = Schedule(
            2 * self.plan.epochs, 8, at_once=32, validations=4, patience=3, description="Training from scratch"
        )
        return self._fit_whole(network, head, self._groups(head, network), self.head_lr, CROP, schedule)

    def finetune(self, head: DenseHead) -> Fit:
        featurizer, device = self.features.featurizer, self.trainer.device
        assert featurizer.backbone
        featurizer.engines.clear()  # Lets go of the frozen engine's working memory.
        network, share = PatchNetwork(featurizer.backbone).to(device), _HEAD_SHARE * self.head_lr / _MUON_LR
        groups = unfreeze(network) + [g._replace(share=g.share * share) for g in self._groups(head.to(device))]
        side, epochs = self.plan.finetuning
        schedule = Schedule(epochs, 4, at_once=4, validations=3, description="Fine-tuning")
        return self._fit_whole(network, head, groups, _BACKBONE_LR, side, schedule)

    def _fit_whole(
        self, network: PatchNetwork, head: DenseHead, groups: list[ParamGroup], lr: float, side: int, usual: Schedule
    ) -> Fit:
        schedule, device = self._schedule(usual, side), self.trainer.device
        crops = Crops(DiskStore(), schedule.seed, side, augmented=True)
        inputs = [Resized.of(photo, self.plan.patches * STORED_ZOOM**2) for photo in self.photos]
        self._fill(
            crops, inputs, ((None, x) for x in in_threads(self.features.featurizer.pixels, inputs, "Reading photos"))
        )

        def forward(places: list[Crop]) -> Tensor:
            pixels = crops.pixels(places).to(device)
            return head(network(pixels, (side, side)), pixels, _dropout(places, len(head.gain)).to(device))

        def present_features() -> PatchFeatures:
            """A backbone that is learning is seen once, so its features are not worth a place in the cache."""
            featurizer = replace(self.features.featurizer, backbone=to_backbone(network.spec, network.network))
            return replace(self.features, featurizer=featurizer, use_cache=False)

        def validate() -> float:
            rows = np.flatnonzero(self.roles.selects)
            return self.objective.validation_loss(self._predictor(head)(present_features()[rows], None), rows)

        problem = replace(self._problem(crops, forward, side), validate=validate if self.roles.selects.any() else None)
        history = self.trainer.fit(problem, groups, lr, schedule)
        return self._result(present_features(), head, str(schedule.description), history)

    def _schedule(self, usual: Schedule, side: int) -> Schedule:
        schedule, crops = self.trainer.schedule(usual), self.plan.crops(side)
        steps = schedule.epochs * math.ceil(crops / (schedule.batch_size or crops))
        log(f"{schedule.description} for {count(schedule.epochs, 'epoch')} ({count(steps, 'step')}).")
        return schedule

    def _fill(
        self, crops: Crops, inputs: list[Resized], arrays: Iterable[tuple[np.ndarray | None, np.ndarray]]
    ) -> None:
        """`inputs` go through the training rows once or several times."""
        for (features, pixels), resized, row in zip(arrays, inputs, np.resize(self.rows, len(inputs)), strict=True):
            crops.add(pixels, self.objective.truth(int(row), resized, crops.store), features)
            if len(crops) == 1:
                patches = sum(other.rows * other.columns for other in inputs)
                crops.store.check_room(crops.store.size * patches / (resized.rows * resized.columns))

    def _new_head(self, centre: np.ndarray, gain: np.ndarray) -> DenseHead:
        bias = torch.from_numpy(self.objective.initial_bias)
        head = DenseHead.seeded(len(centre), len(bias), self.objective.fine, self.trainer.config.seed)
        assert head.out.bias is not None
        head.centre[:], head.gain[:] = torch.from_numpy(centre), torch.from_numpy(gain)
        head.out.bias.data[:] = bias.repeat(len(head.out.bias) // len(bias))
        return head.to(self.trainer.device)

    def _problem(self, crops: Crops, forward: Callable[[list[Crop]], Tensor], side: int) -> Problem:
        def in_mixed_precision(rows: Tensor, epoch: int) -> Tensor:
            with self.trainer.autocast():
                return forward(crops.draw(rows, epoch))

        return Problem(
            in_mixed_precision,
            lambda outputs, rows, epoch: self.objective.loss(outputs, crops.draw(rows, epoch)),
            torch.ones(self.plan.crops(side)),
            memory=self.objective.memory,
        )

    def _groups(self, *networks: nn.Module) -> list[ParamGroup]:
        named = [pair for network in networks for pair in network.named_parameters()]
        if self.trainer.config.optimizer:
            return [ParamGroup([p for _, p in named])]
        hidden = [p for name, p in named if p.ndim > 1 and not name.startswith("out.")]
        others = [p for name, p in named if p.ndim == 1 or name.startswith("out.")]
        return [ParamGroup(hidden, decay=0.2, orthogonal=True), ParamGroup(others, 1 / _MUON_GAIN)]

    def _predictor(self, head: DenseHead) -> DensePredictor:
        objective = self.objective
        return DensePredictor(arrays_of(head), head.fine, self.plan.patches, objective.noisy, objective.mirror_zoom)

    def _result(self, features: PatchFeatures, head: DenseHead, title: str, history: History, **info: int) -> Fit:
        predictor, held_out, store = self._predictor(head), self.roles.held_out, DiskStore()
        predicted = predictor(features[held_out], "Predicting held-out photos")
        outputs = objects(map(store.add, predicted))  # Many classes would fill the memory.
        curves = learning_curves(title, history, self.objective.measure, self.objective.sign)
        chosen = {"photos": len(self.rows), "patches": self.plan.patches, **info, "curves": curves}
        return Fit(features.featurizer, predictor, self.rows, held_out, outputs, chosen)


def _dropout(crops: list[Crop], features: int) -> Tensor:
    kept = np.stack([crop.rng.random(features, np.float32) for crop in crops]) > _DROPOUT
    return torch.from_numpy(kept)[:, None, None] / (1 - _DROPOUT)
