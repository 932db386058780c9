"""Targets that often take one value exactly, as claims and purchases are mostly 0.

The other values are then no outliers, however far out they lie: they make the mean.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from myna.state import saved_as
from myna.uncertainty.calibration import Array

_AT_AN_END, _ANYWHERE = 0.1, 0.5  # The share of the targets that makes a point mass.
_NEAR = 1.0  # Standard deviations.


def common_value(values: np.ndarray) -> float | None:
    distinct, counts = np.unique(values, return_counts=True)
    needed = np.full(len(counts), _ANYWHERE)
    needed[[0, -1]] = _AT_AN_END
    counts[counts <= np.maximum(needed * len(values), 1)] = 0
    return float(distinct[counts.argmax()]) if counts.any() else None


@saved_as("point-mass")
@dataclass(frozen=True)
class PointMass:
    """What prediction needs works on arrays and on tensors alike."""

    value: float
    standard: float  # The same in standard units.
    side: int  # 1 if all the other targets lie above it, -1 if all below, and otherwise 0.
    gain: float = 1.0

    def corrected(self, mean: Array) -> Array:
        """In standard units."""
        if not self.side:
            return mean
        return self.standard + self.side * self.gain * (self.side * (mean - self.standard)).clip(min=0)

    def fitted(self, means: np.ndarray, targets: np.ndarray) -> Self:
        """Training on a heavy tail tends to fall short of its mean. Held-out targets show by how much."""
        predicted, true = ((x - self.standard).sum() for x in (self.corrected(means), targets))
        return replace(self, gain=float(np.clip(true / predicted, 0.5, 2))) if self.side and predicted else self

    def is_likely(self, mean: Array, std: Array) -> Array:
        """Whether an interval should hold the value, however narrow it is otherwise."""
        return abs(mean - self.standard) <= _NEAR * std
