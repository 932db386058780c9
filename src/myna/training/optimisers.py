"""Optimisers, each of which takes one step given a function that evaluates the loss and its gradient.

None is a torch.optim class: making one imports torch's compiler, which takes longer than a small model's whole fit.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from myna import ranks

Evaluate = Callable[[], Tensor]

_LONGEST_GRADIENT = 5.0


class Optimiser(Protocol):
    parameters: list[Tensor]
    converged: bool
    lr: float  # The peak, or 0 if it finds its own.

    def step(self, evaluate: Evaluate, rate: float) -> Tensor:
        """Move the parameters at that share of the peak learning rate, and return the loss."""

    def state(self) -> dict[str, Tensor]: ...

    def restore(self, state: dict[str, Tensor]) -> None: ...


class ParamGroup(NamedTuple):
    parameters: Sequence[Tensor]
    share: float = 1.0  # Of the learning rate.
    decay: float = 0.05
    orthogonal: bool = False  # For Muon.


class Sgd:
    """Gradient descent with momentum, clipped gradients and decoupled weight decay."""

    converged = False
    _BUFFERS: tuple[str, ...] = ("momentum",)

    def __init__(self, groups: Sequence[ParamGroup], lr: float) -> None:
        self.parameters = [parameter for group in groups for parameter in group.parameters]
        self._groups, self.lr = groups, lr
        self._buffers = [{name: [self._zeros(name, p) for p in g.parameters] for name in self._BUFFERS} for g in groups]

    @staticmethod
    def _zeros(name: str, parameter: Tensor) -> Tensor:
        return parameter.new_zeros((), dtype=torch.float32) if name == "steps" else torch.zeros_like(parameter)

    def step(self, evaluate: Evaluate, rate: float) -> Tensor:
        loss = evaluate()
        with torch.no_grad():
            _clip([parameter.grad for parameter in self.parameters if parameter.grad is not None])
            for group, buffers in zip(self._groups, self._buffers, strict=True):
                gradients = [parameter.grad for parameter in group.parameters if parameter.grad is not None]
                self._update(group, gradients, buffers, self.lr * group.share * rate)
        return loss

    def _update(self, group: ParamGroup, gradients: list[Tensor], buffers: dict[str, list[Tensor]], lr: float) -> None:
        for parameter, gradient, momentum in zip(group.parameters, gradients, buffers["momentum"], strict=True):
            # Its learning rates are far above AdamW's, for which the decay is given.
            parameter.mul_(1 - lr * group.decay / 25).sub_(momentum.mul_(0.9).add_(gradient), alpha=lr)

    def state(self) -> dict[str, Tensor]:
        return {
            f"{i}/{name}/{k}": tensor
            for i, buffers in enumerate(self._buffers)
            for name, tensors in buffers.items()
            for k, tensor in enumerate(tensors)
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])


def _clip(gradients: list[Tensor]) -> None:
    """torch's `clip_grad_norm_` takes a tenth of a small network's step, and refuses `foreach` on a Mac's GPU."""
    if (length := float(torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))))) > _LONGEST_GRADIENT:
        torch._foreach_mul_(gradients, _LONGEST_GRADIENT / length)


