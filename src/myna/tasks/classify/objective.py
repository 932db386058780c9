"""What a classifier is asked, and its loss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.tasks.classify.classifier import pooled_logits
from myna.training.custom_loss import OwnLoss
from myna.training.loop import Terms
from myna.uncertainty.calibration import fit_temperature, log_probabilities, surprise_bits

_DRAWS = 16


@dataclass(frozen=True)
class WhichClass:
    class_count: int
    labels: np.ndarray
    weights: np.ndarray  # 0 for a label that is left out as probably wrong.
    folds: np.ndarray
    loss_name: str
    own_loss: OwnLoss | None = None
    fixed_noise: bool = False  # L-BFGS needs the same loss at every step.

    @property
    def initial_bias(self) -> np.ndarray:
        return np.zeros(self.class_count + (self.loss_name == "heteroscedastic"), np.float32)

    @cached_property
    def _targets(self) -> Tensor:
        return torch.from_numpy(self.labels)

    def loss(self, outputs: Tensor, rows: Tensor, weights: Tensor | None, epoch: int) -> Terms:
        target = self._targets[rows].to(outputs.device)[:, None].expand(outputs.shape[:2])
        if self.own_loss:
            counted = torch.ones_like(target, dtype=torch.bool) if weights is None else weights > 0
            value = self.own_loss(outputs[counted], target[counted])
        elif self.loss_name == "mse":  # Of the raw outputs, which keeps it convex. The temperature makes probabilities.
            one_hot = torch.zeros_like(outputs).scatter_(2, target[..., None], 1)
            weight = None if weights is None else weights[..., None].expand_as(outputs)
            value = losses.mse_loss(outputs, one_hot, sample_weight=weight) * self.class_count
        elif self.loss_name == "heteroscedastic":
            noise = torch.Generator(outputs.device).manual_seed(0 if self.fixed_noise else epoch * 7919 + int(rows[0]))
            value = losses.heteroscedastic_cross_entropy(
                outputs[..., :-1],
                target,
                outputs[..., -1],
                samples=_DRAWS,
                generator=noise,
                dim=-1,
                sample_weight=weights,
            )
        else:
            function = losses.focal_loss if self.loss_name == "focal" else losses.cross_entropy
            value = function(outputs, target, dim=-1, sample_weight=weights)
        return {self.loss_name: value}

    def bits(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        logits = pooled_logits(outputs, self.class_count)
        labels, weights = self.labels[rows], self.weights[rows] + 1e-12
        log_p = log_probabilities(logits, fit_temperature(logits, labels, weights))
        return float(np.average(surprise_bits(log_p, labels), weights=weights))
