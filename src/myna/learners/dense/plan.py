"""Choosing, from the data alone, how finely photos are seen, in how many views, and for how long the head trains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myna.data.dataset import Example
from myna.data.splits import families
from myna.features.patches import View

CROP = 16  # Patches a side.
_FEWEST, _USUAL_MOST, _MOST = 400, 1000, 10_000  # Patches per photo.
_AMPLE, _BARE = 2.1, 1.4  # Patches across an object.
_ZOOMS = (1.0, 1.0, 0.8, 1.2)  # Of each view's sides. Every second one is mirrored.
_VIEW_BUDGET = 450_000  # Patches. Small data sets get more views, since a frozen backbone allows no other variety.
_FINETUNING_CROP, _FINETUNING_BUDGET = 22, 3_000_000  # Patches.
_MOST_HELD_OUT = 60


@dataclass(frozen=True)
class Schedule:
    photos: int
    patches: int
    views: int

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

    def views_of(self, examples: Sequence[Example]) -> list[View]:
        return [View.of(e, self.patches * _ZOOMS[k] ** 2, k % 2 == 1) for k in range(self.views) for e in examples]


def choose_schedule(
    examples: Sequence[Example], sizes: Sequence[float], patch: int, fewest_views: int, size: int | None
) -> Schedule:
    """`sizes` holds each class's typical object size, as a share of the side of a square of the photo's area."""
    if size:
        patches = max(size / patch, 2) ** 2
    else:
        # Up to the usual limit, the smallest class sets the size. Past it, only objects that are tiny as a rule do.
        smallest, typical = min(sizes), sorted(sizes)[(len(sizes) - 1) // 2]
        wanted = max(min((_AMPLE / smallest) ** 2, _USUAL_MOST), min((_BARE / typical) ** 2, _MOST))
        pixels = float(np.median([example.size[0] * example.size[1] for example in examples]))
        patches = max(min(wanted, pixels / 16), _FEWEST)  # Under 4 × 4 pixels, a patch has nothing more to show.
    views = min(max(round(_VIEW_BUDGET / (len(examples) * patches)), fewest_views), len(_ZOOMS))
    return Schedule(len(examples), round(patches), views)


def hold_out(examples: Sequence[Example], classes_in: Sequence[set[int]], scored: bool, seed: int) -> np.ndarray:
    """Which photos to keep from training: enough to calibrate on, and twice that if they must also give the score.

    Twins stay together, and every class keeps most of its photos for training.
    """
    family = families(examples)
    wanted = min(math.ceil(len(examples) / 10), _MOST_HELD_OUT) * (2 if scored else 1)
    spare = np.bincount([k for found in classes_in for k in found], minlength=1) // 3
    held = np.zeros(len(examples), bool)
    order = np.argsort(family, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(family[order])) + 1)
    for rows in (groups[i] for i in np.random.default_rng(seed).permutation(len(groups))):
        taken = np.bincount([k for row in rows for k in classes_in[row]], minlength=len(spare))
        if wanted > 0 and (taken <= spare).all():
            held[rows], spare, wanted = True, spare - taken, wanted - len(rows)
    return held
