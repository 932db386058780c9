"""A linear classifier, with its L2 penalty chosen out of fold. Predicting needs only NumPy, so it starts at once."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from myna.data.splits import FOLDS
from myna.features.base import VectorFeatures
from myna.learners.base import ExampleObjective, Fit, Roles, in_fixed_blocks, mean_without_each_fold
from myna.messages import progress
from myna.state import saved_as

# The loss is summed over examples, and penalty / 2 × |weights|² is added. Features are scaled to a total variance of 1,
# so one list suits every backbone and data set.
PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4)
_UNTESTED_PENALTY = 0.1


@saved_as("linear")
@dataclass(frozen=True, eq=False)
class LinearPredictor:
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, features: VectorFeatures) -> np.ndarray:
        """Rows × members × outputs, as an ensemble of one."""
        return in_fixed_blocks(lambda vectors: vectors @ self.weight.T + self.bias, features)[:, None]


class _Candidate(NamedTuple):
    bits: float
    penalty: float
    solutions: dict
    outputs: np.ndarray


@dataclass(frozen=True)
class LinearLearner:
    device: str
    refits = 2
    selects = False

    def fit(self, features: VectorFeatures, objective: ExampleObjective, roles: Roles) -> Fit:
        """Weaken the penalty until held-out bits get worse, and fit all the rows with the best."""
        from myna.learners.linear_solver import LinearSolver

        solver, held_out = LinearSolver(features.vectors(), objective, self.device), roles.held_out
        folds, shape, curve = roles.folds[held_out], (len(held_out), 1, len(objective.initial_bias)), []
        solutions = {fold: solver.zeros() for fold in np.unique(folds).tolist()}
        # The best by the other folds' bits for each fold, and last the best by all of them.
        best = [_Candidate(math.inf, _UNTESTED_PENALTY, {0: solver.zeros()}, np.empty(shape, np.float32))] * (FOLDS + 1)
        with progress("Choosing the head", len(PENALTIES) * len(solutions)) as advance:
            for penalty in PENALTIES if solutions else ():
                outputs = np.empty(shape, np.float32)
                for fold, start in solutions.items():  # Each goes on from its own weights: others have seen its rows.
                    solutions[fold] = solver.solve(np.flatnonzero(roles.folds != fold), penalty, start, tolerance=3e-4)
                    outputs[folds == fold, 0] = solver.logits(held_out[folds == fold], solutions[fold])
                    advance(1)
                losses = mean_without_each_fold(objective.surprise(outputs, held_out), folds, FOLDS + 1).tolist()
                curve.append([penalty, losses[-1]])
                if losses[-1] > 1.005 * best[-1].bits:
                    break
                pairs = zip(best, losses, strict=True)
                best = [
                    _Candidate(bits, penalty, dict(solutions), outputs) if bits < b.bits else b for b, bits in pairs
                ]
        chosen, everything = best[-1], np.arange(len(features))
        mean: Any = sum(chosen.solutions.values()) / len(chosen.solutions)
        predictor = LinearPredictor(*solver.coefficients(solver.solve(everything, chosen.penalty, mean, 1e-6)))
        chart = {"title": "Choosing the head", "x": "L2 penalty", "y": "bits", "log_x": True, "kept": [chosen.penalty]}
        return Fit(
            features.featurizer,
            predictor,
            everything,
            held_out,
            chosen.outputs,
            {"l2_penalty": chosen.penalty, "curves": [chart | {"lines": {"held out": curve[::-1]}}] * (len(curve) > 1)},
            {fold: best[fold].outputs for fold in solutions},
            lambda: LinearPredictor(*solver.coefficients(best[0].solutions[0])),
        )
