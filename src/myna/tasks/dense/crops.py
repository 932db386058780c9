"""The training photos, spooled to disk, and the square crops that a head learns from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from myna.models.spool import Spool, Stored
from myna.models.views import CELL, Embedded
from myna.tasks.dense.schedule import CROP

_AIMED = 0.4  # The share of crops that are placed on an object of a class drawn evenly, so that rare ones are learned.


class Truth(NamedTuple):
    """What a task makes of one view's labels."""

    target: Any
    anchors: np.ndarray  # (class, row, column, weight) of places worth a crop, in patches.


@dataclass(frozen=True)
class Crop:
    target: Any  # Of the whole view.
    top: int
    left: int
    rows: int  # How much of the crop the photo fills.
    columns: int


class Crops:
    def __init__(self, spool: Spool, seed: int) -> None:
        self.spool, self.rng = spool, np.random.default_rng(seed)
        self._views: list[tuple[Stored, Stored, Any]] = []
        self._anchors: list[np.ndarray] = []
        self._moments: Any = 0.0
        self._by_class: list[tuple[np.ndarray, np.ndarray]] = []

    def __len__(self) -> int:
        return len(self._views)

    def add(self, embedded: Embedded, truth: Truth) -> None:
        self._anchors.append(np.c_[truth.anchors, np.full(len(truth.anchors), len(self))])
        self._views.append((self.spool.add(embedded.features), self.spool.add(embedded.pixels), truth.target))
        sample = embedded.features[::3, ::3].astype(np.float32)
        self._moments = self._moments + np.stack([sample.mean((0, 1)), np.square(sample).mean((0, 1))], dtype=float)

    def standardisation(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean, and the gain that gives it unit variance."""
        mean, square = self._moments / len(self)
        return mean, 1 / np.sqrt(np.maximum(square - mean**2, 1.0))

    def draw(self, number: int) -> tuple[np.ndarray, np.ndarray, list[Crop]]:
        """Features, pixels and places of some crops. Where a photo is smaller than a crop, the rest is blank."""
        features = np.empty((number, CROP, CROP, self._views[0][0].shape[2]), np.int8)
        pixels = np.empty((number, CROP * CELL, CROP * CELL, 3), np.uint8)
        crops = []
        for i in range(number):
            view, centre = self._place()
            stored_features, stored_pixels, target = self._views[view]
            grid = np.array(stored_features.shape[:2])
            top, left = np.clip(np.rint(centre - CROP / 2), 0, np.maximum(grid - CROP, 0)).astype(int).tolist()
            if grid.min() < CROP:
                features[i], pixels[i] = self._moments[0] / len(self), 115
            self.spool.read(stored_features, top, left, features[i])
            self.spool.read(stored_pixels, top * CELL, left * CELL, pixels[i])
            crops.append(Crop(target, top, left, *np.minimum(grid, CROP).tolist()))
        return features, pixels, crops

    def _place(self) -> tuple[int, np.ndarray]:
        if self._anchors:
            anchors, self._anchors = np.concatenate(self._anchors), []
            groups = (anchors[anchors[:, 0] == k] for k in np.unique(anchors[:, 0]))
            self._by_class = [(group, group[:, 3].cumsum()) for group in groups]
        if self._by_class and self.rng.random() < _AIMED:
            anchors, weights = self._by_class[self.rng.integers(len(self._by_class))]
            anchor = anchors[np.searchsorted(weights, self.rng.random() * weights[-1])]
            return int(anchor[4]), anchor[1:3] + self.rng.uniform(-0.3, 0.3, 2) * CROP
        view = int(self.rng.integers(len(self)))
        return view, self.rng.random(2) * self._views[view][0].shape[:2]
