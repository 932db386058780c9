"""What every reader returns."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from myna.data.annotations.scheme import MaskScheme
from myna.data.annotations.shapes import Boxes, Drawing, Size

Split = Literal["train", "validation", "test"]
Task = Literal["classify", "detect", "segment", "regress"]

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True, slots=True)
class Example:
    path: Path
    name: str  # Relative to the data folder, so that it can go into a run.
    label: str = ""
    split: Split = "train"
    group: str = ""
    digest: bytes = b""  # Of the file's bytes; set by the survey.
    size: Size = (0, 0)  # Of the upright photo; set by the survey.
    drawing: Drawing | None = None  # For detection, the survey turns it into boxes.
    boxes: Boxes | None = None
    mask: Path | None = None
    turn: int = 1  # The EXIF orientation that makes the drawing or the mask upright.
    value: float = math.nan  # The label as a number, for regression.
    row: int = -1  # Into Dataset.cells, if the example is a row of a table.
    line: int = 0  # Of that row in its file.
    twin: int = -1  # Examples that are the same or nearly so share a number from 0 up.

    @property
    def answer(self) -> str | float:
        """The numbers 7 and 7.0 are one answer."""
        return self.label if math.isnan(self.value) else self.value

    @property
    def key(self) -> str | int:
        """What results call it."""
        return (
            int(self.name)
            if self.row >= 0 and self.name.isdecimal() and str(int(self.name)) == self.name
            else self.name
        )


@dataclass(frozen=True, slots=True)
class Skipped:
    name: str
    reason: str


@dataclass(frozen=True, slots=True)
class Column:
    """A feature in a table."""

    name: str
    kind: Literal["number", "date", "text"]


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: str
    examples: tuple[Example, ...]
    skipped: tuple[Skipped, ...] = ()
    target: str | None = None  # The column that held the labels, if a table did.
    task: Task = "classify"
    names: tuple[str, ...] = ()  # The classes of boxes or masks, in all splits.
    scheme: MaskScheme | None = None
    category_ids: dict[str, int] = field(default_factory=dict)  # The user's COCO ids.
    repairs: tuple[Skipped, ...] = ()  # One entry for each repair to an example that is still used.
    notes: tuple[str, ...] = ()  # What the reader decided, for the user.
    columns: tuple[Column, ...] = ()
    # Rows × columns of float64, for a table. A date is in days, a text is a hash of itself, and a gap is NaN.
    cells: np.ndarray | None = field(default=None, compare=False)

    @property
    def unit(self) -> str:
        return "photo" if self.cells is None else "row"

    def skip(self, reason: Callable[[Example], str | None]) -> "Dataset":
        """Move each example for which there is a reason to the skipped list."""
        reasons = list(map(reason, self.examples))
        return replace(
            self,
            examples=tuple(e for e, why in zip(self.examples, reasons, strict=True) if not why),
            skipped=self.skipped
            + tuple(Skipped(e.name, why) for e, why in zip(self.examples, reasons, strict=True) if why),
        )

    def groups_in_several_splits(self) -> list[str]:
        places = {(example.group, example.split) for example in self.examples if example.group}
        return sorted(group for group, splits in Counter(group for group, _ in places).items() if splits > 1)

    def only(self, *splits: Split) -> "Dataset":
        return replace(self, examples=tuple(example for example in self.examples if example.split in splits))

    def learning(self) -> "Dataset":
        """The examples that a model may learn from."""
        return self.only(*self.splits - {self.scored_split})

    @property
    def scored_split(self) -> Split | None:
        """The split that is only ever scored."""
        splits = self.splits
        return "test" if "test" in splits else "validation" if "validation" in splits else None

    @property
    def splits(self) -> set[Split]:
        return {example.split for example in self.examples}

    @property
    def classes(self) -> list[str]:
        return list(self.names) or sorted({example.label for example in self.examples})
