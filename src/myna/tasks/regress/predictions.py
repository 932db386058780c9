"""From a regressor's outputs to a mean, two kinds of uncertainty, and an interval."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from myna.state import saved_as
from myna.tasks.base import Predictions
from myna.tasks.regress.point_mass import PointMass
from myna.tasks.regress.transform import TargetTransform
from myna.uncertainty.calibration import Array
from myna.uncertainty.variance import VarianceCalibration

_KEYS = ("mean", "std", "aleatoric_std", "epistemic_std")


@saved_as("number-calibration")
@dataclass(frozen=True)
class NumberCalibration:
    classes: ClassVar[tuple[str, ...]] = ()
    transform: TargetTransform
    variance: VarianceCalibration
    is_laplace: bool  # Or else the errors are Gaussian.
    training_mean: float
    never_negative: bool
    point_mass: PointMass | None = None

    def _standard_moments(self, outputs: Array) -> tuple[Array, Array, Array]:
        centre, aleatoric, epistemic = self.variance.moments(outputs)
        return self.point_mass.corrected(centre) if self.point_mass else centre, aleatoric, epistemic

    def conformity(self, outputs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The radius that each interval needs to hold its value."""
        centre, aleatoric, epistemic = self._standard_moments(outputs)
        std, mass = np.sqrt(aleatoric + epistemic), self.point_mass
        is_held = mass.is_likely(centre, std) & (values == mass.value) if mass else False
        return np.where(is_held, 0, np.abs(self.transform.to_standard(values) - centre) / std)

    def moments(self, outputs: Array) -> list[Array]:
        """The fields of `NumberPredictions`, in the target's units, from float64. For arrays and tensors alike."""
        centre, aleatoric, epistemic = self._standard_moments(outputs)
        total = aleatoric + epistemic
        mean, variance = self.transform.moments(centre, total)
        low, high = (self.transform.to_own(centre + sign * self.variance.radius * total**0.5) for sign in (-1, 1))
        if mass := self.point_mass:
            likely = mass.is_likely(centre, total**0.5)
            low = likely * low.clip(max=mass.value) + ~likely * low
            high = likely * high.clip(min=mass.value) + ~likely * high
        if self.never_negative:
            mean, low, high = mean.clip(min=0), low.clip(min=0), high.clip(min=0) + (high <= 0) * variance**0.5
        stds = [(variance * part / total) ** 0.5 for part in (total, aleatoric, epistemic)]
        return [mean, *stds, low, high]

    def compare(self, outputs: np.ndarray, values: np.ndarray) -> "NumberComparison":
        centre, aleatoric, epistemic = self._standard_moments(outputs)
        std = np.sqrt(aleatoric + epistemic)
        z = np.abs(self.transform.to_standard(values) - centre) / std
        nats = z * 2**0.5 + math.log(2) / 2 if self.is_laplace else (z**2 + math.log(2 * math.pi)) / 2
        columns = *self.moments(outputs), values, z, self.transform.log_slope(values) - nats - np.log(std)
        return NumberComparison(*columns)


@dataclass(frozen=True, eq=False)
class NumberPredictions(Predictions):
    mean: np.ndarray
    std: np.ndarray
    aleatoric_std: np.ndarray
    epistemic_std: np.ndarray
    interval_low: np.ndarray
    interval_high: np.ndarray

    def table(self) -> dict[str, np.ndarray]:
        return {key: getattr(self, key) for key in (*_KEYS, "interval_low", "interval_high")}

    def records(self) -> Iterator[dict[str, Any]]:
        intervals = np.c_[self.interval_low, self.interval_high].tolist()
        rows = zip(*(getattr(self, key).tolist() for key in _KEYS), intervals, strict=True)
        return (dict(zip((*_KEYS, "interval"), row, strict=True)) for row in rows)


@dataclass(frozen=True, eq=False)
class NumberComparison(NumberPredictions):
    target: np.ndarray
    z: np.ndarray  # The error in standard deviations.
    log_likelihood: np.ndarray

    def table(self) -> dict[str, np.ndarray]:
        return {"target": self.target, **super().table()}
