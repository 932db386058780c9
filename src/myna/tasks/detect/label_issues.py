"""Finding the box in a photo's labels that is most likely missing, misplaced or mislabelled."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from myna.tasks.detect.metrics import Comparison

_SURE = 0.75  # The chance from which a found box outweighs the labels.
_SAME_PLACE, _NEARBY = 0.5, 0.1  # IoUs.


class BoxIssue(NamedTuple):
    label: str = ""  # Empty for a missing box.
    suggested: str = ""
    surprise_bits: float = 0.0
    flagged: bool = False
    problem: str = ""  # Missing, misplaced, mislabelled or not found.
    box: tuple[float, ...] | None = None


def worst_box(c: Comparison, classes: Sequence[str], misses: float) -> BoxIssue:
    """`misses` is the share of objects that the detector overlooks: the chance of a label where it sees nothing."""
    iou = c.overlaps()
    same, placed, spare = c.labels[:, None] == c.truth.labels, iou >= _SAME_PLACE, c.right == 0
    chances = np.minimum(c.chances, 0.999)
    worst = BoxIssue()

    def consider(chance: float, problem: str, label: str, found: int | None, box: np.ndarray) -> None:
        nonlocal worst
        if (bits := -math.log2(chance)) > worst.surprise_bits:
            suggested, flagged = ("", False) if found is None else (classes[c.labels[found]], chances[found] >= _SURE)
            worst = BoxIssue(label, suggested, bits, bool(flagged), problem, tuple(box.round(2).tolist()))

    explained = np.array(placed.any(1))
    for k in np.flatnonzero(~c.truth.ignored):
        label, box = classes[c.truth.labels[k]], c.truth.xyxy[k].astype(float)
        support = max((chances * (same & placed)[:, k]).max(initial=0), misses)
        if support >= 0.5 > misses:
            consider(support, "", label, None, box)
            continue
        rivals = {"mislabelled": (~same & placed)[:, k], "misplaced": (same & (iou >= _NEARBY))[:, k] & ~placed.any(1)}
        consider(support, "not found", label, None, box)
        for problem, rows in rivals.items():
            if (strength := chances * (rows & spare)).max(initial=0) >= 0.5:
                found = int(strength.argmax())
                explained[found] = True
                consider(support * (1 - chances[found]), problem, label, found, box)
    if (strength := chances * (spare & ~explained & (iou.max(1, initial=0) < 0.3))).any():
        found = int(strength.argmax())
        consider(1 - chances[found], "missing", "", found, c.boxes[found].astype(float))
    return worst if worst.problem else worst._replace(suggested=worst.label, box=None)
