"""What a model finds out about single examples: which labels surprise it, and where it goes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from myna.data.dataset import Example

GALLERY = 24  # The most examples that a report shows of one kind.


@dataclass(frozen=True, slots=True)
class Box:
    label: str
    xyxy: tuple[float, ...]  # In pixels of the upright photo.
    score: float | None = None


@dataclass(slots=True)
class Verdict:
    """One example, judged by a model that did not learn from it."""

    example: Example
    label: str | float  # For boxes and masks, the class of the worst box or region; empty for a missing box.
    suggested: str | float
    surprise_bits: float
    flagged: bool  # The label is probably wrong.
    problem: str = ""  # For boxes: missing, misplaced, mislabelled or not found.
    box: tuple[float, ...] | None = None  # Where that problem is.

    def as_json(self) -> dict[str, Any]:
        item = {
            "input": self.example.key,
            "split": self.example.split,
            "label": self.label,
            "suggested": self.suggested,
        }
        item |= {"surprise_bits": self.surprise_bits, "flagged": self.flagged}
        return item | {"problem": self.problem, "xyxy": self.box and list(self.box)} if self.problem else item


def ranked(verdicts: list[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: -verdict.surprise_bits)


@dataclass(frozen=True)
class Sight:
    """What the model saw in a photo, beside the labels."""

    true_boxes: Sequence[Box] = ()
    found_boxes: Sequence[Box] = ()
    true_mask: np.ndarray | None = None  # Class indices of the whole photo, shrunk. Below 0 is unlabelled.
    found_mask: np.ndarray | None = None  # Of the same shape.


@dataclass(frozen=True)
class Findings:
    verdicts: Sequence[Verdict]  # The most surprising first.
    duplicates: Sequence[Sequence[Example]] = ()  # Groups of the same or nearly the same example.
    sights: dict[str, Sight] = field(default_factory=dict)  # By name: for the worst photos and some typical ones.
