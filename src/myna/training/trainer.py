"""What a learner trains with: the user's options, the device and the checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from myna.config import Config
from myna.features.backbones.encoder import has_bfloat16
from myna.training.checkpoints import Checkpoints
from myna.training.loop import History, Problem, Schedule, fit
from myna.training.optimisers import AdamW, Lbfgs, Muon, Optimiser, ParamGroup, Sgd

_SGD_GAIN = 15  # Its usual learning rates over AdamW's.
_FULL_BATCH_STEPS = 200
_FROZEN_DEPTH, _LOWEST_SHARE = 0.25, 0.1


@dataclass(frozen=True)
class Trainer:
    config: Config
    device: str
    checkpoints: Checkpoints | None = None

    def frozen_stage(self) -> "Trainer":
        return replace(self, config=self.config.for_frozen_stage())

    def autocast(self, wanted: bool = True) -> torch.autocast:
        enabled = wanted and has_bfloat16(self.device)
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=enabled)

    def schedule(self, usual: Schedule) -> Schedule:
        """A stage's usual schedule, with what the user chose in place of Myna's choices."""
        config, usual = self.config, replace(usual, seed=self.config.seed)
        if config.is_full_batch:
            return replace(usual, epochs=config.epochs or max(usual.epochs, _FULL_BATCH_STEPS), batch_size=None)
        return replace(usual, epochs=config.epochs or usual.epochs, batch_size=config.batch_size or usual.batch_size)

    def fit(self, problem: Problem, groups: Sequence[ParamGroup], usual_lr: float, schedule: Schedule) -> History:
        """`usual_lr` is for AdamW, or for Muon where a group is orthogonal."""
        return fit(problem, self._optimiser(groups, usual_lr), schedule, self.checkpoints)

    def _optimiser(self, groups: Sequence[ParamGroup], usual_lr: float) -> Optimiser:
        name, lr = self.config.optimizer, self.config.lr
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


def learning_curves(
    title: str, history: History, measure: str, sign: int = 1, kept: Sequence[float] = ()
) -> list[dict[str, Any]]:
    """A stage's history, for metrics.json. `kept` are the epochs of the weights that stay, if not the loop's choice."""
    kept = kept or [history.scores[-1 - history.since_best][0] if history.scores else history.losses[-1][0]]
    scores = [[epoch, sign * loss] for epoch, loss in history.scores]
    return [
        {"title": f"{title}: {y}", "x": "epoch", "y": y, "log_x": False, "kept": sorted({round(x, 5) for x in kept})}
        | {"lines": {name: [[round(value, 5) for value in point] for point in points]}}
        for y, name, points in (("loss", "training", history.losses), (measure, "held out", scores))
        if len(points) > 1
    ]
