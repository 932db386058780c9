"""Finding the box in a photo's labels that is most likely missing, misplaced or mislabelled."""

import math

import numpy as np
import torch

from myna.data.dataset import Example
from myna.tasks.detect.boxes import pairwise_iou
from myna.tasks.detect.metrics import Comparison
from myna.tasks.findings import Verdict

_SURE = 0.75  # The chance from which a found box outweighs the labels.
_SAME_PLACE, _NEARBY = 0.5, 0.1  # IoUs.


def judge_boxes(example: Example, c: Comparison, chances: np.ndarray, classes: list[str], misses: float) -> Verdict:
    """`misses` is the share of objects that the detector overlooks: the chance of a label where it sees nothing."""
    iou = pairwise_iou(torch.tensor(c.boxes), torch.tensor(c.truth.xyxy)).numpy()
    same, placed, spare = c.labels[:, None] == c.truth.labels, iou >= _SAME_PLACE, c.right == 0
    chances = np.minimum(chances, 0.999)
    worst = Verdict(example, "", "", 0.0, False)

    def consider(chance: float, problem: str, label: str, found: int | None, box: np.ndarray) -> None:
        nonlocal worst
        if (bits := -math.log2(chance)) > worst.surprise_bits:
            suggested, flagged = ("", False) if found is None else (classes[c.labels[found]], chances[found] >= _SURE)
            worst = Verdict(example, label, suggested, bits, bool(flagged), problem, tuple(box.round(2).tolist()))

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
    if not worst.problem:
        worst.suggested = worst.label
    return worst


def confusions(comparisons: list[Comparison], shown: list[np.ndarray]) -> list[tuple[int, int]]:
    """The true and the found class of each shown box that is wrong but lies on an object of another class."""
    pairs = []
    for c, rows in zip(comparisons, shown, strict=True):
        wrong = np.flatnonzero(rows & (c.right == 0))
        iou = pairwise_iou(torch.tensor(c.boxes[wrong]), torch.tensor(c.truth.xyxy)).numpy()
        for found, overlaps in zip(c.labels[wrong].tolist(), iou, strict=True):
            if overlaps.max(initial=0) >= _SAME_PLACE and (true := int(c.truth.labels[overlaps.argmax()])) != found:
                pairs.append((true, found))
    return pairs
