"""What a report is about, and the words that differ between tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from myna.data.dataset import Dataset
from myna.tasks.findings import Findings, Verdict


@dataclass(frozen=True)
class Words:
    model: str
    key: str  # Of the headline score in the metrics.
    measure: str
    claim: str  # The headline, around that score.
    promised: str  # The axes of the calibration chart.
    observed: str
    quality: str  # Of what is not left to a person.
    class_key: str = ""
    class_measure: str = ""
    counted: str = ""  # What classes are counted in, if not in examples.


_WORDS = {
    "classify": Words(
        "classifier", "accuracy", "Accuracy", "The model is right {} of the time",
        "Confidence", "Accuracy", "accuracy", "accuracy", "Accuracy",
    ),
    "detect": Words(
        "detector", "map50", "mAP50", "The detector scores {} mAP50",
        "Score", "Boxes that are right", "precision", "map50", "mAP50", "box",
    ),
    "segment": Words(
        "segmenter", "miou", "Mean IoU", "The masks overlap the true ones by {}",
        "Confidence", "Pixel accuracy", "accuracy", "iou", "IoU", "pixel",
    ),
    "regress": Words(
        "regressor", "rmse", "RMSE", "The model is typically off by {}",
        "Interval level", "True values inside", "RMSE",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class ClassScore:
    name: str
    score: float | None
    size: int


class Subject:
    """Any figure may be missing: `get` then gives None."""

    def __init__(
        self, dataset: Dataset, metrics: dict[str, Any], findings: Findings, classes: Sequence[str], audit: bool
    ) -> None:
        self.dataset, self.findings, self.classes, self.audit = dataset, findings, classes or dataset.names, audit
        self.get = metrics.get
        self.training: dict[str, Any] = metrics.get("training") or {}
        self.task: str = metrics.get("task") or dataset.task
        self.unit: str = metrics.get("unit") or dataset.unit
        self.split: str | None = metrics.get("split")
        self.words = _WORDS[self.task]
        self.dense = self.task in ("detect", "segment")
        self.scored: int | None = metrics.get(f"{self.unit}s")
        self.score: float | None = metrics.get(self.words.key) if self.split else None
        self.counted = self.words.counted or self.unit
        self.counted_key = plural(self.counted)

    @cached_property
    def suspects(self) -> list[Verdict]:
        return [verdict for verdict in self.findings.verdicts if verdict.flagged]

    @cached_property
    def judged_when_scored(self) -> Sequence[Verdict]:
        """The verdicts on the examples behind the score."""
        if self.split in (None, "held-out"):
            return self.findings.verdicts
        return [verdict for verdict in self.findings.verdicts if verdict.example.split == self.split]

    @cached_property
    def class_scores(self) -> list[ClassScore]:
        """The weakest first, and those that are not measured last."""
        scores = (
            ClassScore(name, result.get(self.words.class_key), result.get(self.counted_key) or 0)
            for name, result in (self.get("classes") or {}).items()
        )
        return sorted(scores, key=lambda entry: (entry.score is None, entry.score, -entry.size))

    @property
    def scored_examples(self) -> str:
        noun = f"{self.split} {self.unit}"
        return amount(self.scored, noun) if self.scored else plural(noun)


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith(("s", "x")) else "s")


def amount(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"
