"""A trained dense head: from photos to a grid of outputs for each."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from myna.features.patches import PatchFeatures, Resized
from myna.learners.dense.head import DenseHead
from myna.state import saved_as
from myna.uncertainty.calibration import without_noise


@saved_as("dense")
@dataclass(frozen=True, eq=False)
class DensePredictor:
    weights: dict[str, np.ndarray]
    fine: bool
    patches: int
    noisy: bool
    mirror_zoom: float | None  # Of test-time augmentation: a mirrored copy, whose patches cut the photo elsewhere.
    _heads: dict[str, DenseHead] = field(default_factory=dict, init=False)  # By device.

    def head(self) -> DenseHead:
        return DenseHead.from_arrays(self.weights, self.fine)

    @property
    def copies(self) -> list[tuple[float, bool]]:
        """The patches of each, and whether it is mirrored."""
        return [(self.patches, False)] + ([(self.patches * self.mirror_zoom**2, True)] if self.mirror_zoom else [])

    def merge(self, *outputs: Tensor) -> Tensor:
        """From the head's outputs for each of the copies. Export traces this."""
        if self.noisy:
            outputs = tuple(without_noise(x.permute(1, 2, 0), int(x.shape[0]) - 1).permute(2, 0, 1) for x in outputs)
        if not self.mirror_zoom:
            return outputs[0]
        plain, mirrored = outputs
        return (
            torch.nn.functional.interpolate(plain[None], mirrored.shape[1:], mode="bilinear")[0] + mirrored.flip(-1)
        ) / 2

    def __call__(self, features: PatchFeatures, description: str | None = "Embedding photos") -> Iterator[np.ndarray]:
        """Outputs × rows × columns for each photo, one at a time."""
        device = features.device
        head = self._heads.get(device) or self._heads.setdefault(device, self.head().to(device))
        inputs = [Resized.of(photo, *copy) for photo in features.photos for copy in self.copies]
        outputs = (head.run(*embedded) for embedded in features.embed(inputs, description))
        return (self.merge(*copies).numpy() for copies in zip(*[outputs] * len(self.copies), strict=True))
