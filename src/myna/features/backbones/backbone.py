"""A backbone as plain data, which needs no torch."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from myna.state import State, saved_as

SMALL_CNN, PATCH_CNN = "myna_small_cnn", "myna_patch_cnn"  # What Myna trains from scratch.


@saved_as("backbone-spec")
@dataclass(frozen=True)
class Spec:
    """All that is needed, beside the weights, to run a backbone."""

    name: str
    architecture: str
    size: int
    crop: float = 1.0
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)
    arguments: dict[str, Any] = field(default_factory=dict)
    graph: dict[str, Any] | None = None  # The shape of a vision transformer that the int8 graph reproduces.
    licence: str | None = None  # Of pretrained weights, as their publisher names it.


@saved_as("backbone")
@dataclass(frozen=True, eq=False)
class Backbone:
    spec: Spec
    weights: dict[str, np.ndarray]

    @property
    def state(self) -> State:
        return State(asdict(self.spec), self.weights)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides the features."""
        shape = {name: value for name, value in asdict(self.spec).items() if name != "licence"}
        return State(shape, self.weights).fingerprint


def prefix_tokens(weights: dict[str, np.ndarray]) -> np.ndarray:
    """A vision transformer's class token and registers."""
    return np.concatenate([weights[name][0] for name in ("cls_token", "reg_token") if name in weights])
