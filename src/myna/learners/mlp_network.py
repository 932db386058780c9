"""Several perceptrons side by side, which run and learn in one batched pass."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor, nn

from myna.features.backbones.cnns import ACTIVATIONS
from myna.features.backbones.networks import arrays_of, seeded
from myna.features.tabular import Expansion
from myna.learners.linear import LinearHead, unit_length
from myna.state import State

_AT_ONCE = 2048


class MlpEnsemble(nn.Module):
    """From rows × inputs to rows × members × outputs. `widths` runs from the inputs to the outputs."""

    centre: Tensor
    gain: Tensor

    def __init__(self, widths: Sequence[int], members: int, activation: str) -> None:
        super().__init__()
        self.shape = {"widths": list(widths), "members": members, "activation": activation}
        self.widths, self.members, self.activation = list(widths), members, ACTIVATIONS[activation]()
        self.register_buffer("centre", torch.zeros(widths[0]))
        self.register_buffer("gain", torch.ones(()))
        pairs = list(itertools.pairwise(widths))
        self.weights = nn.ParameterList(torch.randn(members, a, b) / a**0.5 for a, b in pairs)
        self.biases = nn.ParameterList(torch.zeros(members, 1, b) for _, b in pairs)
        self.weights[-1].data *= 0.1

    def forward(self, inputs: Tensor, kept: Tensor | None = None) -> Tensor:
        """`kept` is dropout's factor, members × rows × the first hidden width."""
        x = ((inputs - self.centre) * self.gain).expand(self.members, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = self.activation(x) if depth else x
            x = torch.baddbmm(bias, x * kept if depth == 1 and kept is not None else x, weight)
        return x.transpose(0, 1)

    def only(self, members: np.ndarray) -> "MlpEnsemble":
        return self._with({k: v[members] if v.ndim == 3 else v for k, v in self.state_dict().items()})

    def beside(self, other: "MlpEnsemble") -> "MlpEnsemble":
        theirs = other.state_dict()
        return self._with({k: torch.cat([v, theirs[k]]) if v.ndim == 3 else v for k, v in self.state_dict().items()})

    def _with(self, state: dict[str, Tensor]) -> "MlpEnsemble":
        """A copy on the CPU, with other members."""
        with seeded(0):
            result = MlpEnsemble(self.widths, len(state["weights.0"]), str(self.shape["activation"]))
        result.load_state_dict(state)
        return result

    @classmethod
    def from_linear(cls, head: LinearHead) -> "MlpEnsemble":
        with seeded(0):
            result = cls(head.weight.shape[::-1], 1, "relu")
        result.gain.fill_(result.widths[0] ** 0.5)  # Inputs of unit variance, which usual learning rates expect.
        result.weights[0].data[0] = torch.tensor(head.weight.T) / result.gain
        result.biases[0].data[0, 0] = torch.tensor(head.bias)
        return result

    def as_linear(self) -> LinearHead:
        weight = (self.gain * self.weights[0][0]).T.contiguous()
        return LinearHead(weight.numpy(force=True), (self.biases[0][0, 0] - weight @ self.centre).numpy(force=True))


class EnsembleHead:
    """Trained perceptrons on a backbone's features or, with an expansion, on a table's cells."""

    def __init__(self, perceptrons: MlpEnsemble, expansion: Expansion | None) -> None:
        self.perceptrons, self.expansion = perceptrons, expansion

    def inputs(self, features: np.ndarray) -> np.ndarray:
        return self.expansion(features) if self.expansion else unit_length(features)

    def vectors(self, features: np.ndarray) -> np.ndarray:
        """Of unit length, for comparing examples. A constant beside a row's inputs keeps how far out it lies."""
        inputs = self.inputs(features)
        if self.expansion:
            inputs = np.c_[inputs, np.full(len(inputs), features.shape[1] ** 0.5, np.float32)]
        return unit_length(inputs)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        device = self.perceptrons.gain.device
        with torch.no_grad():
            parts = (features[start : start + _AT_ONCE] for start in range(0, len(features) or 1, _AT_ONCE))
            return torch.cat(
                [self.perceptrons(torch.tensor(self.inputs(x), device=device)).cpu() for x in parts]
            ).numpy()

    def to_bundle(self) -> State:
        expansion = {f"expansion/{k}": v for k, v in asdict(self.expansion).items()} if self.expansion else {}
        return State({"perceptrons": self.perceptrons.shape}, arrays_of(self.perceptrons, "perceptrons/") | expansion)

    @classmethod
    def from_bundle(cls, state: State) -> "EnsembleHead":
        with seeded(0):
            perceptrons = MlpEnsemble(**state.description["perceptrons"])
        perceptrons.load_state_dict({k: torch.tensor(v) for k, v in state.part("perceptrons/").items()})
        expansion = state.part("expansion/")
        return cls(perceptrons, Expansion(**expansion) if expansion else None)
