"""Optimisers, each of which takes one step given a function that evaluates the loss and its gradient."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

import torch
from torch import Tensor

Evaluate = Callable[[], Tensor]

_MUON_DECAY = 0.2


class Optimiser(Protocol):
    parameters: list[Tensor]
    converged: bool

    def step(self, evaluate: Evaluate) -> Tensor:
        """Move the parameters, and return the loss."""


class AdamW:
    """AdamW with clipped gradients, a short warm-up and a cosine decay to zero."""

    converged = False

    def __init__(self, parameters: Iterable[Tensor], lr: float, steps: int) -> None:
        self.parameters = list(parameters)
        self._adamw = torch.optim.AdamW(self.parameters, lr, weight_decay=0.05)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._adamw, lambda step: min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2
        )

    def step(self, evaluate: Evaluate) -> Tensor:
        loss = evaluate()
        torch.nn.utils.clip_grad_norm_(self.parameters, 5.0)
        self._adamw.step()
        self._schedule.step()
        return loss


class Muon(AdamW):
    """Steps each of the `matrices` along its orthogonalised momentum (Jordan et al. 2024), and the rest by AdamW.

    Every direction of a layer then learns at one rate, which matters when there are only a few passes over the data.
    torch's own Muon takes no convolutions.
    """

    def __init__(self, matrices: Iterable[Tensor], others: Iterable[Tensor], lr: float, steps: int, half: bool) -> None:
        super().__init__(others, lr / 5, steps)
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
        self._dtype = torch.bfloat16 if half else torch.float32
        self.parameters = [*self.parameters, *self._momenta]

    def step(self, evaluate: Evaluate) -> Tensor:
        lr = 5 * float(self._schedule.get_last_lr()[0])
        loss = super().step(evaluate)
        for matrix, momentum in self._momenta.items():
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 0.1)
            ahead = matrix.grad.lerp_(momentum, 0.9).movedim(1, -1)  # As a channels-last kernel lies in memory.
            direction = _orthogonalise(ahead.flatten(1).to(self._dtype))
            gain = math.sqrt(max(1, direction.shape[0] / direction.shape[1]))
            matrix.detach().mul_(1 - lr * _MUON_DECAY).movedim(1, -1).sub_(direction.reshape_as(ahead), alpha=lr * gain)
        return loss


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
    """L-BFGS with a backtracking line search, for a loss that is the same at every step.

    torch has one, but using any of torch.optim imports its compiler, which takes longer than fitting a linear head.
    """

    def __init__(self, parameters: Iterable[Tensor], tolerance: float, memory: int = 8) -> None:
        self.parameters = list(parameters)
        self.converged = False
        self._tolerance = tolerance  # Stop when a step promises less than this share of the loss.
        self._history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=memory)
        self._here: tuple[Tensor, Tensor] | None = None

    def step(self, evaluate: Evaluate) -> Tensor:
        loss, gradient = self._here or (evaluate(), self._gradient())
        direction = self._direction(gradient)
        slope = float(gradient @ direction)
        if -slope > self._tolerance * float(loss):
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
