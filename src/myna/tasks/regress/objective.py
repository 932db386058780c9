"""What a regressor is asked, and its loss."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.training.custom_loss import OwnLoss
from myna.training.loop import Terms
from myna.uncertainty.variance import fit_variances

_BETA = 0.5  # Without it, a network calls what is hard noisy, and stops learning it.


@dataclass(frozen=True)
class HowMuch:
    targets: np.ndarray  # In standard units.
    weights: np.ndarray
    folds: np.ndarray
    loss_name: str
    own_loss: OwnLoss | None = None
    beta: float = _BETA

    initial_bias = np.zeros(2, np.float32)

    @property
    def learns_variance(self) -> bool:
        return self.loss_name in ("gaussian", "laplace")

    @cached_property
    def _targets(self) -> Tensor:
        return torch.from_numpy(self.targets).float()

    def loss(self, outputs: Tensor, rows: Tensor, weights: Tensor | None, epoch: int) -> Terms:
        mean, log_variance = outputs.unbind(2)
        target = self._targets[rows].to(outputs.device)[:, None].expand_as(mean)
        if self.own_loss:
            counted = torch.ones_like(target, dtype=torch.bool) if weights is None else weights > 0
            value = self.own_loss(mean[counted], target[counted])
        elif self.loss_name == "gaussian":
            value = losses.gaussian_nll(mean, target, log_variance.clamp(-14, 8), beta=self.beta, sample_weight=weights)
        elif self.loss_name == "laplace":
            value = losses.laplace_nll(mean, target, log_variance.clamp(-14, 8) / 2, sample_weight=weights)
        else:
            value = getattr(losses, f"{self.loss_name}_loss")(mean, target, sample_weight=weights)
        return {self.loss_name: value}

    def bits(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        return fit_variances(outputs, self.targets[rows], self.learns_variance)[1] / math.log(2)
