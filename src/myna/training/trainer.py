"""What a task is given to train with, and how the user's options bear on a stage of training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from myna.config import Config
from myna.console import log
from myna.features.backbones.encoder import has_bfloat16
from myna.training.checkpoints import Checkpoints
from myna.training.custom_loss import OwnLoss
from myna.training.loop import History, Objective, Plan, fit
from myna.training.optimisers import AdamW, Lbfgs, Muon, Optimiser, ParamGroup, Sgd

_SGD_GAIN = 15  # Its usual learning rates over AdamW's.
_FULL_BATCH_STEPS = 200
_FROZEN_DEPTH, _LOWEST_SHARE = 0.25, 0.1


@dataclass(frozen=True)
class Trainer:
    settings: Config
    device: str
    checkpoints: Checkpoints | None = None
    own_loss: OwnLoss | None = None

    def frozen_stage(self) -> "Trainer":
        return replace(self, settings=self.settings.for_frozen_stage())

    @property
    def is_full_batch(self) -> bool:
        return self.settings.optimizer in ("gd", "lbfgs")

    def autocast(self, wanted: bool = True) -> torch.autocast:
        enabled = wanted and has_bfloat16(self.device)
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=enabled)

    def plan(self, usual: Plan) -> Plan:
        """A stage's usual plan, with what the user chose in place of Myna's choices."""
        settings, usual = self.settings, replace(usual, seed=self.settings.seed)
        if self.is_full_batch:
            return replace(usual, epochs=settings.epochs or max(usual.epochs, _FULL_BATCH_STEPS), batch_size=None)
        return replace(
            usual, epochs=settings.epochs or usual.epochs, batch_size=settings.batch_size or usual.batch_size
        )

    def fit(self, objective: Objective, groups: Sequence[ParamGroup], usual_lr: float, plan: Plan) -> History:
        """`usual_lr` is for AdamW, or for Muon where a group is orthogonal."""
        return fit(objective, self._optimiser(groups, usual_lr), plan, self.checkpoints)

    def _optimiser(self, groups: Sequence[ParamGroup], usual_lr: float) -> Optimiser:
        name, lr = self.settings.optimizer, self.settings.lr
        if name == "lbfgs":
            return Lbfgs([parameter for group in groups for parameter in group.parameters], tolerance=1e-7)
        if name in ("sgd", "gd"):
            return Sgd(groups, lr or _SGD_GAIN * usual_lr)
        if any(group.orthogonal for group in groups):
            return Muon(groups, lr or usual_lr, has_bfloat16(self.device))
        return AdamW(groups, lr or usual_lr)


def unfreeze(network: nn.Module) -> list[ParamGroup]:
    """Early layers suit any photo, so the first stay as they are, which saves time too, and the next learn slowly."""
    parameters = list(network.parameters())
    for module in network.modules():
        if hasattr(module, "fused_attn") and parameters[0].is_cpu:  # There, plain products save a quarter of a step.
            module.fused_attn = False  # type: ignore[assignment]
    groups = []
    for depth, parameter in ((i / len(parameters), p) for i, p in enumerate(parameters, 1)):
        if parameter.requires_grad_(depth > _FROZEN_DEPTH).requires_grad:
            groups.append(ParamGroup([parameter], _LOWEST_SHARE ** (1 - depth), 0.05 * (parameter.ndim > 1)))
    return groups


def say_finetuning(kept: bool, measure: str, frozen: float, finetuned: float) -> dict[str, Any]:
    log(
        f"Held-out {measure} is {frozen:.3f} frozen and {finetuned:.3f} fine-tuned, "
        f"so the run keeps the {'fine-tuned' if kept else 'frozen'} model."
    )
    return {"kept": kept, "measure": measure, "frozen": frozen, "finetuned": finetuned}


def curves(title: str, history: History, judged: str = "") -> list[dict[str, Any]]:
    """A stage's history, for metrics.json."""
    lines = [
        (f"{title}: loss", "loss", "training", history.losses),
        (f"{title}: {judged}", judged, "held out", history.scores),
    ]
    return [
        {
            "title": heading,
            "x": "epoch",
            "y": y,
            "log_x": False,
            "lines": {name: [[round(v, 5) for v in p] for p in points]},
        }
        for heading, y, name, points in lines
        if len(points) > 1
    ]
