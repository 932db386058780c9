"""Temperature scaling, and measuring whether probabilities mean what they say."""

import math

import numpy as np

_COLDEST, _HOTTEST = 1e-4, 1e2


def log_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    scaled = (logits - logits.max(1, keepdims=True)).astype(np.float64) / temperature
    return scaled - np.log(np.exp(scaled).sum(1, keepdims=True))


def surprise_bits(log_p: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -log_p[np.arange(len(labels)), labels] / math.log(2)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The temperature at which held-out labels are least surprising.

    When every prediction is right that would be 0, and certainty. But n right answers only support a confidence of
    (n + 1) / (n + 2), by Laplace's rule of succession, so the mean confidence is held to that.
    """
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
