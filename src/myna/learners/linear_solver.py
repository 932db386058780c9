"""Minimising a penalised loss over a linear model's weights."""

import numpy as np
import torch
from torch import Tensor

from myna import ranks
from myna.learners.base import ExampleObjective
from myna.training.loop import Problem, Schedule, fit
from myna.training.optimisers import Lbfgs

_BIAS_SHARE = 1e-4  # The bias is all but free.
_MOST_STEPS = 300


class LinearSolver:
    """The features in coordinates where the loss is nearly round, so that L-BFGS needs few steps.

    They are centred and turned to their principal axes, with a column of ones for the bias. Turning does not change
    the penalty, so it does not change the answer, and folds can share it without sharing anything that they learn.
    """

    def __init__(self, features: np.ndarray, objective: ExampleObjective, device: str) -> None:
        self.objective, self.device = objective, device
        self.centre = torch.from_numpy(features.mean(0, dtype=np.float64).astype(np.float32))
        centred = torch.from_numpy(features) - self.centre
        variances, axes = torch.linalg.eigh((centred.T @ centred / len(centred)).double())
        used = variances > 1e-7 * variances[-1] + 1e-14  # Few examples span few axes.
        total = variances[used].sum()
        self.axes = (axes[:, used] / total.sqrt()).float()
        self.inputs = torch.cat([centred @ self.axes, torch.ones(len(centred), 1)], 1).to(device)
        self.variances = torch.cat([variances[used] / total, torch.ones(1)]).float().to(device)
        self.penalised = torch.ones_like(self.variances)
        self.penalised[-1] = _BIAS_SHARE

    def zeros(self) -> Tensor:
        return self.inputs.new_zeros(self.inputs.shape[1], len(self.objective.initial_bias))

    def solve(self, rows: np.ndarray, penalty: float, start: Tensor, tolerance: float) -> Tensor:
        """The weights, bias last, that minimise the penalised loss of some rows."""
        rows = rows[self.objective.weights[rows] > 0]
        inputs, weights = self.inputs[torch.from_numpy(rows)], self.objective.weights[rows]
        decay = self.penalised * (penalty / float(weights.sum()))
        # Scale each axis by its curvature at the start: its variance times the loss's curvature, plus the penalty's.
        sample = (inputs[:: len(inputs) // 512 + 1] @ start).softmax(1)
        curvature = 2.0 if self.objective.config.loss == "mse" else float((sample * (1 - sample)).mean()) + 1e-8
        scale = (curvature * self.variances + decay).rsqrt()
        inputs *= scale
        free = (start / scale[:, None]).requires_grad_()
        half_decay = (decay * scale**2 / 2)[:, None]
        places, shares = torch.from_numpy(rows), torch.tensor(weights[:, None], device=self.device)
        is_weighted = bool((weights != 1).any())

        def span(part: Tensor) -> slice:  # A full batch comes in order, and a slice needs no copy.
            return slice(int(part[0]), int(part[-1]) + 1)

        problem = Problem(
            lambda part, _: (inputs[span(part)] @ free)[:, None],
            lambda outputs, part, _: self.objective.loss(
                outputs, places[span(part)], shares[span(part)] if is_weighted else None, 0
            ),
            torch.from_numpy(weights),
            penalty=lambda: (half_decay * free.square()).sum(),
        )
        with ranks.alone():
            fit(problem, Lbfgs([free], tolerance), Schedule(_MOST_STEPS))
        return free.detach() * scale[:, None]

    def logits(self, rows: np.ndarray, solution: Tensor) -> np.ndarray:
        return (self.inputs[torch.from_numpy(rows)] @ solution).cpu().numpy()

    def coefficients(self, solution: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the bias, for the features as they came."""
        weight = (self.axes @ solution[:-1].cpu()).T.contiguous()
        return weight.numpy(), (solution[-1].cpu() - weight @ self.centre).numpy()
