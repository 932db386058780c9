"""Losses on one distribution over classes per row."""

from torch import Tensor

from myna.kernels import Operands
from myna.losses.arguments import (
    Normalizer,
    check_class_weight,
    check_labels,
    check_positive,
    check_range,
    check_same_shape,
    check_tensor,
    class_axis,
    evaluate,
    per_sample,
    promote,
)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """The surprise of the right class, -log softmax(input)[target].

    `input` holds logits with the classes along `dim`. `target` holds class indices, in the input's shape without that
    axis, or probabilities in the input's shape. `weight` has one number per class.

    >>> import torch
    >>> cross_entropy(torch.tensor([[1.9, 1.1, 0.2]]), torch.tensor([0]))
    tensor(0.4898)
    """
    smoothing = check_range("label_smoothing", label_smoothing, high=1.0)
    return _against_target(
        "cross_entropy", input, target, weight, smoothing, 0.0, reduction, ignore_index, dim, sample_weight, normalizer
    )


def focal_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    gamma: float = 2.0,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """-(1 - p) ** gamma log p of the right class: a cross-entropy that spares easy rows (Lin et al. 2017).

    The shapes are those of `cross_entropy`.

    >>> import torch
    >>> focal_loss(torch.tensor([[0.0, 0.0]]), torch.tensor([0]))
    tensor(0.1733)
    """
    formula = "focal" if check_range("gamma", gamma) else "cross_entropy"
    return _against_target(
        formula, input, target, weight, 0.0, float(gamma), reduction, ignore_index, dim, sample_weight, normalizer
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """-input[target], for log-probabilities along `dim` and class indices.

    >>> import torch
    >>> nll_loss(torch.tensor([[0.75, 0.25]]).log(), torch.tensor([1]))
    tensor(1.3863)
    """
    return _against_target(
        "nll", input, target, weight, 0.0, 0.0, reduction, ignore_index, dim, sample_weight, normalizer
    )


def entropy_loss(
    input: Tensor,
    *,
    reduction: str = "mean",
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """The entropy of softmax(input) along `dim`, -sum(p log p).

    >>> import torch
    >>> entropy_loss(torch.zeros(1, 8))
    tensor(2.0794)
    """
    dim, rows = class_axis(input, dim)
    operands = Operands(input, sample_weight=per_sample(sample_weight, input, rows))
    return evaluate("entropy", (0.0, 0.0, 0.0), operands, reduction, normalizer, dim)


def kl_loss(
    input: Tensor,
    target: Tensor,
    *,
    temperature: float = 1.0,
    reduction: str = "mean",
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """KL(softmax(target / T) || softmax(input / T)) per row, from two tensors of logits of one shape.

    Distillation (Hinton et al. 2015) multiplies this by T squared; that is left to the caller.

    >>> import torch
    >>> kl_loss(torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.75, 0.25]]).log())
    tensor(0.1308)
    """
    sharpness = 1 / check_positive("temperature", temperature)
    return _divergence("kl", input, target, sharpness, reduction, dim, sample_weight, normalizer)


def js_loss(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """The Jensen-Shannon divergence per row, from logits: the mean KL of the two distributions to their mixture.

    >>> import torch
    >>> js_loss(torch.tensor([[99.0, 0.0]]), torch.tensor([[0.0, 99.0]]))
    tensor(0.6931)
    """
    return _divergence("js", input, target, 1.0, reduction, dim, sample_weight, normalizer)


def _against_target(
    formula: str,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    smoothing: float,
    gamma: float,
    reduction: str,
    ignore_index: int | None,
    dim: int,
    sample_weight: Tensor | None,
    normalizer: Normalizer,
) -> Tensor:
    dim, rows = class_axis(input, dim)
    if formula != "nll" and isinstance(target, Tensor) and target.shape == input.shape:
        check_tensor("target", target, input)
        formula, ignore_index, input = "soft_" + formula, None, promote(input, target)
    else:
        if not rows and isinstance(target, Tensor) and target.shape == (1,):  # As torch allows for a single row.
            target = target[0]
        check_labels(target, input, rows)
    check_class_weight(weight, input, dim)
    operands = Operands(input, target, None, weight, per_sample(sample_weight, input, rows))
    settings = 1 - smoothing, smoothing / input.shape[dim] if smoothing else 0.0, gamma
    return evaluate(formula, settings, operands, reduction, normalizer, dim, ignore_index)


def _divergence(
    formula: str,
    input: Tensor,
    target: Tensor,
    sharpness: float,
    reduction: str,
    dim: int,
    sample_weight: Tensor | None,
    normalizer: Normalizer,
) -> Tensor:
    dim, rows = class_axis(input, dim)
    check_same_shape(target, input)
    operands = Operands(promote(input, target), target, sample_weight=per_sample(sample_weight, input, rows))
    return evaluate(formula, (sharpness, 0.0, 0.0), operands, reduction, normalizer, dim)
