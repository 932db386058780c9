"""How a detector learns: which cells answer for which box, and the loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.config import Config
from myna.data.dataset import Dataset
from myna.data.targets import Objects
from myna.errors import InputError
from myna.features.disk_store import DiskStore
from myna.features.patches import Resized
from myna.learners.dense.crops import Crop, Truth
from myna.tasks.dense import DenseTask, ScoredObjective
from myna.tasks.detect.boxes import CELLS_PER_PATCH, decode, pairwise_iou

_CELLS_PER_BOX = 10
_FOCUS = 1.5
_BOX_WEIGHT = 1.25


class BoxObjective(ScoredObjective):
    measure, fine = "map", False
    fewest_copies = 2  # A few boxes tell far less of a photo than a mask does.

    def __init__(self, task: DenseTask[Any], dataset: Dataset, config: Config) -> None:
        super().__init__(task, dataset, config)
        assert isinstance(dataset.targets, Objects)
        self.targets, self.classes_in = dataset.targets, []
        sizes: dict[int, list[float]] = {}
        for row, photo in enumerate(dataset.photos):
            boxes = self.targets.boxes(row, photo, self.targets.names)
            xyxy, labels = boxes.xyxy[~boxes.ignored], boxes.labels[~boxes.ignored].tolist()
            self.classes_in.append(set(labels))
            for label, area in zip(labels, ((xyxy[:, 2:] - xyxy[:, :2]) / photo.size).prod(1), strict=True):
                sizes.setdefault(label, []).append(area**0.5)
        if not sizes:
            raise InputError(f"{dataset.source} has no box to train on.")
        self.classes = [name for k, name in enumerate(self.targets.names) if k in sizes]
        self.sizes = [float(np.median(found)) for found in sizes.values()]
        self.initial_bias = np.array([-4.5] * len(self.classes) + [1.0] * 4 + [0.0] * 4)  # Most cells are background.
        self.memory = [torch.zeros(())]  # The usual mass of a batch's targets.

    def truth(self, row: int, resized: Resized, store: DiskStore) -> Truth:
        """Rows of (x1, y1, x2, y2, class, ignored), in cells."""
        # A class that is never learned has only ignored boxes, which still excuse their cells.
        boxes = self.targets.boxes(row, resized.photo, list(dict.fromkeys([*self.classes, *self.targets.names])))
        shares, grid = boxes.xyxy / np.tile(resized.photo.size, 2), np.array([resized.columns, resized.rows] * 2)
        if resized.mirrored:
            shares[:, [0, 2]] = 1 - shares[:, [2, 0]]
        x, y = ((shares[:, :2] + shares[:, 2:]) / 2 * grid[:2]).T
        labels = boxes.labels * (boxes.labels < len(self.classes))
        weights = np.full(len(x), max(len(x), 1) ** -0.5)  # One crop of a crowd covers many.
        target = np.c_[shares * grid * CELLS_PER_PATCH, labels, boxes.ignored].astype(np.float32)
        return Truth(target, np.c_[labels, y, x, weights][~boxes.ignored])

    def loss(self, outputs: Tensor, crops: list[Crop]) -> dict[str, Tensor]:
        logits, rough, boxes, centres = decode(outputs)
        truths = _gather(crops).to(outputs.device)
        with torch.no_grad():
            quality, matched, counted = _assign(logits, boxes, centres, truths, outputs.shape[-1])
            filled = torch.tensor([crop.filled[::-1] for crop in crops], device=outputs.device)
            counted &= (centres < CELLS_PER_PATCH * filled[:, None]).all(-1)
            targets = torch.zeros_like(logits).scatter_(2, matched[..., 4:5].long(), quality[..., None])
            # A running mean, or a batch with one box would weigh as much as a batch with a hundred.
            mass = max(float(quality.sum()), 1.0)
            self.memory[0].fill_(0.9 * (float(self.memory[0]) or mass) + 0.1 * mass)
        scale: Any = {"normalizer": float(self.memory[0])}
        found = losses.binary_focal_loss(logits, targets, gamma=_FOCUS, sample_weight=counted, **scale)
        # Both the rough and the corrected box are to fit, in the few cells that have a box.
        chosen = (quality > 0).nonzero(as_tuple=True)
        both, true = torch.stack([rough[chosen], boxes[chosen]]), matched[chosen][:, :4].expand(2, -1, -1)
        scale["sample_weight"] = quality[chosen].expand(2, -1)
        if self.custom_loss:
            placed = self.custom_loss(both.flatten(0, 1), true.flatten(0, 1))
        elif self.loss_name == "mse":  # In units of the true box's size, as the IoU losses are.
            size = (true[..., 2:] - true[..., :2]).clamp(min=1).repeat(1, 1, 2)
            placed = losses.mse_loss(both / size, true / size, **scale)
        else:
            placed = losses.iou_loss(both, true, kind=self.loss_name, **scale)
        return {"focal": found, self.loss_name: _BOX_WEIGHT * placed}


def _gather(crops: list[Crop]) -> Tensor:
    """The boxes that touch each crop, in its own cells. Padding lies far outside."""
    visible = []
    for crop in crops:
        boxes = crop.target - np.array([crop.left, crop.top] * 2 + [0, 0], np.float32) * CELLS_PER_PATCH
        boxes[:, :4] *= np.tile(np.divide(crop.filled, crop.window)[::-1], 2)
        if crop.mirrored:
            boxes[:, [0, 2]] = crop.filled[1] * CELLS_PER_PATCH - boxes[:, [2, 0]]
        visible.append(boxes[(boxes[:, 2:4] > 0).all(1) & (boxes[:, :2] < crop.side * CELLS_PER_PATCH).all(1)])
    padded = np.tile(np.array([-9, -9, -8, -8, 0, 1], np.float32), (len(crops), max(1, *map(len, visible)), 1))
    for row, boxes in zip(padded, visible, strict=True):
        row[: len(boxes)] = boxes
    return torch.from_numpy(padded)


def _assign(logits: Tensor, boxes: Tensor, centres: Tensor, truths: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give each box to the cells in it that already find it best (task-aligned assignment, Feng et al. 2021).

    For each cell: the score that it should give (0 for background), its box, and whether its score counts. The best
    cell should score its own IoU, so that scores rank boxes by how well they fit.
    """
    middle, half = (truths[..., :2] + truths[..., 2:4]) / 2, ((truths[..., 2:4] - truths[..., :2]) / 2).clamp(min=1)
    across, down = ((centres[:, k] - middle[..., k, None]).abs() / half[..., k, None] for k in (0, 1))
    offset = torch.maximum(across, down)
    inside = offset < 1
    # Another crop answers for a box whose middle is outside this one.
    excused = ((middle < 0) | (middle > side)).any(-1, keepdim=True) | (truths[..., 5:] > 0)

    iou = pairwise_iou(truths[..., :4], boxes)
    scores = logits.transpose(1, 2).gather(1, truths[..., 4:5].long().expand_as(iou)).sigmoid()
    fit = scores.sqrt() * (iou + 0.01).square().square() * (-2 * offset.clamp(max=1).square()).exp()
    fit *= inside & ~excused
    fit *= fit >= fit.topk(_CELLS_PER_BOX, 2).values[..., -1:]
    winner = ((iou + 0.01) * (fit > 0)).max(1, keepdim=True).indices  # A cell in two boxes takes the one it overlaps.
    fit = torch.zeros_like(fit).scatter_(1, winner, fit.gather(1, winner))
    best_iou = (iou * (fit > 0)).amax(2, keepdim=True).clamp(0.1, 1)
    quality = (fit / fit.amax(2, keepdim=True).clamp(min=1e-30) * best_iou).sum(1)
    matched = truths.gather(1, winner.transpose(1, 2).expand(-1, -1, truths.shape[2]))
    return quality, matched, (quality > 0) | ~(inside & excused).any(1)
