"""What a task asks of each example, and what any way of fitting it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from myna.features.backbones.backbone import Backbone
from myna.learners.linear import LinearHead
from myna.learners.mlp_network import EnsembleHead
from myna.training.loop import Terms

Head = LinearHead | EnsembleHead


class Question(Protocol):
    """The arrays have a row for each example that may be learned from. Outputs are rows × members × `outputs`."""

    @property
    def weights(self) -> np.ndarray: ...

    @property
    def folds(self) -> np.ndarray: ...

    @property
    def initial_bias(self) -> np.ndarray:
        """The outputs of a model that has not seen the example."""

    def loss(self, outputs: Tensor, rows: Tensor, weights: Tensor | None, epoch: int) -> Terms:
        """`weights` are rows × members, if any is not 1."""

    def bits(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        """The mean surprise of those rows' answers, once the outputs are calibrated on them."""


@dataclass(frozen=True)
class Fit:
    backbone: Backbone | None
    head: Head
    trained_on: np.ndarray  # The rows that the head learned from.
    held_out: np.ndarray  # The rows that have outputs from members that never saw them.
    held_out_outputs: np.ndarray
    facts: dict[str, Any]
    without_first_fold: Callable[[], Head] | None = None  # Where fine-tuning starts, so that this fold can judge it.
