"""What a report is about."""

from functools import cached_property
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np

from myna.findings import Findings
from myna.tasks.display import ClassScore, Scores
from myna.text import count, plural, short


class Subject:
    """`scores` is empty if nothing was measured."""

    def __init__(self, findings: Findings, metrics: Scores | None, audit: bool) -> None:
        self.findings, self.audit = findings, audit
        self.task, self.dataset, self.issues = findings.task, findings.dataset, findings.issues
        self.unit, self.metric = self.dataset.unit, self.task.metrics[0]
        self.split: str | None = metrics["split"] if metrics else None
        self.size: int = metrics[plural(self.unit)] if metrics else 0  # Of the scored examples.
        self.scores: Scores = metrics if metrics and metrics[self.metric.key] is not None else {}
        self.training: Scores = metrics["training"] if metrics else {}
        self.grade = self.task.grade(self.scores) if self.scores else None
        self.suspects = np.flatnonzero(self.issues.flagged)  # Places among the issues, as is the next.

    @cached_property
    def scored(self) -> np.ndarray:
        is_scored = self.dataset.is_scored[self.findings.rows] | (self.split == "held-out")
        return np.flatnonzero(is_scored & (self.split is not None))

    @cached_property
    def class_scores(self) -> list[ClassScore]:
        return self.task.class_scores(self.scores) if self.scores else []

    @property
    def scored_examples(self) -> str:
        return count(self.size, f"{self.split} {self.unit}")


def file_name(name: str) -> str:
    """A user's table may give absolute paths, which must not travel with the page."""
    if PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute():
        name = PureWindowsPath(name).name
    return short(name)
