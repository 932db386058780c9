"""What a task on a grid of features gives the dense learner."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from myna.features.disk_store import DiskStore
from myna.features.patches import Resized
from myna.learners.base import Objective
from myna.learners.dense.crops import Crop, Truth
from myna.learners.dense.plan import hold_out


class DenseObjective(Objective):
    sign = -1
    fine: ClassVar[bool]  # See DenseHead.
    fewest_copies: ClassVar[int]  # Of each photo, mirrored and zoomed, to learn from.
    mirror_zoom: ClassVar[float | None] = None  # See DensePredictor.
    classes: list[str]
    initial_bias: np.ndarray  # For each of a cell's outputs.
    noisy: bool = False  # Whether the last of those is the log-variance of a noise on the others.
    sizes: list[float]  # See `choose_plan`.
    classes_in: list[set[int]]  # For each photo.
    memory: Sequence[Tensor] = ()  # See Problem.

    @abstractmethod
    def truth(self, row: int, resized: Resized, store: DiskStore) -> Truth: ...

    @abstractmethod
    def loss(self, outputs: Tensor, crops: list[Crop]) -> dict[str, Tensor]: ...

    def folds(self, groups: np.ndarray, seed: int, has_test_split: bool) -> np.ndarray:
        return hold_out(groups, self.classes_in, has_test_split, seed)
