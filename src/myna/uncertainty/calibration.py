"""Temperature scaling, and measuring whether probabilities mean what they say."""

import math
from typing import Any

import numpy as np

Array = Any

_COLDEST, _HOTTEST = 1e-4, 1e2
_MOST_LOGITS, _FEWEST_ROWS = 4_000_000, 1000


def log_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    scaled = (logits - logits.max(1, keepdims=True)).astype(np.float64) / temperature
    return scaled - np.log(np.exp(scaled).sum(1, keepdims=True))


def surprise_bits(log_p: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -log_p[np.arange(len(labels)), labels] / math.log(2)


def sample_rows(rows: int, width: int) -> np.ndarray | slice:
    """Enough of them to fit a number or two, so that the time does not grow with rows × classes."""
    most = max(_MOST_LOGITS // width, _FEWEST_ROWS)
    return np.sort(np.random.default_rng(0).permutation(rows)[:most]) if rows > most else slice(None)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The temperature at which held-out labels are least surprising.

    When every prediction is right that would be 0, and certainty. But n right answers only support a confidence of
    (n + 1) / (n + 2), by Laplace's rule of succession, so the mean confidence is held to that.
    """
    rows = sample_rows(*logits.shape)
    logits, labels, weights = logits[rows], labels[rows], weights[rows]
    gaps = logits - logits.max(1, keepdims=True)
    shares = weights / weights.sum()
    true_gap = shares @ gaps[np.arange(len(labels)), labels]
    most_confidence = (len(labels) + 1) / (len(labels) + 2)
    cold, hot = _COLDEST, _HOTTEST
    for _ in range(14):  # The surprise is convex in 1 / temperature, so bisection on its slope finds the minimum.
        temperature = math.sqrt(cold * hot)
        odds = np.exp(np.maximum(gaps / temperature, -60))  # The floor avoids slow subnormal numbers.
        confidence = 1 / odds.sum(1)
        expected_gap = shares @ (np.einsum("ij,ij->i", odds, gaps) * confidence)
        if expected_gap > true_gap or confidence.mean() > most_confidence:
            cold = temperature
        else:
            hot = temperature
    return hot


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over bins that hold equally many predictions."""
    gaps = (confidence - correct)[np.argsort(confidence, kind="stable")]
    return float(sum(abs(part.sum()) for part in np.array_split(gaps, bins)) / len(gaps))


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible near 0 and 1 and for few trials."""
    z = 1.959964
    centre = (right + z**2 / 2) / (total + z**2)
    spread = z * math.sqrt(right * (total - right) / total + z**2 / 4) / (total + z**2)
    return max(centre - spread, 0.0), min(centre + spread, 1.0)


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> list[list[float]]:
    """Mean confidence, accuracy and count, in bins that hold equally many predictions."""
    parts = (rows for rows in np.array_split(np.argsort(confidence, kind="stable"), bins) if len(rows))
    return [[round(float(x[rows].mean(dtype=float)), 4) for x in (confidence, correct)] + [len(rows)] for rows in parts]


def deferral(confidence: np.ndarray, outcome: np.ndarray) -> list[list[float]]:
    """For each share of the least sure predictions that is left to a person, the mean outcome of the rest."""
    totals = outcome[np.argsort(-confidence, kind="stable")].cumsum(dtype=float)
    kept = {math.ceil(len(totals) * (1 - share / 100)) for share in (0, 1, 2, 5, 10, 15, 20, 30, 40, 50, 60, 70, 80)}
    return [[round(1 - n / len(totals), 4), float(totals[n - 1] / n)] for n in sorted(kept - {0}, reverse=True)]


def pooled_logits(outputs: Array, classes: int) -> Array:
    """From an ensemble's rows × members × outputs. For arrays and tensors alike."""
    return without_noise(outputs, classes).mean(1)


def without_noise(outputs: Array, classes: int) -> Array:
    """Logits from outputs that may end with the log-variance of a noise on them. For arrays and tensors alike.

    Averaging a softmax over that noise is close to dividing its logits like this (MacKay 1992).
    """
    if outputs.shape[-1] == classes:
        return outputs
    return outputs[..., :classes] / (1 + math.pi / 4 * math.e ** outputs[..., classes:].clip(max=40)) ** 0.5
