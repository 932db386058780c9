"""Fitting a linear head on a frozen backbone's features, with its regularisation chosen out of fold."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from myna import ranks
from myna.console import progress
from myna.data.splits import NEVER_HELD_OUT
from myna.features.backbones.backbone import Backbone
from myna.learners.base import Fit
from myna.learners.linear import LinearHead, unit_length
from myna.tasks.classify.objective import WhichClass
from myna.training.loop import Objective, Plan, fit
from myna.training.optimisers import Lbfgs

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

    def __init__(self, features: np.ndarray, question: WhichClass, device: str) -> None:
        self.question, self.device = question, device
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
        return self.inputs.new_zeros(self.inputs.shape[1], len(self.question.initial_bias))

    def solve(self, rows: np.ndarray, strength: float, start: Tensor, tolerance: float) -> Tensor:
        """The weights, bias last, that minimise the penalised loss of some rows."""
        rows = rows[self.question.weights[rows] > 0]
        inputs, weights = self.inputs[torch.from_numpy(rows)], self.question.weights[rows]
        decay = self.penalised * (strength / float(weights.sum()))
        # Scale each axis by its curvature at the start: its variance times the loss's curvature, plus the penalty's.
        sample = (inputs[:: len(inputs) // 512 + 1] @ start).softmax(1)
        curvature = 2.0 if self.question.loss_name == "mse" else float((sample * (1 - sample)).mean()) + 1e-8
        scale = (curvature * self.variances + decay).rsqrt()
        inputs *= scale
        free = (start / scale[:, None]).requires_grad_()
        half_decay = (decay * scale**2 / 2)[:, None]
        places, shares = torch.from_numpy(rows), torch.tensor(weights[:, None], device=self.device)
        is_weighted = bool((weights != 1).any())

        def span(part: Tensor) -> slice:  # A full batch comes in order, and a slice needs no copy.
            return slice(int(part[0]), int(part[-1]) + 1)

        goal = Objective(
            lambda part, _: (inputs[span(part)] @ free)[:, None],
            lambda outputs, part, _: self.question.loss(
                outputs, places[span(part)], shares[span(part)] if is_weighted else None, 0
            ),
            torch.from_numpy(weights),
            penalty=lambda: (half_decay * free.square()).sum(),
        )
        with ranks.alone():
            fit(goal, Lbfgs([free], tolerance), Plan(_MOST_STEPS))
        return free.detach() * scale[:, None]

    def logits(self, rows: np.ndarray, solution: Tensor) -> np.ndarray:
        return (self.inputs[torch.from_numpy(rows)] @ solution).cpu().numpy()

    def head(self, solution: Tensor) -> LinearHead:
        weight = (self.axes @ solution[:-1].cpu()).T.contiguous()
        return LinearHead(weight.numpy(), (solution[-1].cpu() - weight @ self.centre).numpy())


def fit_linear(backbone: Backbone | None, features: np.ndarray, question: WhichClass, device: str) -> Fit:
    """Weaken the penalty until held-out bits get worse, and fit all the rows with the best."""
    problem = LinearProblem(unit_length(features), replace(question, fixed_noise=True), device)
    everything, held_out = np.arange(len(features)), np.flatnonzero(question.folds != NEVER_HELD_OUT)
    folds, curve = question.folds[held_out], []
    solutions = {fold: problem.zeros() for fold in np.unique(folds).tolist()}
    shape = len(held_out), 1, len(question.initial_bias)
    fewest_bits, chosen = math.inf, _UNTESTED_STRENGTH
    best, best_outputs = {0: problem.zeros()}, np.empty(shape, np.float32)
    with progress("Choosing the head", len(STRENGTHS) * len(solutions)) as advance:
        for strength in STRENGTHS if solutions else ():
            outputs = np.empty(shape, np.float32)
            for fold, start in solutions.items():  # Each fold goes on from its own weights: others have seen its rows.
                solutions[fold] = problem.solve(np.flatnonzero(question.folds != fold), strength, start, tolerance=3e-4)
                outputs[folds == fold, 0] = problem.logits(held_out[folds == fold], solutions[fold])
                advance(1)
            curve.append([strength, bits := question.bits(outputs, held_out)])
            if bits > 1.005 * fewest_bits:
                break
            if bits < fewest_bits:
                fewest_bits, chosen, best, best_outputs = bits, strength, dict(solutions), outputs
    head = problem.head(problem.solve(everything, chosen, torch.stack(list(best.values())).mean(0), tolerance=1e-6))
    chart = {"title": "Choosing the head", "x": "strength of the penalty", "y": "bits", "log_x": True}
    facts = {"strength": chosen, "curves": [chart | {"lines": {"held out": curve[::-1]}}] if len(curve) > 1 else []}
    return Fit(backbone, head, everything, held_out, best_outputs, facts, lambda: problem.head(best[0]))
