"""Between a target's own units and the standard, roughly symmetric ones that a network learns."""

import math
from dataclasses import dataclass

import numpy as np

from myna.trust.calibration import Array

_SKEWED = 1.0
_WORTH_IT = 0.15  # Nats per example.


@dataclass(frozen=True)
class Warp:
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


def fit_warp(values: np.ndarray) -> Warp:
    """The one that makes the targets most like a Gaussian, if they are skewed and it helps clearly."""
    plain = Warp(float(values.mean()), float(values.std()))
    if abs(np.mean(plain.to_standard(values) ** 3)) < _SKEWED:
        return plain
    warps = []
    for origin in np.quantile(values, [0, 0.5, 1]).tolist():
        distances = np.abs(values - origin)
        for softness in (np.median(distances[distances > 0]) * np.array([0.25, 0.5, 1, 2, 4])).tolist():
            bent = np.arcsinh((values - origin) / softness)
            warps.append(Warp(float(bent.mean()), float(bent.std()), origin, softness))
    best = max(warps, key=lambda warp: warp.log_slope(values).mean())
    return best if best.log_slope(values).mean() > plain.log_slope(values).mean() + _WORTH_IT else plain
