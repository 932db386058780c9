"""How a segmenter learns: its targets and its loss."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.config import Config
from myna.data.annotations.scheme import IGNORED
from myna.data.dataset import Dataset
from myna.data.targets import Masks
from myna.errors import InputError
from myna.features.disk_store import DiskStore
from myna.features.patches import Resized
from myna.learners.dense.crops import Crop, Truth
from myna.messages import log
from myna.tasks.dense import DenseTask, ScoredObjective
from myna.text import some
from myna.threads import in_threads

_CELLS_PER_PATCH = 8
_ANCHORS = 6  # Per class and photo.
_LOSSES: dict[Any, Any] = {
    "dice-cross-entropy": losses.dice_cross_entropy,
    "cross-entropy": losses.cross_entropy,
    "focal": losses.focal_loss,
    "dice": losses.dice_loss,
    "jaccard": losses.jaccard_loss,
    "tversky": partial(losses.tversky_loss, alpha=0.3, beta=0.7),
    "lovasz": losses.lovasz_loss,
}


class MaskObjective(ScoredObjective):
    measure, fine, fewest_copies, mirror_zoom = "miou", True, 1, 1.2

    def __init__(self, task: DenseTask[Any], dataset: Dataset, config: Config) -> None:
        super().__init__(task, dataset, config)
        assert isinstance(dataset.targets, Masks)
        self.targets, self.classes = dataset.targets, dataset.targets.classes
        self.noisy = config.loss == "heteroscedastic"
        self._rng = np.random.default_rng(config.seed)
        measures = list(in_threads(self._measure, range(len(dataset)), "Measuring masks"))
        self.classes_in = [set(np.flatnonzero(areas).tolist()) for areas, _ in measures]
        areas, outlines = np.sum(measures, 0)
        present = areas > 0
        if present.sum() < 2:
            raise InputError(f"The training masks of {dataset.source} hold fewer than two classes.")
        if absent := [name for name, found in zip(self.classes, present, strict=True) if not found]:
            log(f"No training mask has these classes, so they cannot be learned: {some(absent)}.")
        self.sizes = (4 * areas / np.maximum(outlines, 1e-9))[present].tolist()  # For a square, its side.
        self.initial_bias = np.r_[0.5 * np.log(areas / areas.max() + 1e-4), [0.0] * self.noisy]

    def mask(self, row: int) -> np.ndarray:
        return self.targets.read(row, self.dataset.photos.items[row])

    def _measure(self, row: int) -> np.ndarray:
        """Each class's area and outline, in a photo of area 1."""
        mask = self.mask(row)
        step = max(round((mask.size / 2e6) ** 0.5), 1)
        mask = mask[::step, ::step] - IGNORED
        pairs = (mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1])
        edges = np.concatenate([side[a != b] for a, b in pairs for side in (a, b)])
        areas, outlines = (np.bincount(x, minlength=len(self.classes) + 1)[1:] for x in (mask.ravel(), edges))
        return np.stack([areas / mask.size, outlines / mask.size**0.5])

    def truth(self, row: int, resized: Resized, store: DiskStore) -> Truth:
        mask = self.mask(row)
        cells = resized.rows * _CELLS_PER_PATCH, resized.columns * _CELLS_PER_PATCH
        down, across = (
            ((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(cells, mask.shape, strict=True)
        )
        target = mask[np.ix_(down, across[::-1] if resized.mirrored else across)]
        coarse, anchors = target[1::2, 1::2], [np.empty((0, 4))]
        for k in np.flatnonzero(np.bincount(coarse.ravel() - IGNORED)[1:]):
            places = np.flatnonzero(coarse == k)
            y, x = np.divmod(self._rng.choice(places, _ANCHORS), coarse.shape[1])
            anchors.append(np.c_[np.full(_ANCHORS, k), y / 4, x / 4, np.full(_ANCHORS, len(places))])
        return Truth(store.add(target), np.concatenate(anchors))

    def loss(self, outputs: Tensor, crops: list[Crop]) -> dict[str, Tensor]:
        squares = np.full((len(crops), *outputs.shape[2:]), IGNORED, np.int16)
        for crop, square in zip(crops, squares, strict=True):
            crop.cut(crop.target, _CELLS_PER_PATCH, square)
        targets = torch.from_numpy(squares).to(outputs.device)
        if self.custom_loss:  # With the ignored value that torch's losses expect. They give NaN if nothing is left.
            labels = targets.long().where(known := targets != IGNORED, -100)
            value = self.custom_loss(outputs.float(), labels) if known.any() else 0 * outputs.sum()
        elif self.loss_name == "heteroscedastic":
            noise = torch.Generator(outputs.device).manual_seed(int(crops[0].rng.integers(2**62)))
            value = losses.heteroscedastic_cross_entropy(
                outputs[:, :-1], targets, outputs[:, -1], samples=10, generator=noise, ignore_index=IGNORED
            )
        else:
            value = _LOSSES[self.loss_name](outputs, targets, ignore_index=IGNORED)
        return {self.loss_name: value}
