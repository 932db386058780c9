"""Error bars for numbers: two calibrated variances from an ensemble's outputs, and conformal intervals.

Outputs are rows × members × (mean, log-variance), or have an axis of draws after the rows.
What prediction needs works on arrays and on tensors alike.
"""

import math
from dataclasses import dataclass

import numpy as np

from myna.state import saved_as
from myna.uncertainty.calibration import Array

COVERAGE = 0.9
FEWEST_EXAMPLES = 9  # Below this, no finite interval keeps the promise.
_WILDEST = 50  # A squared error, in variances, past which the label is more likely wrong than the model.
_MOST_ROWS = 4000


@saved_as("variance-calibration")
@dataclass(frozen=True)
class VarianceCalibration:
    alike: int  # How many members learned from the same rows. They are spread evenly among the others.
    scale: float = 1.0  # The aleatoric variance is scale × (the members' own) ^ power.
    power: float = 0.0
    inflation: float = 1.0  # The epistemic variance is this times the variance of the members' means.
    radius: float = 1.645  # Of the interval, in standard deviations.

    def moments(self, outputs: Array) -> tuple[Array, Array, Array]:
        """The mean, the aleatoric variance and the epistemic variance."""
        outputs, spread = _without_draws(outputs)
        mean, log_variance, disagreement = _pool(outputs, self.alike)
        return mean, self.scale * math.e ** (self.power * log_variance), self.inflation * disagreement + spread


def _without_draws(outputs: Array) -> tuple[Array, Array]:
    """Their mean, and the variance that they add."""
    return (outputs.mean(1), outputs[..., 0].mean(2).var(1)) if outputs.ndim == 4 else (outputs, 0.0)


def _pool(outputs: Array, alike: int) -> tuple[Array, Array, Array]:
    # Calibration sees only members that learned the same rows, so prediction measures their disagreement likewise.
    alike = math.gcd(alike, int(outputs.shape[1]))
    means = outputs[:, :, 0].reshape(outputs.shape[0], alike, -1)
    disagreement = ((means - means.mean(1)[:, None]) ** 2).sum(1).mean(1) / (alike - 1 + 1e-9)
    return outputs[:, :, 0].mean(1), outputs[:, :, 1].mean(1).clip(-20, 10), disagreement


def fit_variances(outputs: np.ndarray, targets: np.ndarray, learned: bool, robust: bool = True) -> VarianceCalibration:
    """The variances under which held-out targets are least surprising.

    A network fits its training rows better than new ones, so its own variances are too small and too varied. Without
    `learned` ones, the noise is taken to be the same everywhere. A `robust` fit takes wild errors for wrong labels.
    """
    rows = np.random.default_rng(0).permutation(len(targets))[:_MOST_ROWS]
    outputs, spread = _without_draws(outputs[rows].astype(float))
    mean, log_variance, disagreement = _pool(outputs, alike := outputs.shape[1])
    errors, best = (targets[rows] - mean) ** 2 + 1e-12, (math.inf, VarianceCalibration(alike))
    for power in (0, 0.4, 0.7, 1, 1.2) if learned else (0,):
        own = np.exp(power * log_variance)
        ratios = errors / own
        scales = ratios.clip(max=_WILDEST * np.quantile(ratios, 0.9) if robust else np.inf).mean() * 0.82 ** np.arange(
            12
        )
        for inflation in (1, 2):
            nats = _nats(errors, scales[:, None] * own + inflation * disagreement + spread, robust).mean(1)
            if nats.min() < best[0]:
                best = float(nats.min()), VarianceCalibration(alike, float(scales[nats.argmin()]), power, inflation)
    return best[1]


def surprise_nats(outputs: np.ndarray, targets: np.ndarray, learned: bool, robust: bool = True) -> np.ndarray:
    """Of each target, once the variances are calibrated on them all."""
    mean, aleatoric, epistemic = fit_variances(outputs, targets, learned, robust).moments(outputs.astype(float))
    return _nats((targets - mean) ** 2 + 1e-12, aleatoric + epistemic, robust)


def _nats(errors: np.ndarray, variances: np.ndarray, robust: bool) -> np.ndarray:
    """A Gaussian's. If `robust`, it grows only slowly for wild errors."""
    squares = errors / variances
    if robust:
        squares = np.minimum(squares, _WILDEST * (1 + np.log1p(squares / _WILDEST) / 100))
    return (np.log(2 * math.pi * variances) + squares) / 2


def conformal_radius(errors: np.ndarray) -> float:
    """What a new error stays within 90% of the time. Both are in standard deviations."""
    ordered, rank = np.sort(errors), math.ceil((len(errors) + 1) * COVERAGE)
    return float(ordered[rank - 1] if rank <= len(ordered) else max(ordered[-1], 2.5))
