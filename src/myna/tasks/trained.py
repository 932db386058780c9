"""What every task's training gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from myna.config import Config
from myna.data.dataset import Dataset, Example, Skipped
from myna.features.backbones.backbone import Backbone
from myna.state import State
from myna.tasks.findings import Sight, Verdict

Score = dict[str, Any]

_HEADLINES = {
    "classify": ("accuracy", "bits"),
    "detect": ("map", "map50"),
    "segment": ("miou",),
    "regress": ("rmse", "log_likelihood"),
}


@dataclass(frozen=True)
class Trained:
    backbone: Backbone | None  # A model of a table has none.
    task: State
    metrics: Score
    skipped: tuple[Skipped, ...]
    verdicts: list[Verdict]  # The most surprising first.
    sights: dict[str, Sight] = field(default_factory=dict)

    def summary(self, dataset: Dataset) -> Score:
        """The contents of metrics.json."""
        counts = {"skipped": len(self.skipped), "repaired": len(dataset.repairs)}
        return {"task": dataset.task, **self.metrics, **counts, "flagged": sum(v.flagged for v in self.verdicts)}


def short_hashes(examples: Sequence[Example]) -> np.ndarray:
    return np.frombuffer(b"".join([example.digest[:8] for example in examples]), "<u8")


def seen_hashes(dataset: Dataset, learned: Sequence[Example]) -> np.ndarray:
    """What a model keeps of the examples that it learned and of their twins, to notice them when they are scored."""
    twins = {example.twin for example in learned} - {-1}
    hashes = np.unique(short_hashes([*learned, *(example for example in dataset.examples if example.twin in twins)]))
    # Rows that repeat without being twins do so by nature, and are no leak.
    return hashes[:0] if dataset.unit == "row" and not twins and len(hashes) < len(learned) else hashes


def advice_for_more(settings: Config, unit: str) -> str:
    return f"Add {unit}s" + (f" with other values of --group {settings.group}." if settings.group else ".")


def all_metrics(dataset: Dataset, held_out: Score | None, scored: Score | None, training: dict[str, Any]) -> Score:
    """The scored split's figures lead, or else the held-out examples'."""
    headline: Score = {"split": None, f"{dataset.unit}s": 0} | dict.fromkeys(_HEADLINES[dataset.task])
    if scored or held_out:
        headline = {"split": dataset.scored_split, **scored} if scored else {"split": "held-out", **(held_out or {})}
    return {"unit": dataset.unit, **headline, "held_out": held_out, "training": training}
