"""Several MLPs side by side, which run and learn in one batched pass."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from myna.features.backbones.cnns import ACTIVATIONS
from myna.features.backbones.networks import arrays_of, seeded
from myna.features.base import VectorFeatures
from myna.learners.base import in_fixed_blocks
from myna.learners.linear import LinearPredictor
from myna.state import saved_as


class MlpEnsemble(nn.Module):
    """From rows × inputs to rows × members × outputs. `widths` runs from the inputs to the outputs."""

    centre: Tensor
    gain: Tensor

    def __init__(self, widths: Sequence[int], members: int, activation: str) -> None:
        super().__init__()
        self.widths, self.members, self.activation_name = list(widths), members, activation
        self.activation = ACTIVATIONS[activation]()
        self.register_buffer("centre", torch.zeros(widths[0]))
        self.register_buffer("gain", torch.ones(()))
        pairs = list(itertools.pairwise(widths))
        self.weights = nn.ParameterList(torch.randn(members, a, b) / a**0.5 for a, b in pairs)
        self.biases = nn.ParameterList(torch.zeros(members, 1, b) for _, b in pairs)
        self.weights[-1].data *= 0.1

    def forward(self, inputs: Tensor, kept: Tensor | None = None, members: slice | None = None) -> Tensor:
        """`kept` is dropout's factor, members × rows × the first hidden width."""
        layers: list[tuple[Tensor, Tensor]]
        layers = list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))
        layers = [(weight[members], bias[members]) for weight, bias in layers] if members else layers
        x = ((inputs - self.centre) * self.gain).expand(int(layers[0][0].shape[0]), -1, -1)
        for depth, (weight, bias) in enumerate(layers):
            x = self.activation(x) if depth else x
            x = torch.baddbmm(bias, x * kept if depth == 1 and kept is not None else x, weight)
        return x.transpose(0, 1)

    @classmethod
    def from_weights(cls, state: Mapping[str, Tensor], activation: str) -> Self:
        """A copy on the CPU."""
        layers = [state[f"weights.{i}"] for i in range(sum(name.startswith("weights.") for name in state))]
        with seeded(0):
            network = cls([len(state["centre"]), *(layer.shape[2] for layer in layers)], len(layers[0]), activation)
        network.load_state_dict(state)
        return network

    def only(self, members: slice) -> Self:
        state = {name: x[members] if x.ndim == 3 else x for name, x in self.state_dict().items()}
        return self.from_weights(state, self.activation_name)

    def beside(self, other: Self) -> Self:
        theirs = other.state_dict()
        state = {name: torch.cat([x, theirs[name]]) if x.ndim == 3 else x for name, x in self.state_dict().items()}
        return self.from_weights(state, self.activation_name)

    def copy_members(self, source: Self, members: slice) -> None:
        for own, theirs in zip(self.parameters(), source.parameters(), strict=True):
            own.data[members] = theirs.data[members]


@saved_as("mlp")
@dataclass(frozen=True, eq=False)
class MlpPredictor:
    weights: dict[str, np.ndarray]
    activation: str

    @classmethod
    def of(cls, network: MlpEnsemble) -> Self:
        return cls(arrays_of(network), network.activation_name)

    @cached_property
    def _network(self) -> MlpEnsemble:
        return as_network(self).requires_grad_(False)

    def __call__(self, features: VectorFeatures) -> np.ndarray:
        with torch.autocast("cpu", enabled=False):  # The caller's may be on.
            return in_fixed_blocks(lambda vectors: self._network(torch.tensor(vectors)).numpy(), features)


def as_network(predictor: LinearPredictor | MlpPredictor) -> MlpEnsemble:
    """A fresh module, to train further or to export."""
    if isinstance(predictor, MlpPredictor):
        return MlpEnsemble.from_weights(
            {k: torch.tensor(v) for k, v in predictor.weights.items()}, predictor.activation
        )
    weight, bias = torch.tensor(predictor.weight.T)[None], torch.tensor(predictor.bias)[None, None]
    gain = torch.tensor(weight.shape[1] ** 0.5)  # Inputs of unit variance, which usual learning rates expect.
    state = {"centre": torch.zeros(weight.shape[1]), "gain": gain, "weights.0": weight / gain, "biases.0": bias}
    return MlpEnsemble.from_weights(state, "relu")


def as_predictor(network: MlpEnsemble) -> LinearPredictor | MlpPredictor:
    """Linear where it can be, so that it needs no torch."""
    if len(network.widths) > 2 or network.members > 1:
        return MlpPredictor.of(network)
    weight = (network.gain * network.weights[0][0]).T.contiguous()
    bias = network.biases[0][0, 0] - weight @ network.centre
    return LinearPredictor(weight.numpy(force=True), bias.numpy(force=True))
