"""Between a target's own units and the standard, roughly symmetric ones that a network learns."""

import math
from dataclasses import dataclass

import numpy as np

from myna.state import saved_as
from myna.tasks.regress.point_mass import common_value
from myna.uncertainty.calibration import Array

_SKEWED = 1.0
_WORTH_IT = 0.15  # Nats per example.


@saved_as("target-transform")
@dataclass(frozen=True)
class TargetTransform:
    """With a `softness`, a target's distance from `origin` goes through asinh: a logarithm that takes any number."""

    centre: float
    scale: float
    origin: float = 0.0
    softness: float = 0.0

    def to_standard(self, values: np.ndarray) -> np.ndarray:
        bent = np.arcsinh((values - self.origin) / self.softness) if self.softness else values
        return (bent - self.centre) / self.scale

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """What a log-density in standard units gains in the target's own."""
        stretch = np.hypot(values - self.origin, self.softness) if self.softness else np.ones_like(values)
        return -np.log(stretch * self.scale)

    def to_own(self, standard: Array) -> Array:
        bent = standard * self.scale + self.centre
        return self.origin + self.softness * _sinh(bent) if self.softness else bent

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance in the target's units, of a Gaussian in standard ones."""
        mean, variance = mean * self.scale + self.centre, variance * self.scale**2
        if not self.softness:
            return mean, variance
        growth = math.e ** variance.clip(max=6)
        spread = (growth - 1) * (growth * (1 + 2 * _sinh(mean) ** 2) + 1) / 2
        return self.origin + self.softness * _sinh(mean) * growth**0.5, self.softness**2 * spread


def _sinh(x: Array) -> Array:
    grown = math.e ** x.clip(-40, 40)
    return (grown - 1 / grown) / 2


def clip_bounds(values: np.ndarray) -> tuple[float, float]:
    """Beyond these, a value is as far from nearly all the others as those are wide.

    Beside a point mass, only the other values count, and their tail is expected to be long.
    """
    common = common_value(values)
    ordered, reach = np.sort(values[values != common]), 1 if common is None else 10
    spared = max(len(ordered) // 100, 1)
    low, high = ordered[[spared, -1 - spared]].tolist() if len(ordered) >= 20 else (0, 0)
    if high <= low:
        return -math.inf, math.inf
    low, high = (low, high) if common is None else (min(low, common), max(high, common))
    return low - reach * (high - low), high + reach * (high - low)


def fit_transform(values: np.ndarray) -> TargetTransform:
    """The one that makes the targets most like a Gaussian, if they are skewed and it helps clearly.

    A mistyped value has no say. Counts and amounts that are often zero are left alone: no transform spreads out a tie.
    """
    low, high = clip_bounds(values)
    values = values[(low <= values) & (values <= high)]
    plain = TargetTransform(float(values.mean()), float(values.std()))
    if common_value(values) is not None or abs(np.mean(plain.to_standard(values) ** 3)) < _SKEWED:
        return plain
    shapes = [(0.0, float(values.min()) / 1000)] if values.min() > 0 else []  # A plain logarithm.
    for origin in np.quantile(values, [0, 0.5, 1]).tolist():
        distances = np.abs(values - origin)
        shapes += [(origin, share * float(np.median(distances[distances > 0]))) for share in (0.25, 0.5, 1, 2, 4)]
    bent = (np.arcsinh((values - origin) / softness) for origin, softness in shapes)
    transforms = [
        TargetTransform(float(x.mean()), float(x.std()), *shape) for x, shape in zip(bent, shapes, strict=True)
    ]
    best = max(transforms, key=lambda transform: transform.log_slope(values).mean())
    return best if best.log_slope(values).mean() > plain.log_slope(values).mean() + _WORTH_IT else plain
