"""From a classifier's outputs to labels, probabilities, sets and alerts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from myna.data.columns import objects
from myna.state import saved_as
from myna.tasks.base import Predictions
from myna.uncertainty.calibration import log_probabilities, pooled_logits
from myna.uncertainty.conformal import likeliest_sets, prediction_sets

_WIDEST_TABLE = 300  # Classes.


@saved_as("alert")
@dataclass(frozen=True)
class Alert:
    classes: tuple[str, ...]
    recall: float  # The share of them that it is to catch.
    threshold: float  # Of the sum of their probabilities.


@saved_as("class-calibration")
@dataclass(frozen=True, eq=False)
class ClassCalibration:
    classes: tuple[str, ...]
    counts: np.ndarray  # In the training data.
    temperature: float
    set_threshold: np.ndarray | float  # For each class, or one for all.
    alert: Alert | None = None

    def apply(self, outputs: np.ndarray, labels: np.ndarray | None = None) -> "ClassPredictions":
        logits = pooled_logits(outputs.reshape(-1, *outputs.shape[-2:]), len(self.classes))
        log_p, has_draws = log_probabilities(logits, self.temperature), outputs.ndim == 4
        if has_draws:
            log_p = np.logaddexp.reduce(log_p.reshape(*outputs.shape[:2], -1), 1) - math.log(outputs.shape[1])
        p, alert = np.exp(log_p), self.alert
        sets = prediction_sets(p, self.set_threshold) | (likeliest_sets(p) if has_draws else False)
        alerts = chance_of(alert.classes, self.classes, p) >= alert.threshold if alert else None
        return ClassPredictions(self.classes, log_p, sets, alerts, labels)


def chance_of(chosen: Sequence[str], classes: Sequence[str], probabilities: np.ndarray) -> np.ndarray:
    return probabilities.take([classes.index(name) for name in chosen], 1).sum(1)


@dataclass(frozen=True, eq=False)
class ClassPredictions(Predictions):
    classes: tuple[str, ...]
    log_p: np.ndarray
    sets: np.ndarray
    alerts: np.ndarray | None
    labels: np.ndarray | None  # The true classes, if they are known.

    def _sets(self) -> Iterator[list[str]]:
        """The likeliest label first."""
        rows, members = np.nonzero(self.sets)
        names = objects(self.classes)[members[np.lexsort((-self.log_p[rows, members], rows))]].tolist()
        ends = self.sets.sum(1).cumsum().tolist()
        return (names[start:end] for start, end in zip([0, *ends], ends, strict=False))

    def _entropy_bits(self) -> np.ndarray:
        return np.abs((np.exp(self.log_p) * self.log_p).sum(1)) / math.log(2)

    def records(self) -> Iterator[dict[str, Any]]:
        columns = zip(np.exp(self.log_p), self._sets(), self._entropy_bits().tolist(), strict=True)
        for row, (p, names, entropy) in enumerate(columns):
            probabilities = dict(zip(self.classes, p.tolist(), strict=True))
            record = {"label": names[0], "probabilities": probabilities, "set": names, "entropy_bits": entropy}
            yield record if self.alerts is None else record | {"alert": bool(self.alerts[row])}

    @property
    def _is_brief(self) -> bool:
        """Nobody asked for held_out.csv, so it must not grow to rows × classes."""
        return self.labels is not None and len(self.classes) > _WIDEST_TABLE

    def table(self) -> dict[str, np.ndarray]:
        return {
            **({} if self.labels is None else {"target": objects(self.classes)[self.labels]}),
            "label": objects(self.classes)[self.log_p.argmax(1)],
            "probability": np.exp(self.log_p.max(1)),
            **({"set_size": self.sets.sum(1)} if self._is_brief else {"set": objects(map("|".join, self._sets()))}),
            "entropy_bits": self._entropy_bits(),
            **({} if self.alerts is None else {"alert": self.alerts}),
        }

    def class_table(self) -> dict[str, np.ndarray]:
        if self._is_brief:
            return {}
        return {f"p({name})": p for name, p in zip(self.classes, np.exp(self.log_p).T, strict=True)}
