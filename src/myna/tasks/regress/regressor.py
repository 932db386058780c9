"""A trained regressor: from features to a mean, two kinds of doubt, and an interval."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from myna.learners.mlp_network import EnsembleHead
from myna.state import State
from myna.tasks.regress.transform import TargetTransform
from myna.uncertainty.calibration import Array
from myna.uncertainty.variance import VarianceCalibration


@dataclass(frozen=True)
class Regressor:
    head: EnsembleHead
    transform: TargetTransform
    spread: VarianceCalibration
    is_laplace: bool  # Or else the errors are Gaussian.
    usual: float  # The training targets' mean.
    never_negative: bool
    seen: np.ndarray  # Short hashes of the training examples.

    def answer(self, outputs: Array) -> dict[str, Array]:
        """In the target's units, from the head's outputs in float64. For arrays and tensors alike."""
        centre, aleatoric, epistemic = self.spread.moments(outputs)
        total = aleatoric + epistemic
        mean, variance = self.transform.moments(centre, total)
        low, high = (self.transform.to_own(centre + sign * self.spread.radius * total**0.5) for sign in (-1, 1))
        if self.never_negative:
            mean, low, high = mean.clip(min=0), low.clip(min=0), high.clip(min=0) + (high <= 0) * variance**0.5
        return {
            "mean": mean,
            "std": variance**0.5,
            "aleatoric_std": (variance * aleatoric / total) ** 0.5,
            "epistemic_std": (variance * epistemic / total) ** 0.5,
            "low": low,
            "high": high,
        }

    def errors(self, outputs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's distance from its prediction in standard deviations, and its log-likelihood."""
        centre, aleatoric, epistemic = self.spread.moments(outputs)
        std = np.sqrt(aleatoric + epistemic)
        z = np.abs(self.transform.to_standard(values) - centre) / std
        nats = z * 2**0.5 + math.log(2) / 2 if self.is_laplace else (z**2 + math.log(2 * math.pi)) / 2
        return z, self.transform.log_slope(values) - nats - np.log(std)

    def outputs(self, features: np.ndarray) -> np.ndarray:
        return self.head(features).astype(float)

    def predict(self, features: np.ndarray) -> Iterator[dict[str, Any]]:
        columns = (column.tolist() for column in self.answer(self.outputs(features)).values())
        for mean, std, aleatoric, epistemic, *interval in zip(*columns, strict=True):
            yield {
                "mean": mean,
                "std": std,
                "aleatoric_std": aleatoric,
                "epistemic_std": epistemic,
                "interval": interval,
            }

    def to_bundle(self) -> State:
        head = self.head.to_bundle()
        facts = {"task": "regress", "classes": [], "warp": asdict(self.transform), "calibration": asdict(self.spread)}
        facts |= {name: getattr(self, name) for name in ("is_laplace", "usual", "never_negative")}
        return State(facts | head.description, head.arrays | {"seen": self.seen})

    @classmethod
    def from_bundle(cls, state: State) -> "Regressor":
        facts = state.description
        parts = (
            EnsembleHead.from_bundle(state),
            TargetTransform(**facts["warp"]),
            VarianceCalibration(**facts["calibration"]),
        )
        return cls(*parts, facts["is_laplace"], facts["usual"], facts["never_negative"], state.arrays["seen"])
