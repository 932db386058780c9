"""Losses with one value per element: yes-or-no labels, errors, and likelihoods of numbers."""

from torch import Tensor

from myna.kernels import Operands
from myna.losses.arguments import (
    Normalizer,
    broadcast,
    broadcast_spread,
    check_constant,
    check_positive,
    check_range,
    check_same_shape,
    evaluate,
    per_sample,
    promote,
)

_NO_SETTINGS = (0.0, 0.0, 0.0)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    pos_weight: Tensor | None = None,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    ignore_index: int = -100,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """-(pos_weight y log p + (1 - y) log(1 - p)) with p = sigmoid(input), for targets from 0 to 1.

    `weight` and `pos_weight` broadcast to the input's shape and, as in torch, leave the mean's denominator alone.

    >>> import torch
    >>> binary_cross_entropy_with_logits(torch.tensor([0.0, 2.0]), torch.tensor([1, 1]))
    tensor(0.4100)
    """
    operands = _operands(input, target, sample_weight)
    if pos_weight is not None:
        check_constant("pos_weight", pos_weight, input)
        operands = operands._replace(extra=broadcast("pos_weight", pos_weight, input, input.shape))
    if weight is not None:
        check_constant("weight", weight, input)
        operands = operands._replace(weight=broadcast("weight", weight, input, input.shape))
    formula = "binary_cross_entropy" if pos_weight is None else "weighted_binary_cross_entropy"
    settings = check_range("label_smoothing", label_smoothing, high=1.0), 0.0, 0.0
    return evaluate(formula, settings, operands, reduction, normalizer, ignore_index=ignore_index)


def binary_focal_loss(
    input: Tensor,
    target: Tensor,
    *,
    alpha: float | None = None,
    gamma: float = 2.0,
    reduction: str = "mean",
    ignore_index: int = -100,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """The binary cross-entropy of logits, times (the chance of being wrong) ** gamma (Lin et al. 2017).

    `alpha` weights positives, and 1 - alpha negatives.

    >>> import torch
    >>> binary_focal_loss(torch.tensor([0.0]), torch.tensor([1]), alpha=0.25)
    tensor(0.0433)
    """
    yes, no = (1.0, 1.0) if alpha is None else (check_range("alpha", alpha, high=1.0), 1.0 - alpha)
    operands, settings = _operands(input, target, sample_weight), (check_range("gamma", gamma), yes, no)
    return evaluate("binary_focal", settings, operands, reduction, normalizer, ignore_index=ignore_index)


def mse_loss(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """(input - target) ** 2.

    >>> import torch
    >>> mse_loss(torch.tensor([1.0, 3.0]), torch.zeros(2))
    tensor(5.)
    """
    return evaluate("mse", _NO_SETTINGS, _operands(input, target, sample_weight), reduction, normalizer)


def l1_loss(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """|input - target|.

    >>> import torch
    >>> l1_loss(torch.tensor([1.0, -3.0]), torch.zeros(2))
    tensor(2.)
    """
    return evaluate("l1", _NO_SETTINGS, _operands(input, target, sample_weight), reduction, normalizer)


def huber_loss(
    input: Tensor,
    target: Tensor,
    *,
    delta: float = 1.0,
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """Half the squared error up to `delta`, and delta (|error| - delta / 2) beyond (Huber 1964).

    >>> import torch
    >>> huber_loss(torch.tensor([0.5, 3.0]), torch.zeros(2))
    tensor(1.3125)
    """
    settings = check_positive("delta", delta), 0.0, 0.0
    return evaluate("huber", settings, _operands(input, target, sample_weight), reduction, normalizer)


def gaussian_nll(
    input: Tensor,
    target: Tensor,
    log_variance: Tensor,
    *,
    beta: float = 0.0,
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """(exp(-s) (target - input) ** 2 + s + log 2 pi) / 2, for a log-variance s that broadcasts to the input.

    `beta` multiplies by a detached variance ** beta, so that noisy regions are still fitted (Seitzer et al. 2022).

    >>> import torch
    >>> gaussian_nll(torch.tensor([1.0]), torch.tensor([0.0]), torch.tensor([0.0]))
    tensor(1.4189)
    """
    operands = _with_spread(input, target, sample_weight, "log_variance", log_variance)
    return evaluate("gaussian", (check_range("beta", beta), 0.0, 0.0), operands, reduction, normalizer)


def laplace_nll(
    input: Tensor,
    target: Tensor,
    log_scale: Tensor,
    *,
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """exp(-s) |target - input| + s + log 2, for a log-scale s that broadcasts to the input.

    >>> import torch
    >>> laplace_nll(torch.tensor([1.0]), torch.tensor([0.0]), torch.tensor([0.0]))
    tensor(1.6931)
    """
    operands = _with_spread(input, target, sample_weight, "log_scale", log_scale)
    return evaluate("laplace", _NO_SETTINGS, operands, reduction, normalizer)


def poisson_nll(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """exp(input) - target input + log target!, for a log-rate and a count.

    >>> import torch
    >>> poisson_nll(torch.tensor([1.0]), torch.tensor([2]))
    tensor(1.4114)
    """
    return evaluate("poisson", _NO_SETTINGS, _operands(input, target, sample_weight), reduction, normalizer)


def _operands(input: Tensor, target: Tensor, sample_weight: Tensor | None) -> Operands:
    check_same_shape(target, input)
    return Operands(promote(input, target), target, None, None, per_sample(sample_weight, input, input.shape))


def _with_spread(input: Tensor, target: Tensor, sample_weight: Tensor | None, name: str, spread: Tensor) -> Operands:
    return _operands(input, target, sample_weight)._replace(extra=broadcast_spread(name, spread, input))
