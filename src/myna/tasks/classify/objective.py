"""What a classifier learns from: labels and weights, its loss, and an allowance for wrong labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from myna import losses, ranks
from myna.config import Config
from myna.data.splits import NEVER_HELD_OUT, assign_folds
from myna.learners.base import ExampleObjective
from myna.messages import option
from myna.tasks.classify.options import class_weights, recall_goal
from myna.text import count, plural, some
from myna.training.custom_loss import CustomLoss
from myna.uncertainty.calibration import fit_temperature, log_probabilities, pooled_logits, surprise_bits
from myna.uncertainty.conformal import FEWEST_EXAMPLES
from myna.uncertainty.label_noise import Noise, fit_noise

_DRAWS = 16


@dataclass(frozen=True, eq=False)
class ClassObjective(ExampleObjective):
    classes: list[str]
    labels: np.ndarray
    unit: str
    config: Config
    custom_loss: CustomLoss | None = None
    copies: float = 1.0  # The size of a typical example's group of near duplicates.
    noise: Noise = field(default_factory=Noise)
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # Rows whose labels are probably wrong.

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.classes, np.bincount(self.labels, minlength=len(self.classes)).tolist(), strict=True))

    def __getitem__(self, rows: np.ndarray) -> Self:
        weights = class_weights(self.config.class_weight, self.counts) or None  # Some class may have no rows left.
        config = replace(self.config, class_weight=weights)
        return replace(self, labels=self.labels[rows], config=config, left_out=self.left_out[:0])

    @cached_property
    def weights(self) -> np.ndarray:
        by_name = class_weights(self.config.class_weight, self.counts)
        weights = np.array([by_name.get(name, 1) for name in self.classes], np.float32)[self.labels]
        weights /= weights.mean()
        weights[self.left_out] = 0
        return weights

    @property
    def initial_bias(self) -> np.ndarray:
        return np.zeros(len(self.classes) + (self.config.loss == "heteroscedastic"), np.float32)

    def strata(self, examples: int) -> np.ndarray:
        return self.labels

    def folds(self, groups: np.ndarray, seed: int, has_test_split: bool) -> np.ndarray:
        return assign_folds(self.labels, groups, seed)

    def loss(self, outputs: Tensor, rows: Tensor, weights: Tensor | None, epoch: int) -> dict[str, Tensor]:
        name = self.config.loss_name
        target = torch.from_numpy(self.labels)[rows].to(outputs.device)[:, None].expand(outputs.shape[:2])
        if self.custom_loss:
            counted = torch.ones_like(target, dtype=torch.bool) if weights is None else weights > 0
            value = self.custom_loss(outputs[counted], target[counted])
        elif name == "mse":  # Of the raw outputs, which keeps it convex. The temperature makes probabilities.
            one_hot = torch.zeros_like(outputs).scatter_(2, target[..., None], 1)
            weight = None if weights is None else weights[..., None].expand_as(outputs)
            value = losses.mse_loss(outputs, one_hot, sample_weight=weight) * len(self.classes)
        elif name == "heteroscedastic":
            noise = torch.Generator(outputs.device).manual_seed(epoch * 7919 + int(rows[0]))
            logits, log_variance = outputs[..., :-1], outputs[..., -1]
            value = losses.heteroscedastic_cross_entropy(
                logits, target, log_variance, samples=_DRAWS, generator=noise, dim=-1, sample_weight=weights
            )
        else:
            function = losses.focal_loss if name == "focal" else losses.cross_entropy
            value = function(outputs, target, dim=-1, sample_weight=weights)
        return {name: value}

    def surprise(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        logits = pooled_logits(outputs, len(self.classes))
        labels, weights = self.labels[rows], self.weights[rows] + 1e-12
        log_p = log_probabilities(logits, fit_temperature(logits, labels, weights))
        return surprise_bits(log_p, labels) * weights / weights.mean()

    def review(self, outputs: np.ndarray, rows: np.ndarray, may_refit: bool) -> tuple[Self, bool]:
        """Where many labels are plainly wrong, fit again without them."""
        logits, labels = pooled_logits(outputs, len(self.classes)), self.labels[rows]

        def inspect() -> tuple[Noise, np.ndarray]:
            noise = fit_noise(logits, labels)
            # A table's outcome is often a matter of chance, which nothing can tell from wrong labels.
            is_evident = noise.is_evident and self.unit != "row" and not self.config.trust_labels
            wrong = rows[noise.worst_labels(logits, labels)] if is_evident and may_refit else rows[:0]
            return replace(noise, is_evident=is_evident or self.noise.is_evident), wrong

        noise, wrong = ranks.by_first(inspect)
        return replace(self, noise=noise, left_out=wrong if len(wrong) else self.left_out), len(wrong) > 0

    def remarks(self, folds: np.ndarray, held_out: np.ndarray) -> Iterator[str]:
        unit, goal = self.unit, self.recall_goal
        if self.noise.is_evident:
            left_out = f"leaves out {len(self.left_out):,} and " * (len(self.left_out) > 0)
            yield (
                f"About {self.noise.rate:.0%} of the labels look wrong, so Myna {left_out}calibrates for the true "
                f"classes. If the outcome really is partly random, pass {option('trust_labels', True)}."
            )
        if len(held_out) and (lonely := np.setdiff1d(self.labels, self.labels[folds != NEVER_HELD_OUT]).tolist()):
            yield f"Too few separate {unit}s to hold any out: {some(self.classes[i] for i in lonely)}."
        if len(held_out) < FEWEST_EXAMPLES:
            yield (
                f"With {count(len(held_out), unit)} held out, prediction sets hold every label: "
                f"a 95% promise needs {FEWEST_EXAMPLES}."
            )
        if goal:
            cases = int(np.isin(self.labels[held_out], [self.classes.index(name) for name in goal[0]]).sum())
            if (cases + 1) * (1 - goal[1]) < 1 - 1e-9:
                needed = f"{math.ceil(1 / (1 - goal[1]) - 1 - 1e-9):,}" if goal[1] < 1 else "infinitely many"
                yield (
                    f"The alert catches all {count(cases, f'held-out {unit}')} of {some(goal[0])}. Expect it to catch "
                    f"{cases / (cases + 1) or 1:.1%} of new ones: a promise of {100 * goal[1]:g}% takes {needed}."
                )

    @cached_property
    def recall_goal(self) -> tuple[tuple[str, ...], float] | None:
        return recall_goal(self.config.recall, self.counts)

    def info(self) -> dict[str, Any]:
        return {
            plural(self.unit): self.counts,
            "class_weights": class_weights(self.config.class_weight, self.counts),
            "noise": self.noise.rate if self.noise.is_evident else None,
            "left_out": len(self.left_out),
        }
