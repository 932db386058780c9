"""Losses between boxes."""

from torch import Tensor

from myna.kernels import Operands
from myna.losses.arguments import Normalizer, check_choice, check_same_shape, evaluate, per_sample, promote


def iou_loss(
    input: Tensor,
    target: Tensor,
    *,
    kind: str = "iou",
    box_format: str = "xyxy",
    reduction: str = "mean",
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """1 - intersection / union of paired boxes, each tensor of shape (..., 4).

    "giou" adds the empty share of the enclosing box (Rezatofighi et al. 2019). "diou" adds the squared distance between
    the centres over that box's squared diagonal, and "ciou" also a term for the aspect ratio (Zheng et al. 2020).

    >>> import torch
    >>> iou_loss(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 1, 3, 4]]))
    tensor(0.8889)
    """
    check_same_shape(target, input)
    if input.shape[-1:] != (4,):
        raise ValueError(f"input must have 4 coordinates along its last axis, but has shape {tuple(input.shape)}")
    settings = (
        float(check_choice("kind", kind, ("iou", "giou", "diou", "ciou"))),
        float(check_choice("box_format", box_format, ("xyxy", "xywh", "cxcywh"))),
        0.0,
    )
    sample_weight = per_sample(sample_weight, input, input.shape[:-1])
    operands = Operands(promote(input, target), target, sample_weight=sample_weight)
    return evaluate("iou", settings, operands, reduction, normalizer, input.ndim - 1)