class AdamW(Sgd):
    _BUFFERS = ("momentum", "square", "steps")

    def _update(self, group: ParamGroup, gradients: list[Tensor], buffers: dict[str, list[Tensor]], lr: float) -> None:
        lists: Any = group.parameters, gradients, buffers["momentum"], buffers["square"], [], buffers["steps"]
        usual: Any = {"amsgrad": False, "maximize": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
        adamw(*lists, fused=True, lr=lr, weight_decay=group.decay, **usual)  # type: ignore[misc]


class Muon(AdamW):
    """Steps each matrix of an `orthogonal` group along its orthogonalised momentum (Jordan et al. 2024).

    Every direction of a layer then learns at one rate, which matters when there are only a few passes over the data.
    torch's own Muon takes no convolutions.
    """

    def __init__(self, groups: Sequence[ParamGroup], lr: float, half: bool) -> None:
        super().__init__(groups, lr)
        self._dtype = torch.bfloat16 if half else torch.float32

    def _update(self, group: ParamGroup, gradients: list[Tensor], buffers: dict[str, list[Tensor]], lr: float) -> None:
        if not group.orthogonal:
            super()._update(group, gradients, buffers, lr)
            return
        for matrix, gradient, momentum in zip(group.parameters, gradients, buffers["momentum"], strict=True):
            momentum.lerp_(gradient, 0.1)
            ahead = gradient.lerp_(momentum, 0.9).movedim(1, -1)  # As a channels-last kernel lies in memory.
            direction = _orthogonalise(ahead.flatten(1).to(self._dtype))
            gain = math.sqrt(max(1, direction.shape[0] / direction.shape[1]))
            matrix.mul_(1 - lr * group.decay).movedim(1, -1).sub_(direction.reshape_as(ahead), alpha=lr * gain)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Brings the singular values near 1, by a Newton-Schulz iteration that trades exactness for few steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Lbfgs:
    """L-BFGS with a backtracking line search, for a loss that is the same at every step."""

    def __init__(self, parameters: Iterable[Tensor], tolerance: float, memory: int = 8) -> None:
        self.parameters = list(parameters)
        self.converged, self.lr = False, 0.0
        self._tolerance = tolerance  # Stop when a step promises less than this share of the loss.
        self._history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=memory)
        self._here: tuple[Tensor, Tensor] | None = None

    def step(self, evaluate: Evaluate, rate: float) -> Tensor:
        loss, gradient = self._here or (evaluate(), self._gradient())
        direction = self._direction(gradient)
        slope = ranks.by_first(lambda: float(gradient @ direction))
        if -slope > self._tolerance * abs(float(loss)):
            length, moved = 1.0, 0.0
            for _ in range(12):
                self._move(direction, length - moved)
                moved, new_loss = length, evaluate()
                if float(new_loss) < float(loss) + 1e-4 * length * slope:
                    self._here = new_loss, self._gradient()
                    self._remember(length * direction, self._here[1] - gradient)
                    return new_loss
                length *= 0.3
            self._move(direction, -moved)  # Rounding hides any further gain.
        self.converged = True
        return loss

    def state(self) -> dict[str, Tensor]:
        pairs = {f"pair/{i}": torch.stack(entry[:2]) for i, entry in enumerate(self._history)}
        return pairs | (dict(zip(("loss", "gradient"), self._here, strict=True)) if self._here else {})

    def restore(self, state: dict[str, Tensor]) -> None:
        device = self.parameters[0].device
        self._here = (state["loss"].to(device), state["gradient"].to(device)) if "loss" in state else None
        for i in range(sum(name.startswith("pair/") for name in state)):
            self._remember(*(row.to(device, copy=True) for row in state[f"pair/{i}"]))

    def _gradient(self) -> Tensor:
        return torch.cat([p.grad.flatten() for p in self.parameters if p.grad is not None])

    def _move(self, direction: Tensor, length: float) -> None:
        for parameter, part in zip(self.parameters, direction.split([p.numel() for p in self.parameters]), strict=True):
            parameter.detach().add_(part.view_as(parameter), alpha=length)

    def _remember(self, move: Tensor, gradient_change: Tensor) -> None:
        if (curvature := float(move @ gradient_change)) > 1e-20:
            self._history.append((move, gradient_change, curvature))

    def _direction(self, gradient: Tensor) -> Tensor:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        direction, shares = -gradient, []
        for move, change, curvature in reversed(self._history):
            shares.append(float(move @ direction) / curvature)
            direction.sub_(change, alpha=shares[-1])
        if self._history:
            _, change, curvature = self._history[-1]
            direction *= curvature / float(change @ change)
        for move, change, curvature in self._history:
            direction.add_(move, alpha=shares.pop() - float(change @ direction) / curvature)
        return direction
