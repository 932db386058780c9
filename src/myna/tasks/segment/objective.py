"""How a segmenter learns: its targets and its loss."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.console import log, progress, some
from myna.data.annotations.masks import IGNORED, read_mask
from myna.data.dataset import Dataset, Example
from myna.data.images.scan import in_threads
from myna.errors import InputError
from myna.features.disk_store import DiskStore
from myna.features.patches import View
from myna.learners.dense.crops import Crop, Truth
from myna.learners.dense.head import DenseHead
from myna.tasks.dense.task import DenseModel
from myna.tasks.segment.segmenter import Segmenter
from myna.training.loop import Terms
from myna.training.trainer import Trainer

_CELLS_PER_PATCH = 8
_ANCHORS = 6  # Per class and view.
_LOSSES: dict[Any, Any] = {
    "dice-cross-entropy": losses.dice_cross_entropy,
    "cross-entropy": losses.cross_entropy,
    "focal": losses.focal_loss,
    "dice": losses.dice_loss,
    "jaccard": losses.jaccard_loss,
    "tversky": partial(losses.tversky_loss, alpha=0.3, beta=0.7),
    "lovasz": losses.lovasz_loss,
}


class SegmentLearner:
    model: type[DenseModel] = Segmenter
    fewest_views = 1

    def __init__(self, dataset: Dataset, trainer: Trainer) -> None:
        assert dataset.scheme is not None
        self._scheme, self._kind, self._own_loss = dataset.scheme, trainer.settings.loss_name, trainer.own_loss
        self._rng = np.random.default_rng(trainer.settings.seed)
        self.classes = dataset.classes
        self.outputs = len(self.classes) + (self._kind == "heteroscedastic")
        self.memory: list[Tensor] = []
        self.labelling: Any = dataset.scheme.as_json()
        measures = []
        with progress("Measuring masks", len(dataset.examples)) as advance:
            for measure in in_threads(self._measure, dataset.examples):
                measures.append(measure)
                advance(1)
        self.classes_in = [set(np.flatnonzero(areas).tolist()) for areas, _ in measures]
        self._areas, outlines = np.sum(measures, 0)
        present = self._areas > 0
        if present.sum() < 2:
            raise InputError(f"The training masks of {dataset.root} hold fewer than two classes.")
        if absent := [name for name, found in zip(dataset.classes, present, strict=True) if not found]:
            log(f"No training mask has these classes, so they cannot be learned: {some(absent)}.")
        self.sizes = (4 * self._areas / np.maximum(outlines, 1e-9))[present].tolist()  # For a square, its side.

    def _measure(self, example: Example) -> np.ndarray:
        """Each class's area and outline, in a photo of area 1."""
        mask = read_mask(example, self._scheme)
        step = max(round((mask.size / 2e6) ** 0.5), 1)
        mask = mask[::step, ::step] - IGNORED
        pairs = (mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1])
        edges = np.concatenate([side[a != b] for a, b in pairs for side in (a, b)])
        areas, outlines = (np.bincount(x, minlength=len(self._scheme.classes) + 1)[1:] for x in (mask.ravel(), edges))
        return np.stack([areas / mask.size, outlines / mask.size**0.5])

    def start(self, head: DenseHead) -> None:
        assert head.out.bias is not None
        guess = np.r_[0.5 * np.log(self._areas / self._areas.max() + 1e-4), 0.0][: self.outputs]
        head.out.bias.data[:] = torch.from_numpy(guess).repeat(4)

    def truth(self, view: View, store: DiskStore) -> Truth:
        mask = read_mask(view.example, self._scheme)
        cells = view.rows * _CELLS_PER_PATCH, view.columns * _CELLS_PER_PATCH
        down, across = (
            ((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(cells, mask.shape, strict=True)
        )
        target = mask[np.ix_(down, across[::-1] if view.mirrored else across)]
        coarse, anchors = target[1::2, 1::2], [np.empty((0, 4))]
        for k in np.flatnonzero(np.bincount(coarse.ravel() - IGNORED)[1:]):
            places = np.flatnonzero(coarse == k)
            row, column = np.divmod(self._rng.choice(places, _ANCHORS), coarse.shape[1])
            anchors.append(np.c_[np.full(_ANCHORS, k), row / 4, column / 4, np.full(_ANCHORS, len(places))])
        return Truth(store.add(target), np.concatenate(anchors))

    def loss(self, outputs: Tensor, crops: list[Crop], store: DiskStore) -> Terms:
        squares = np.full((len(crops), *outputs.shape[2:]), IGNORED, np.int16)
        for crop, square in zip(crops, squares, strict=True):
            crop.cut(store, crop.target, _CELLS_PER_PATCH, square)
        targets = torch.from_numpy(squares).to(outputs.device)
        if self._own_loss:  # With the ignored value that torch's losses expect. They give NaN if nothing is left.
            known = targets != IGNORED
            value = (
                self._own_loss(outputs.float(), targets.long().where(known, -100)) if known.any() else 0 * outputs.sum()
            )
        elif self._kind == "heteroscedastic":
            noise = torch.Generator(outputs.device).manual_seed(int(crops[0].rng.integers(2**62)))
            value = losses.heteroscedastic_cross_entropy(
                outputs[:, :-1], targets, outputs[:, -1], samples=10, generator=noise, ignore_index=IGNORED
            )
        else:
            value = _LOSSES[self._kind](outputs, targets, ignore_index=IGNORED)
        return {self._kind: value}
