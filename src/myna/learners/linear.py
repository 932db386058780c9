"""The usual head of a classifier. It needs only NumPy, so a few photos are done before torch could be imported."""

from dataclasses import asdict, dataclass

import numpy as np

from myna.state import State


def unit_length(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class LinearHead:
    weight: np.ndarray
    bias: np.ndarray

    vectors = staticmethod(unit_length)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Rows × members × outputs, as an ensemble of one."""
        return (unit_length(features) @ self.weight.T + self.bias)[:, None]

    def to_bundle(self) -> State:
        return State({}, asdict(self))
