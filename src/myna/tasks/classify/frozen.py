"""Fitting a linear head on a frozen backbone's features, with its regularisation chosen out of fold."""

import math

import numpy as np
import torch
from torch import Tensor

from myna.console import progress
from myna.data.splits import NEVER_HELD_OUT
from myna.models.backbone import Backbone
from myna.tasks.classify.classifier import Head, unit_length
from myna.tasks.classify.fitting import Fit, Targets, objective
from myna.training.loop import fit
from myna.training.optimisers import Lbfgs
from myna.trust.calibration import fit_temperature, log_probabilities, surprise_bits

# The loss is summed over photos, and strength / 2 × |weights|² is added. Features are scaled to a total variance of 1,
# so one list suits every backbone and data set.
STRENGTHS = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4)
_UNTESTED_STRENGTH = 0.1
_BIAS_SHARE = 1e-4  # The bias is all but free.
_MOST_STEPS = 300


class LinearProblem:
    """The features in coordinates where the loss is nearly round, so that L-BFGS needs few steps.

    They are centred and turned to their principal axes, with a column of ones for the bias. Turning does not change
    the penalty, so it does not change the answer, and folds can share it without sharing anything that they learn.
    """

    def __init__(self, features: np.ndarray, targets: Targets, loss: str, device: str) -> None:
        self.targets, self.loss, self.device = targets, loss, device
        self.centre = torch.from_numpy(features.mean(0, dtype=np.float64).astype(np.float32))
        centred = torch.from_numpy(features) - self.centre
        variances, axes = torch.linalg.eigh((centred.T @ centred / len(centred)).double())
        used = variances > 1e-7 * variances[-1] + 1e-14  # Few photos span few axes.
        total = variances[used].sum()
        self.axes = (axes[:, used] / total.sqrt()).float()
        self.inputs = torch.cat([centred @ self.axes, torch.ones(len(centred), 1)], 1).to(device)
        self.variances = torch.cat([variances[used] / total, torch.ones(1)]).float().to(device)
        self.penalised = torch.ones_like(self.variances)
        self.penalised[-1] = _BIAS_SHARE

    def zeros(self) -> Tensor:
        return self.inputs.new_zeros(self.inputs.shape[1], self.targets.class_count)

    def solve(self, rows: np.ndarray, strength: float, start: Tensor, tolerance: float) -> Tensor:
        """The weights, bias last, that minimise the penalised loss of some rows."""
        inputs, weights = self.inputs[torch.from_numpy(rows)], self.targets.weights[rows]
        decay = self.penalised * (strength / float(weights.sum()))
        # Scale each axis by its curvature at the start: its variance times the loss's curvature, plus the penalty's.
        sample = (inputs[:: len(inputs) // 512 + 1] @ start).softmax(1)
        curvature = 2.0 if self.loss == "mse" else float((sample * (1 - sample)).mean()) + 1e-8
        scale = (curvature * self.variances + decay).rsqrt()
        inputs *= scale
        free = (start / scale[:, None]).requires_grad_()
        half_decay = (decay * scale**2 / 2)[:, None]
        goal = objective(
            self.loss,
            lambda part: inputs[part] @ free,
            self.targets.labels[rows],
            weights,
            self.device,
            penalty=lambda: (half_decay * free.square()).sum(),
        )
        fit(goal, Lbfgs([free], tolerance), _MOST_STEPS)
        return free.detach() * scale[:, None]

    def logits(self, rows: np.ndarray, solution: Tensor) -> np.ndarray:
        return (self.inputs[torch.from_numpy(rows)] @ solution).cpu().numpy()

    def head(self, solution: Tensor) -> Head:
        weight = (self.axes @ solution[:-1].cpu()).T.contiguous()
        return Head(weight.numpy(), (solution[-1].cpu() - weight @ self.centre).numpy())


def fit_frozen(backbone: Backbone, features: np.ndarray, targets: Targets, loss: str, device: str) -> Fit:
    features = unit_length(features)
    problem = LinearProblem(features, targets, loss, device)
    everything, held_out = np.arange(len(features)), np.flatnonzero(targets.folds != NEVER_HELD_OUT)
    strength, start, logits = _choose_strength(problem, held_out)
    head = problem.head(problem.solve(everything, strength, start, tolerance=1e-6))
    return Fit(backbone, head, features, everything, held_out, logits, {"strength": strength})


def _choose_strength(problem: LinearProblem, held_out: np.ndarray) -> tuple[float, Tensor, np.ndarray]:
    """Weaken the penalty until held-out bits get worse. Return the best strength, its mean weights and its logits."""
    targets = problem.targets
    folds, labels, weights = targets.folds[held_out], targets.labels[held_out], targets.weights[held_out]
    solutions = {fold: problem.zeros() for fold in np.unique(folds)}
    best = (_UNTESTED_STRENGTH, problem.zeros(), np.empty((0, targets.class_count), np.float32))
    fewest_bits = math.inf
    with progress("Choosing the head", len(STRENGTHS) * len(solutions)) as advance:
        for strength in STRENGTHS if solutions else ():
            logits = np.empty((len(held_out), targets.class_count), np.float32)
            for fold, start in solutions.items():  # Each fold goes on from its own weights: others have seen its rows.
                solutions[fold] = problem.solve(np.flatnonzero(targets.folds != fold), strength, start, tolerance=3e-4)
                logits[folds == fold] = problem.logits(held_out[folds == fold], solutions[fold])
                advance(1)
            log_p = log_probabilities(logits, fit_temperature(logits, labels, weights))
            bits = float(np.average(surprise_bits(log_p, labels), weights=weights))
            if bits > 1.005 * fewest_bits:
                break
            if bits < fewest_bits:
                best, fewest_bits = (strength, torch.stack(list(solutions.values())).mean(0), logits), bits
    return best
