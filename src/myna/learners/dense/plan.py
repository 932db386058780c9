"""Choosing from the data how finely photos are seen, in how many augmented copies, and for how long a head trains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myna.data.images.photo import Photo
from myna.data.splits import NEVER_HELD_OUT, rows_by_value
from myna.features.patches import Resized

CROP = 16  # Patches a side.
_FEWEST, _USUAL_MOST, _MOST = 400, 1000, 10_000  # Patches per photo.
_AMPLE, _BARE = 2.1, 1.4  # Patches across an object.
_ZOOMS = (1.0, 1.0, 0.8, 1.2)  # Of each copy's sides. Every second one is mirrored.
_COPY_BUDGET = 450_000  # Patches. Small data sets get more copies, since a frozen backbone allows no other variety.
_FINETUNING_CROP, _FINETUNING_BUDGET = 22, 3_000_000  # Patches.
_MOST_HELD_OUT = 60


@dataclass(frozen=True)
class DensePlan:
    photos: int
    patches: int
    copies: int

    def crops(self, side: int) -> int:
        """An epoch's: as many as would cover the photos once."""
        return math.ceil(self.photos * self.patches / side**2)

    @property
    def epochs(self) -> int:
        crops = self.crops(CROP)
        return round(max(min(11 * crops, 30_000), 3 * crops, 4800) / crops)

    @property
    def finetuning(self) -> tuple[int, int]:
        """The side of the crops, which is larger so that the backbone sees much as it will later, and the epochs."""
        side = min(_FINETUNING_CROP, math.ceil(self.patches**0.5))
        return side, min(max(round(_FINETUNING_BUDGET / (self.photos * self.patches)), 1), 12)

    def copies_of(self, photos: Sequence[Photo]) -> list[Resized]:
        return [Resized.of(p, self.patches * _ZOOMS[k] ** 2, k % 2 == 1) for k in range(self.copies) for p in photos]


def choose_plan(
    photos: Sequence[Photo], sizes: Sequence[float], patch: int, fewest_copies: int, size: int | None
) -> DensePlan:
    """`sizes` holds each class's typical object size, as a share of the side of a square of the photo's area."""
    if size:
        patches = max(size / patch, 2) ** 2
    else:
        # Up to the usual limit, the smallest class sets the size. Past it, only objects that are tiny as a rule do.
        smallest, typical = min(sizes), sorted(sizes)[(len(sizes) - 1) // 2]
        wanted = max(min((_AMPLE / smallest) ** 2, _USUAL_MOST), min((_BARE / typical) ** 2, _MOST))
        pixels = float(np.median([photo.size[0] * photo.size[1] for photo in photos]))
        patches = max(min(wanted, pixels / 16), _FEWEST)  # Under 4 × 4 pixels, a patch has nothing more to show.
    copies = min(max(round(_COPY_BUDGET / (len(photos) * patches)), fewest_copies), len(_ZOOMS))
    return DensePlan(len(photos), round(patches), copies)


def hold_out(groups: np.ndarray, classes_in: Sequence[set[int]], has_test_split: bool, seed: int) -> np.ndarray:
    """Fold 0 gets enough photos to calibrate on, and twice that if they must also give the score.

    Groups stay together, and every class keeps most of its photos for training.
    """
    wanted = min(math.ceil(len(groups) / 10), _MOST_HELD_OUT) * (1 if has_test_split else 2)
    spare = np.bincount([k for found in classes_in for k in found], minlength=1) // 3
    folds, members = np.full(len(groups), NEVER_HELD_OUT), rows_by_value(groups)
    for rows in (members[i] for i in np.random.default_rng(seed).permutation(len(members))):
        taken = np.bincount([k for row in rows for k in classes_in[row]], minlength=len(spare))
        if wanted > 0 and (taken <= spare).all():
            folds[rows], spare, wanted = 0, spare - taken, wanted - len(rows)
    return folds
