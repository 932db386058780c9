"""What the two ways of fitting a classifier share: their targets, their loss and their result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.models.backbone import Backbone
from myna.tasks.classify.classifier import Head
from myna.training.loop import Objective, Rows


@dataclass(frozen=True)
class Targets:
    """A row for each photo that may be learned from."""

    class_count: int
    labels: np.ndarray
    weights: np.ndarray  # With a mean of 1.
    folds: np.ndarray


@dataclass(frozen=True)
class Fit:
    backbone: Backbone
    head: Head
    features: np.ndarray  # Of unit length, for every row.
    trained_on: np.ndarray  # The rows that the head learned from.
    held_out: np.ndarray  # The rows that have logits from a model that never saw them.
    held_out_logits: np.ndarray
    chosen: dict[str, Any]


def objective(
    loss: str,
    logits: Callable[[Rows], Tensor],
    labels: np.ndarray,
    weights: np.ndarray,
    device: str,
    penalty: Callable[[], Tensor] | None = None,
) -> Objective:
    all_labels, all_weights = torch.tensor(labels, device=device), torch.tensor(weights, device=device)
    weighted = bool((weights != 1).any())

    def loss_of(rows: Rows, normalizer: float) -> Tensor:
        scores, target = logits(rows), all_labels[rows]
        weight = all_weights[rows] if weighted else None
        if loss == "mse":  # Of the raw outputs, which keeps it convex. The temperature makes them probabilities.
            one_hot = torch.zeros_like(scores).scatter_(1, target[:, None], 1)
            weight = None if weight is None else weight[:, None].expand_as(scores)
            return losses.mse_loss(scores, one_hot, sample_weight=weight, normalizer=normalizer)
        if loss == "focal":
            return losses.focal_loss(scores, target, sample_weight=weight, normalizer=normalizer)
        return losses.cross_entropy(scores, target, sample_weight=weight, normalizer=normalizer)

    return Objective(loss_of, torch.tensor(weights), penalty)
