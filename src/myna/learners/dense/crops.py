"""The training photos, kept on disk, and the square crops that a network learns from."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from myna.features.disk_store import DiskStore, Stored
from myna.features.patches import CELL
from myna.training import augment

_AIMED = 0.4  # The share of crops that are placed on an object of a class drawn evenly, so that rare ones are learned.
_GREY = 115
STORED_ZOOM = 1.2  # Of photos that are kept for augmenting, so that a closer crop has the detail to show.
_ZOOMS, _STRETCH = (0.75, 1.35), 1.15


class Truth(NamedTuple):
    """What a task makes of the labels of one resized photo."""

    target: Any
    anchors: np.ndarray  # (class, row, column, weight) of places worth a crop, in patches.


@dataclass(frozen=True)
class Crop:
    """A window on a resized photo, in patches, that is resized to fill the top left of a square."""

    photo: int
    target: Any  # Of the whole photo.
    top: int
    left: int
    window: tuple[int, int]  # Rows and columns, as are the next.
    filled: tuple[int, int]
    side: int
    mirrored: bool
    rng: np.random.Generator  # For whatever else is random about it.

    def cut(self, stored: Stored, per_patch: int, square: np.ndarray, smooth: bool = False) -> None:
        """Fill `square` from an array with that many cells per patch. Photos and masks both come this way."""
        if self.window == self.filled and not self.mirrored:
            height, width = (n * per_patch for n in self.filled)
            stored.read(self.top * per_patch, self.left * per_patch, square[:height, :width])
            return
        window = np.empty((*(n * per_patch for n in self.window), *stored.shape[2:]), stored.dtype)
        stored.read(self.top * per_patch, self.left * per_patch, window)
        moved = augment.resized(window, [n * per_patch for n in self.filled], self.mirrored, smooth)
        square[: len(moved), : moved.shape[1]] = moved


class Crops:
    """A frozen backbone's features can only be cropped. `augmented` photos are also zoomed, mirrored and tinted."""

    def __init__(self, store: DiskStore, seed: int, side: int, augmented: bool) -> None:
        self.store, self._seed, self._side, self._augmented = store, seed, side, augmented
        self._photos: list[tuple[Stored, Stored | None, Any]] = []
        self._anchors: list[np.ndarray] = []
        self._moments: Any = 0.0

    def __len__(self) -> int:
        return len(self._photos)

    def add(self, pixels: np.ndarray, truth: Truth, features: np.ndarray | None = None) -> None:
        self._anchors.append(np.c_[truth.anchors, np.full(len(truth.anchors), len(self))])
        self._photos.append(
            (self.store.add(pixels), None if features is None else self.store.add(features), truth.target)
        )
        if features is not None:
            sample = features[::3, ::3].astype(np.float32)
            self._moments = self._moments + np.stack([sample.mean((0, 1)), np.square(sample).mean((0, 1))], dtype=float)

    def standardisation(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean, and the gain that gives it unit variance."""
        mean, square = self._moments / len(self)
        return mean, 1 / np.sqrt(np.maximum(square - mean**2, 1.0))

    def draw(self, rows: Tensor, epoch: int) -> list[Crop]:
        return [self._crop(np.random.default_rng([self._seed, epoch, row])) for row in rows.tolist()]

    def pixels(self, crops: list[Crop]) -> Tensor:
        squares = np.full((len(crops), self._side * CELL, self._side * CELL, 3), _GREY, np.uint8)
        for crop, square in zip(crops, squares, strict=True):
            crop.cut(self._photos[crop.photo][0], CELL, square, smooth=True)
            if self._augmented:
                square[:] = augment.tinted(square, crop.rng)
        return torch.from_numpy(squares)

    def features(self, crops: list[Crop]) -> Tensor:
        mean = self._moments[0] / len(self)
        squares = np.empty((len(crops), self._side, self._side, len(mean)), np.int8)
        for crop, square in zip(crops, squares, strict=True):
            if min(crop.filled) < self._side:
                square[:] = mean
            if stored := self._photos[crop.photo][1]:
                crop.cut(stored, 1, square)
        return torch.from_numpy(squares)

    def _crop(self, rng: np.random.Generator) -> Crop:
        wanted = np.full(2, float(self._side))
        if self._augmented:
            zoom, stretch = math.exp(rng.uniform(*np.log(_ZOOMS))), _STRETCH ** rng.uniform(-0.5, 0.5)
            wanted = np.maximum(np.rint(wanted * STORED_ZOOM / zoom * np.array([stretch, 1 / stretch])), 1)
        if self._by_class and rng.random() < _AIMED:
            anchors, weights = self._by_class[rng.integers(len(self._by_class))]
            anchor = anchors[np.searchsorted(weights, rng.random() * weights[-1])]
            photo, centre = int(anchor[4]), anchor[1:3] + rng.uniform(-0.3, 0.3, 2) * wanted
        else:
            photo = int(rng.integers(len(self)))
            centre = rng.random(2) * self._grid(photo)
        window = np.minimum(wanted, self._grid(photo))
        corner = np.clip(np.rint(centre - wanted / 2), 0, self._grid(photo) - window)
        filled = np.maximum(np.rint(window * self._side / wanted), 1)
        (top, left), *shapes = (tuple(pair.astype(int).tolist()) for pair in (corner, window, filled))
        mirrored = self._augmented and rng.random() < 0.5
        return Crop(photo, self._photos[photo][2], top, left, shapes[0], shapes[1], self._side, mirrored, rng)

    def _grid(self, photo: int) -> np.ndarray:
        return np.array(self._photos[photo][0].shape[:2]) // CELL

    @cached_property
    def _by_class(self) -> list[tuple[np.ndarray, np.ndarray]]:
        anchors = np.concatenate(self._anchors)
        groups = (anchors[anchors[:, 0] == k] for k in np.unique(anchors[:, 0]))
        return [(group, group[:, 3].cumsum()) for group in groups]
