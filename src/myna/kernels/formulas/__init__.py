"""The mathematics of every loss, written once for all back ends, and the family of loop that each one needs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from myna.kernels.formulas import binary, boxes, distributions, labels, regression


class Formula(NamedTuple):
    family: str
    function: Callable[..., Any] | None = None  # None where the family has only one loss.
    limit: float | None = None  # If given, targets must lie between 0 and this.


FORMULAS = {
    "mse": Formula("pointwise", regression.mse),
    "l1": Formula("pointwise", regression.l1),
    "huber": Formula("pointwise", regression.huber),
    "gaussian": Formula("pointwise", regression.gaussian),
    "laplace": Formula("pointwise", regression.laplace),
    "poisson": Formula("pointwise", regression.poisson, math.inf),
    "binary_cross_entropy": Formula("pointwise", binary.binary_cross_entropy, 1.0),
    "weighted_binary_cross_entropy": Formula("pointwise", binary.weighted_binary_cross_entropy, 1.0),
    "binary_focal": Formula("pointwise", binary.binary_focal, 1.0),
    "iou": Formula("boxes", boxes.iou),
    "cross_entropy": Formula("labels", labels.cross_entropy),
    "focal": Formula("labels", labels.focal),
    "nll": Formula("picks"),
    "noisy": Formula("noisy"),
    "entropy": Formula("distribution", distributions.entropy),
    "soft_cross_entropy": Formula("soft_labels", distributions.soft_cross_entropy),
    "soft_focal": Formula("soft_labels", distributions.soft_focal),
    "kl": Formula("divergence", distributions.kl),
    "js": Formula("divergence", distributions.js),
    "label_overlap": Formula("label_overlap"),
    "soft_overlap": Formula("soft_overlap"),
    "sigmoid_overlap": Formula("sigmoid_overlap", limit=1.0),
}

# The families that are masked per element and not per row, that take class indices, and that give sums per class.
ELEMENTWISE = frozenset({"pointwise", "sigmoid_overlap"})
INDEXED = frozenset({"labels", "picks", "noisy", "label_overlap"})
OVERLAPS = frozenset({"label_overlap", "soft_overlap", "sigmoid_overlap"})
