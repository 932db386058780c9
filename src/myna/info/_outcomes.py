"""From labels and scores to probabilities, and from probabilities to the surprise of what happened."""

import math
import operator
from typing import Any

import numpy as np

from myna.info._arrays import (
    Array,
    cast,
    check_axis,
    is_float,
    library,
    map_rows,
    nats_per_unit,
    outcomes_last,
    read,
    require,
    result_dtype,
    widest,
)


def one_hot(labels: Any, classes: int, *, axis: int = -1) -> Array:
    """The distribution that is certain of each label, in floats, with the classes on a new `axis`.

    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    if operator.index(classes) < 1:
        raise ValueError(f"classes must be at least 1, got {classes}")
    labels = _indices(read(labels=labels)[0], classes)
    xp, axis = library(labels), check_axis(axis, labels.ndim + 1, "the result")
    flat = labels.reshape(-1)
    result = xp.zeros((len(flat), classes), device=flat.device)
    result[xp.arange(len(flat), device=flat.device), flat] = 1
    return xp.moveaxis(result.reshape(*labels.shape, classes), -1, axis)


def softmax(scores: Any, *, axis: int = -1) -> Array:
    """Probabilities in proportion to exp(scores). A score of -inf rules its outcome out.

    >>> softmax([1.9, 1.1, 0.2]).round(3)
    array([0.613, 0.275, 0.112])
    """
    (rows,) = outcomes_last(axis, scores=scores)
    result = map_rows(_softmax, rows, dtype=result_dtype(scores), reduces=False)
    return library(result).moveaxis(result, -1, axis)


def _softmax(scores: Array) -> Array:
    xp = library(scores)
    top = xp.amax(scores, -1)
    require(xp.isfinite(top), top, "the largest of the scores in each row must be finite")
    odds = xp.exp(scores - top[:, None])
    return odds * (1 / odds.sum(-1))[:, None]


def surprisal(p: Any, *, base: float | None = None) -> Array:
    """The surprise of an outcome with probability p: -log p, for each element. It is infinite at 0.

    >>> surprisal([0.75, 0.25], base=2).round(3)
    array([0.415, 2.   ])
    """
    unit, dtype = nats_per_unit(base), result_dtype(p)
    (probabilities,) = read(p=p)
    _check_probabilities(probabilities, "p")
    return cast(0.0 - _log(cast(probabilities, dtype)) / unit, dtype)  # Negating would give -0.0 at p = 1.


def log_likelihood(probabilities: Any, labels: Any, *, base: float | None = None, axis: int = -1) -> Array:
    """The log-probability of all the labels together: Σ log probabilities[label], summed over every example.

    `labels` has the shape of `probabilities` without `axis`. One distribution alone serves any number of labels.

    >>> print(log_likelihood([[0.5, 0.5], [0.75, 0.25]], [0, 1], base=2))
    -3.0
    """
    unit, dtype = nats_per_unit(base), result_dtype(probabilities, labels)
    probabilities, labels = read(probabilities=probabilities, labels=labels)
    (rows,) = outcomes_last(axis, probabilities=probabilities)
    *batch, classes = rows.shape
    if batch and tuple(labels.shape) != tuple(batch):
        raise ValueError(f"labels must have shape {tuple(batch)}, one per distribution, got {tuple(labels.shape)}")
    _check_probabilities(rows, "probabilities")
    labels, rows = _indices(labels, classes).reshape(-1), rows.reshape(-1, classes)
    chosen = rows[library(rows).arange(len(rows), device=rows.device), labels]
    return cast(_log(cast(chosen, widest(chosen))).sum() / unit, dtype)


def _log(p: Array) -> Array:
    """The logarithm. At 0 it is -inf, with a slope of 0, so that masking it later leaves no NaN."""
    xp, zero = library(p), p == 0
    return xp.where(zero, -math.inf, xp.log(p + zero)) if zero.any() else xp.log(p)


def _check_probabilities(p: Array, name: str) -> None:
    if 0 not in p.shape and not (p.min() >= 0 and p.max() <= 1):
        require((p >= 0) & (p <= 1), p, f"{name} must lie between 0 and 1")


def _indices(labels: Array, classes: int) -> Array:
    if is_float(labels) and 0 not in labels.shape:
        raise TypeError(f"labels must be integers, got {labels.dtype}")
    labels = np.asarray(labels, np.int64) if library(labels) is np else labels.long()
    require((labels >= 0) & (labels < classes), labels, f"labels must lie between 0 and {classes - 1}")
    return labels
