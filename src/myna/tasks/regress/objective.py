"""What a regressor learns from: transformed targets, and its loss."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from myna import losses, ranks
from myna.config import Config
from myna.data.splits import FOLDS, assign_folds
from myna.data.targets import Numbers
from myna.learners.base import ExampleObjective
from myna.tasks.regress.point_mass import PointMass, common_value
from myna.tasks.regress.transform import TargetTransform, clip_bounds
from myna.text import count, plural
from myna.training.custom_loss import CustomLoss
from myna.uncertainty.variance import FEWEST_EXAMPLES, surprise_nats

_BETA = 0.5  # Without it, a network calls what is hard noisy, and stops learning it.


@dataclass(frozen=True, eq=False)
class NumberObjective(ExampleObjective):
    numbers: Numbers
    transform: TargetTransform
    unit: str
    config: Config
    custom_loss: CustomLoss | None = None
    clipped: bool = True  # Whether wild targets are learned at the clip bounds.

    @cached_property
    def standard(self) -> np.ndarray:
        return self.transform.to_standard(self.numbers.values)

    @cached_property
    def targets(self) -> np.ndarray:
        return self.standard.clip(*clip_bounds(self.standard)) if self.clipped else self.standard

    @cached_property
    def point_mass(self) -> PointMass | None:
        values = self.numbers.values
        if (value := common_value(values)) is None or self.config.loss not in ("gaussian", "mse"):
            return None  # The other losses are not after the mean.
        side = int(value == values.min()) - int(value == values.max())
        return PointMass(value, float(self.transform.to_standard(np.array(value))), side)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows])

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.numbers), np.float32)

    @property
    def initial_bias(self) -> np.ndarray:
        return np.zeros(2, np.float32)

    @property
    def learns_variance(self) -> bool:
        return self.config.loss in ("gaussian", "laplace")

    def folds(self, groups: np.ndarray, seed: int, has_test_split: bool) -> np.ndarray:
        """Stratified by the size of the value, unless groups are so large that a whole stratum would be in one fold."""
        values, strata = self.numbers.values, min(max(len(groups) // (4 * FOLDS), 1), 10)
        folds = assign_folds(np.argsort(np.argsort(values, kind="stable")) * strata // len(values), groups, seed)
        return folds if folds.min() >= 0 else assign_folds(np.zeros(len(values), int), groups, seed)

    def loss(self, outputs: Tensor, rows: Tensor, weights: Tensor | None, epoch: int) -> dict[str, Tensor]:
        name, (mean, log_variance) = self.config.loss_name, outputs.unbind(2)
        target = torch.from_numpy(self.targets)[rows].float().to(outputs.device)[:, None].expand_as(mean)
        if self.custom_loss:
            counted = torch.ones_like(target, dtype=torch.bool) if weights is None else weights > 0
            value = self.custom_loss(mean[counted], target[counted])
        elif name == "gaussian":
            # A line search needs the loss's own gradient. With a beta of 1, no rare large target counts for less.
            beta = 0.0 if self.config.optimizer == "lbfgs" else 1.0 if self.point_mass else _BETA
            value = losses.gaussian_nll(mean, target, log_variance.clamp(-14, 8), beta=beta, sample_weight=weights)
        elif name == "laplace":
            value = losses.laplace_nll(mean, target, log_variance.clamp(-14, 8) / 2, sample_weight=weights)
        else:
            value = getattr(losses, f"{name}_loss")(mean, target, sample_weight=weights)
        return {name: value}

    def surprise(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        learned = self.learns_variance and not self.point_mass
        return surprise_nats(outputs, self.targets[rows], learned, robust=not self.point_mass) / math.log(2)

    def review(self, outputs: np.ndarray, rows: np.ndarray, may_refit: bool) -> tuple[Self, bool]:
        """Wild targets are learned as they are if held-out outputs show that the inputs foretell them."""
        wild = (self.targets != self.standard)[rows]
        foretold = outputs[wild, :, 0].mean(1) / self.targets[rows[wild]] > 0.5
        if wild.any() and ranks.by_first(lambda: bool(foretold.mean() > 0.5)):
            return replace(self, clipped=False), True
        return self, False

    def remarks(self, folds: np.ndarray, held_out: np.ndarray) -> Iterator[str]:
        if self.transform.softness:
            yield f"'{self.numbers.name}' is skewed, so it was learned on a log scale. Results are in its own units."
        if len(held_out) < FEWEST_EXAMPLES:
            yield f"Only {count(len(held_out), self.unit)} can be held out, too few to vouch for the intervals."

    def info(self) -> dict[str, Any]:
        return {plural(self.unit): len(self.numbers)}
