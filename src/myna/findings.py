"""What training or an audit finds out about single examples."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from myna.data.dataset import Dataset
from myna.data.duplicates import Copies
from myna.tasks.base import LabelIssues, Task


@dataclass(frozen=True, eq=False)
class Findings:
    task: Task[Any]
    dataset: Dataset
    copies: list[Copies]
    rows: np.ndarray  # The examples that were checked, the most surprising first,
    issues: LabelIssues  # and what was found of each.

    @classmethod
    def ranked(
        cls, task: Task[Any], dataset: Dataset, copies: list[Copies], parts: list[tuple[np.ndarray, LabelIssues]]
    ) -> Self:
        none = dataset.targets.answers[:0]
        nothing = np.empty(0, int), LabelIssues.of(none, none, np.empty(0), np.empty(0, bool))
        rows, issues = zip(nothing, *parts, strict=True)
        joined = LabelIssues.concat(issues)
        order = np.argsort(-joined.surprise_bits, kind="stable")
        return cls(task, dataset, copies, np.concatenate(rows)[order], joined[order])
