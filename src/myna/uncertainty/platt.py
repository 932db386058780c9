"""Turning a detector's logits into the chance that a box is right, and choosing where to cut."""

import numpy as np


def platt(logits: np.ndarray, slope: float, offset: float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -(slope * logits.astype(np.float64) + offset)))


def fit_platt(logits: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """The slope and offset that make held-out outcomes least surprising (Platt 1999).

    A weak pull towards leaving the logits as they are keeps the fit finite when they separate the outcomes perfectly.
    """
    inputs, unchanged, pull = np.c_[logits, np.ones(len(logits))], np.array([1.0, 0.0]), 0.5

    def surprise(weights: np.ndarray) -> float:
        nats = np.logaddexp(0, (1 - 2 * right) * (inputs @ weights)).sum()
        return float(nats + pull / 2 * np.square(weights - unchanged).sum())

    weights = unchanged
    for _ in range(25):  # Newton's method, with steps cut back until they help.
        p = platt(logits, *weights)
        gradient = inputs.T @ (p - right) + pull * (weights - unchanged)
        step = np.linalg.solve(inputs.T * (p * (1 - p)) @ inputs + pull * np.eye(2), gradient)
        weights = min((weights - share * step for share in (1, 0.3, 0.1, 0.01)), key=surprise)
    return max(float(weights[0]), 0.05), float(weights[1])  # The order of the boxes must stay.


def best_threshold(chances: np.ndarray, right: np.ndarray, objects: int) -> float:
    """The cut that gives the best F1.

    For calibrated chances that is half of the best F1 itself (Lipton et al. 2014), which few photos pin down far better
    than they do the place of the maximum.
    """
    if not right.any():
        return 0.5
    found = right[np.argsort(-chances, kind="stable")].cumsum()
    return round(float((found / (np.arange(1, len(found) + 1) + objects)).max()), 2)
