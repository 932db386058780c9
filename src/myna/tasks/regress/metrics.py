"""Scoring a regressor's answers against targets, and ranking the targets by their surprise."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import torch

from myna.data.dataset import Example
from myna.tasks.findings import Verdict
from myna.tasks.regress.regressor import Regressor
from myna.tasks.trained import Score
from myna.uncertainty.calibration import deferral

_FLAGGED = 4.0  # Standard deviations.
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def values_of(examples: Sequence[Example]) -> np.ndarray:
    return np.array([example.value for example in examples])


def score(regressor: Regressor, outputs: np.ndarray, values: np.ndarray, seen: np.ndarray, unit: str) -> Score:
    """All figures for some examples. `seen` marks those that the model was trained on; the rest get a second score."""
    answer, z = regressor.answer(outputs), regressor.errors(outputs, values)[0]
    radii = (-math.log(1 - p) / 2**0.5 if regressor.is_laplace else NormalDist().inv_cdf((1 + p) / 2) for p in _LEVELS)
    return _headline(regressor, outputs, values, unit) | {
        "guessing_rmse": _rms(values - regressor.usual),
        "seen_in_training": int(seen.sum()),
        "without_seen": _headline(regressor, outputs[~seen], values[~seen], unit)
        if 0 < seen.sum() < len(seen)
        else None,
        "reliability": [[p, float((z <= radius).mean()), len(z)] for p, radius in zip(_LEVELS, radii, strict=True)],
        "deferral": [[share, mse**0.5] for share, mse in deferral(-answer["std"], (values - answer["mean"]) ** 2)],
    }


def _headline(regressor: Regressor, outputs: np.ndarray, values: np.ndarray, unit: str) -> Score:
    answer = regressor.answer(outputs)
    errors = values - answer["mean"]
    return {
        f"{unit}s": len(values),
        "rmse": _rms(errors),
        "mae": float(np.abs(errors).mean()),
        "r2": float(1 - np.mean(errors**2) / values.var()) if np.ptp(values) else None,
        "log_likelihood": float(regressor.errors(outputs, values)[1].mean()),
        "coverage": float(((answer["low"] <= values) & (values <= answer["high"])).mean()),
        "interval_width": float((answer["high"] - answer["low"]).mean()),
        "aleatoric_std": _rms(answer["aleatoric_std"]),
        "epistemic_std": _rms(answer["epistemic_std"]),
    }


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def judge_values(regressor: Regressor, examples: Sequence[Example], outputs: np.ndarray) -> list[Verdict]:
    """A density depends on the units, so the surprise is that of an error at least this large."""
    z = regressor.errors(outputs, values_of(examples))[0]
    nats = z * 2**0.5 if regressor.is_laplace else -torch.special.log_ndtr(torch.from_numpy(-z)).numpy() - math.log(2)
    limit = -math.log(2 * NormalDist().cdf(-_FLAGGED))
    columns = regressor.answer(outputs)["mean"].tolist(), np.abs(nats / math.log(2)).tolist(), (nats > limit).tolist()
    return [Verdict(example, example.value, *row) for example, *row in zip(examples, *columns, strict=True)]
