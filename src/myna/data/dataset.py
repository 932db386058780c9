"""What every reader returns, and what a reader is told."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np

from myna.data.annotations.scheme import MaskScheme
from myna.data.columns import Columns
from myna.data.targets import Targets
from myna.messages import log
from myna.state import saved_as
from myna.text import count, some

if TYPE_CHECKING:
    from myna.data.images.photo import Photos
    from myna.data.tables.table import Rows

Split = Literal["train", "validation", "test"]

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
_SPLIT_WORDS: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev", "eval", "evaluation"),
    "test": ("test", "testing", "holdout"),
}
SPLIT_NAMES: dict[str, Split] = {
    word + ending: split
    for split, words in _SPLIT_WORDS.items()
    for word in words
    for ending in ("", "set", "_set", "-set", " set")
}


class Remark(NamedTuple):
    """Why an input was skipped, or how it was repaired."""

    name: str
    reason: str


@saved_as("label-format")
@dataclass(frozen=True)
class LabelFormat:
    """How the labels were written. A model keeps it, to read other labels the same way."""

    column: str | None = None
    decimal: str | None = None
    scheme: MaskScheme | None = None


@dataclass(frozen=True)
class ReadOptions:
    """What the user or a trained model says about the data. None leaves it to the reader."""

    targets: type[Targets] | None = None
    target: str | None = None
    group: str | None = None
    ignore_index: int | None = None
    unlabelled: str | None = None
    label_format: LabelFormat = field(default_factory=LabelFormat)
    unit: str | None = None
    columns: Sequence[str] = ()  # A model's features, by which a table's header is known.


@dataclass(frozen=True, eq=False)
class Dataset(Columns):
    """Examples as columns. Index it with a mask or with ascending rows."""

    source: str  # The path, or other words for it in messages.
    layout: str
    ids: np.ndarray  # What results call each example: a photo's path in the data, or a row's number.
    inputs: "Photos | Rows"
    splits: np.ndarray
    targets: Targets = field(default_factory=Targets)
    groups: np.ndarray | None = None  # The user's: examples with one value belong together. "" is no group.
    duplicates: np.ndarray | None = None  # Once searched for: a number that copies and look-alikes share.
    copies: np.ndarray | None = None  # The same, but across labels and splits only true copies share one.
    label_format: LabelFormat = field(default_factory=LabelFormat)
    skipped: tuple[Remark, ...] = ()
    repairs: tuple[Remark, ...] = ()  # To examples that are still used.
    excluded: tuple["Dataset", ...] = ()  # Those of the skipped examples that the user listed, for a second score.
    notes: tuple[str, ...] = ()  # What was decided, for the user.

    @property
    def unit(self) -> str:
        return self.inputs.unit

    @property
    def photos(self) -> "Photos":
        return cast("Photos", self.inputs)

    @property
    def rows(self) -> "Rows":
        return cast("Rows", self.inputs)

    @cached_property
    def split_sizes(self) -> dict[Split, int]:
        return {split: size for split in SPLITS if (size := int((self.splits == split).sum()))}

    @property
    def scored_split(self) -> Split | None:
        """The split that is only ever scored."""
        return next((split for split in SPLITS[:0:-1] if split in self.split_sizes), None)

    @property
    def is_scored(self) -> np.ndarray:
        return self.splits == (self.scored_split or "")

    def learning(self) -> "Dataset":
        """The examples that a model may learn from."""
        return self[~self.is_scored] if self.scored_split else self

    def skip(self, rows: Any, reason: str | Sequence[str]) -> "Dataset":
        """Move some rows, given as a mask or as numbers, to the skipped list, for one reason or for one each."""
        kept = np.ones(len(self), bool)
        kept[rows] = False
        if kept.all():
            return self
        names = list(map(str, self.ids[rows]))
        reasons = [reason] * len(names) if isinstance(reason, str) else reason
        return replace(self[kept], skipped=(*self.skipped, *map(Remark, names, reasons)))

    def skip_failures(self, results: Sequence[Any]) -> "Dataset":
        """Skip each example whose result is an exception."""
        rows = [row for row, result in enumerate(results) if isinstance(result, Exception)]
        return self.skip(rows, [str(results[row]) for row in rows])

    def noting(self, *notes: str) -> "Dataset":
        """Log something decided after the reading, and keep it for the report."""
        notes = tuple(note for note in notes if note not in self.notes)
        for note in notes:
            log(note)
        return replace(self, notes=(*self.notes, *notes))

    def groups_in_several_splits(self) -> list[str]:
        places = set(zip(self.groups, self.splits, strict=True)) if self.groups is not None else set()
        return sorted(group for group, splits in Counter(group for group, _ in places).items() if group and splits > 1)

    def log_contents(self) -> None:
        splits = ", ".join(f"{size:,} {split}" for split, size in self.split_sizes.items())
        log(
            f"Found {count(len(self), self.unit)} {self.targets.summary()} ({self.layout}): "
            f"{splits if self.scored_split else 'no splits'}."
            + (f" Skipping {count(len(self.skipped), self.inputs.item)}." if self.skipped else "")
        )
        for line in (*self.targets.remarks(), *self.notes):
            log(line)
        log_repairs(self.repairs)
        if straddling := self.groups_in_several_splits():
            log(f"These groups are in more than one split, so the score may flatter: {some(straddling)}.")

    def log_skipped(self) -> None:
        for reason, names in by_reason(self.skipped).items():
            log(f"Skipped {count(len(names), self.inputs.item)} ({reason}): {some(names, 3)}.")


def all_training(length: int) -> np.ndarray:
    """The splits of data that has none."""
    return np.array(["train"], object).repeat(length)


def by_reason(remarks: Sequence[Remark]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, reason in remarks:
        names[reason].append(name)
    return names


def log_repairs(repairs: Sequence[Remark]) -> None:
    if reasons := Counter(entry.reason for entry in repairs):
        log(f"Repairs: {some((f'{reason} ({number:,})' for reason, number in reasons.most_common()), 8)}.")
