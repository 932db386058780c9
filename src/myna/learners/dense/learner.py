"""The two ways of training on crops: a head on a frozen backbone's features, or a whole network on pixels."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from myna.console import count, log, progress
from myna.data.dataset import Example
from myna.data.images.scan import attempt, in_threads
from myna.errors import InputError
from myna.features.backbones.backbone import PATCH_CNN, Backbone, Spec
from myna.features.backbones.networks import new_network, seeded, to_backbone
from myna.features.backbones.patch_encoder import STEPS_PER_STD, PatchNetwork
from myna.features.disk_store import DiskStore
from myna.features.patches import View, ViewEmbedder
from myna.learners.dense.crops import STORED_ZOOM, Crop, Crops
from myna.learners.dense.head import DenseHead
from myna.learners.dense.plan import CROP, Schedule
from myna.tasks.dense.task import Learner
from myna.training.loop import History, Objective, Plan
from myna.training.optimisers import ParamGroup
from myna.training.trainer import Trainer, unfreeze

Judge = Callable[[Backbone, DenseHead], float]
_Seen = tuple[View, np.ndarray, np.ndarray | None]  # With its pixels and its features.

_DROPOUT = 0.25
_MUON_LR, _MUON_GAIN = 0.01, 5  # The second is over AdamW's.
_BACKBONE_LR, _HEAD_SHARE = 1e-4, 30


@dataclass(frozen=True)
class Fitter:
    training: Sequence[Example]
    learner: Learner
    schedule: Schedule
    deep_range: tuple[float, float] | None
    problems: dict[str, str]  # Gets the reason for each photo that cannot be read, by its name.

    def fit_head(self, embedder: ViewEmbedder, trainer: Trainer) -> tuple[DenseHead, History]:
        views = self.schedule.views_of(self.training)
        plan = trainer.plan(Plan(self.schedule.epochs, 8, at_once=32, description="Training"))
        _say_plan("Training", plan, self.schedule.crops(CROP), f"{count(self.schedule.views, 'view')} of each photo")
        with DiskStore() as store:
            crops, blocks = Crops(store, plan.seed, CROP, augmented=False), embedder.blocks(views, self.problems, True)
            self._fill(crops, ((e.view, e.pixels, e.features) for block in blocks for e in block), views)
            head = self._new_head(*crops.standardisation(), trainer)

            def forward(places: list[Crop]) -> Tensor:
                inputs = crops.features(places), crops.pixels(places), _dropout(places, len(head.gain))
                return head(*(tensor.to(trainer.device) for tensor in inputs))

            goal = self._objective(crops, forward, self.schedule.crops(CROP), trainer)
            return head, trainer.fit(goal, _groups(trainer, head), _usual_lr(trainer), plan)

    def from_scratch(self, judge: Judge | None, trainer: Trainer) -> tuple[Backbone, DenseHead, History]:
        settings = trainer.settings
        shape = {"hidden": settings.widths, "activation": settings.activation or "relu"}
        spec = Spec("none", PATCH_CNN, size=0, arguments=shape)
        with seeded(settings.seed):
            network = PatchNetwork(to_backbone(spec, new_network(spec))).to(trainer.device).requires_grad_()
        width = network.network.width
        head = self._new_head(np.zeros(width), np.full(width, 1 / STEPS_PER_STD), trainer)
        plan = Plan(2 * self.schedule.epochs, 8, at_once=32, validations=4, patience=3, description="Training")
        return self._fit_whole(
            network, head, _groups(trainer, head, network), _usual_lr(trainer), CROP, plan, judge, trainer
        )

    def finetune(
        self, backbone: Backbone, head: DenseHead, judge: Judge | None, trainer: Trainer
    ) -> tuple[Backbone, DenseHead, History]:
        network = PatchNetwork(backbone).to(trainer.device)
        head = DenseHead.from_arrays(head.arrays(), head.fine).to(trainer.device)
        share = _HEAD_SHARE * _usual_lr(trainer) / _MUON_LR
        groups = unfreeze(network) + [g._replace(share=g.share * share) for g in _groups(trainer, head)]
        side, epochs = self.schedule.finetuning
        plan = Plan(epochs, 4, at_once=4, validations=3, description="Fine-tuning")
        return self._fit_whole(network, head, groups, _BACKBONE_LR, side, plan, judge, trainer)

    def _fit_whole(
        self,
        network: PatchNetwork,
        head: DenseHead,
        groups: list[ParamGroup],
        lr: float,
        side: int,
        plan: Plan,
        judge: Judge | None,
        trainer: Trainer,
    ) -> tuple[Backbone, DenseHead, History]:
        plan = trainer.plan(plan)
        _say_plan(str(plan.description), plan, self.schedule.crops(side), "the whole network, with augmentation")
        views = [View.of(example, self.schedule.patches * STORED_ZOOM**2) for example in self.training]
        with DiskStore() as store:
            crops = Crops(store, plan.seed, side, augmented=True)
            self._fill(crops, self._decode(views), views)

            def forward(places: list[Crop]) -> Tensor:
                pixels = crops.pixels(places).to(trainer.device)
                return head(network(pixels, (side, side)), pixels, _dropout(places, len(head.gain)).to(trainer.device))

            goal = self._objective(crops, forward, self.schedule.crops(side), trainer)
            if judge:
                goal = replace(goal, judge=lambda: -judge(to_backbone(network.spec, network.network), head))
            history = trainer.fit(goal, groups, lr, plan)
        scores = [[epoch, -score] for epoch, score in history.scores]
        return to_backbone(network.spec, network.network), head, replace(history, scores=scores)

    def _decode(self, views: list[View]) -> Iterator[_Seen]:
        photos = in_threads(lambda view: attempt(lambda _: view.pixels(self.deep_range), view.example), views)
        with progress("Reading photos", len(views)) as advance:
            for view, pixels in zip(views, photos, strict=True):
                if isinstance(pixels, str):
                    self.problems[view.example.name] = pixels
                else:
                    yield view, pixels, None
                advance(1)

    def _fill(self, crops: Crops, seen: Iterable[_Seen], views: list[View]) -> None:
        for view, pixels, features in seen:
            crops.add(pixels, self.learner.truth(view, crops.store), features)
            if len(crops) == 1:
                crops.store.check_room(
                    crops.store.size * sum(v.rows * v.columns for v in views) / view.rows / view.columns
                )
        if not len(crops):
            raise InputError(f"No training photo can be read, such as {self.training[0].path}.")

    def _new_head(self, centre: np.ndarray, gain: np.ndarray, trainer: Trainer) -> DenseHead:
        head = DenseHead.seeded(len(centre), self.learner.outputs, self.learner.model.fine, trainer.settings.seed)
        head.centre[:], head.gain[:] = torch.from_numpy(centre), torch.from_numpy(gain)
        self.learner.start(head)
        return head.to(trainer.device)

    def _objective(
        self, crops: Crops, forward: Callable[[list[Crop]], Tensor], per_epoch: int, trainer: Trainer
    ) -> Objective:
        def in_mixed_precision(rows: Tensor, epoch: int) -> Tensor:
            with trainer.autocast():
                return forward(crops.draw(rows, epoch))

        return Objective(
            in_mixed_precision,
            lambda outputs, rows, epoch: self.learner.loss(outputs, crops.draw(rows, epoch), crops.store),
            torch.ones(per_epoch),
            memory=self.learner.memory,
        )


def _dropout(crops: list[Crop], features: int) -> Tensor:
    kept = np.stack([crop.rng.random(features, np.float32) for crop in crops]) > _DROPOUT
    return torch.from_numpy(kept)[:, None, None] / (1 - _DROPOUT)


def _usual_lr(trainer: Trainer) -> float:
    return _MUON_LR / _MUON_GAIN if trainer.settings.optimizer else _MUON_LR


def _groups(trainer: Trainer, *networks: nn.Module) -> list[ParamGroup]:
    named = [pair for network in networks for pair in network.named_parameters()]
    if trainer.settings.optimizer:
        return [ParamGroup([p for _, p in named])]
    hidden = [p for name, p in named if p.ndim > 1 and not name.startswith("out.")]
    others = [p for name, p in named if p.ndim == 1 or name.startswith("out.")]
    return [ParamGroup(hidden, decay=0.2, orthogonal=True), ParamGroup(others, 1 / _MUON_GAIN)]


def _say_plan(doing: str, plan: Plan, crops: int, detail: str) -> None:
    steps = plan.epochs * math.ceil(crops / (plan.batch_size or crops))
    log(f"{doing} for {count(plan.epochs, 'epoch')} ({count(steps, 'step')}): {detail}.")
