"""Losses on the overlap of predicted and true masks. A kernel gives sums per class; the ratios are taken here."""

import torch
from torch import Tensor

from myna.kernels import Job, Operands, run
from myna.kernels.plain import label_mask, ratio, readable
from myna.losses.arguments import (
    check_class_weight,
    check_constant,
    check_labels,
    check_range,
    check_reduction,
    check_tensor,
    class_axis,
    per_sample,
    promote,
)


def dice_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    smooth: float = 1.0,
    per_image: bool = False,
    multilabel: bool = False,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """1 - (2 I + smooth) / (P + Y + smooth) per class, and then the mean over classes (Milletari et al. 2016).

    `input` holds logits with the classes along `dim`: a softmax's, or with one channel or `multilabel` a sigmoid's.
    `target` holds class indices, or numbers from 0 to 1 in the input's shape. The sums run over the whole batch, or
    with `per_image` over each image.

    >>> dice_loss(torch.zeros(1, 1, 4), torch.tensor([[1, 1, 0, 0]]), smooth=0)
    tensor(0.5000)
    """
    masks = mask_operands(input, target, weight, multilabel, ignore_index, dim, sample_weight)
    return _overlap_loss(*masks, 0.5, 0.5, smooth, per_image, reduction)


def jaccard_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    smooth: float = 1.0,
    per_image: bool = False,
    multilabel: bool = False,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """1 - (I + smooth) / (P + Y - I + smooth) per class: a soft IoU. The arguments are those of `dice_loss`.

    >>> jaccard_loss(torch.zeros(1, 1, 4), torch.tensor([[1, 1, 0, 0]]), smooth=0)
    tensor(0.6667)
    """
    masks = mask_operands(input, target, weight, multilabel, ignore_index, dim, sample_weight)
    return _overlap_loss(*masks, 1.0, 1.0, smooth, per_image, reduction)


def tversky_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    alpha: float = 0.5,
    beta: float = 0.5,
    smooth: float = 1.0,
    per_image: bool = False,
    multilabel: bool = False,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """1 - (I + t) / (I + alpha FP + beta FN + t) per class, with t = smooth (alpha + beta) / 2 (Salehi et al. 2017).

    It is `dice_loss` where alpha and beta are 0.5, and `jaccard_loss` where they are 1.

    >>> tversky_loss(torch.zeros(1, 1, 4), torch.tensor([[1, 0, 0, 0]]), alpha=0.3, beta=0.7, smooth=0)
    tensor(0.6154)
    """
    masks = mask_operands(input, target, weight, multilabel, ignore_index, dim, sample_weight)
    return _overlap_loss(*masks, check_range("alpha", alpha), check_range("beta", beta), smooth, per_image, reduction)


def dice_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    smooth: float = 1.0,
    per_image: bool = False,
    multilabel: bool = False,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """`dice_loss` plus the mean cross-entropy, from one softmax or sigmoid. `weight` applies to both.

    >>> dice_cross_entropy(torch.zeros(1, 1, 4), torch.tensor([[1, 1, 0, 0]]), smooth=0)
    tensor(1.1931)
    """
    masks = mask_operands(input, target, weight, multilabel, ignore_index, dim, sample_weight)
    return _overlap_loss(*masks, 0.5, 0.5, smooth, per_image, reduction, with_cross_entropy=True)


def mask_operands(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    multilabel: bool,
    ignore_index: int,
    dim: int,
    sample_weight: Tensor | None,
) -> tuple[Job, Operands]:
    """Checks a mask loss's arguments, and works out which activation and which kind of target it has."""
    dim, pixels = class_axis(input, dim)
    check_tensor("target", target, input)
    check_class_weight(weight, input, dim)
    one_channel = (*pixels[:dim], 1, *pixels[dim:])
    if sample_weight is not None:
        check_constant("sample_weight", sample_weight, input)
    if multilabel or input.shape[dim] == 1:
        if target.shape == pixels and input.shape[dim] == 1:
            target = target.unsqueeze(dim)
        if target.shape != input.shape:
            raise ValueError(f"target has shape {tuple(target.shape)}, but input has {tuple(input.shape)}")
        if sample_weight is not None and dim < sample_weight.ndim == len(pixels):
            sample_weight = sample_weight.unsqueeze(dim)
        if weight is not None:  # A channel of weight 0 counts for nothing, whatever it holds.
            counted = (weight != 0).reshape(-1, *[1] * (input.ndim - dim - 1))
            input, target = torch.where(counted, input, 0), torch.where(counted | ~target.isnan(), target, False)
        job = Job("sigmoid_overlap", (0.0, 0.0, 0.0), "batch", dim, ignore_index)
        return job, Operands(
            promote(input, target), target, None, weight, per_sample(sample_weight, input, input.shape)
        )
    soft = target.shape == input.shape
    if soft:
        job, input = Job("soft_overlap", (0.0, 0.0, 0.0), "batch", dim), promote(input, target)
    else:
        job = Job("label_overlap", (0.0, 0.0, 0.0), "batch", dim, ignore_index)
        target = target.squeeze(dim) if target.shape == one_channel else target
        check_labels(target, input, pixels)
    if sample_weight is not None and sample_weight.ndim == input.ndim:
        sample_weight = sample_weight.squeeze(dim)
    sample_weight = per_sample(sample_weight, input, pixels)
    if soft:
        sample_weight = _screen_soft(job._replace(ignore_index=ignore_index), input, target, sample_weight)
    return job, Operands(input, target, None, weight, sample_weight)


def _screen_soft(job: Job, input: Tensor, target: Tensor, sample_weight: Tensor | None) -> Tensor | None:
    """The pixels' weights: 0 where a channel of the target is ignored. Other values must be from 0 to 1."""
    if target.dtype == torch.bool or not target.numel():
        return sample_weight
    if target.is_cpu and readable((target,)) and target.dtype.is_signed and job.ignore_index not in (0, 1):
        low, high = target.detach().aminmax()
        if low >= 0 and high <= 1:
            return sample_weight
    weights = None if sample_weight is None else sample_weight.unsqueeze(job.dim).expand(input.shape)
    dtype = torch.promote_types(input.dtype, torch.float32)
    masks = label_mask(job._replace(formula="sigmoid_overlap"), Operands(input, target, sample_weight=weights), dtype)
    return torch.where((masks == 0).any(job.dim), 0, masks.amax(job.dim))


def check_per_image(per_image: bool, dim: int) -> None:
    if per_image and dim == 0:
        raise ValueError("per_image needs the images along the first axis, but dim puts the classes there")


def _overlap_loss(
    job: Job,
    operands: Operands,
    alpha: float,
    beta: float,
    smooth: float,
    per_image: bool,
    reduction: str,
    with_cross_entropy: bool = False,
) -> Tensor:
    check_reduction(reduction)
    check_per_image(per_image, job.dim)
    smoothing = check_range("smooth", smooth) * (alpha + beta) / 2
    job = job._replace(settings=(alpha, beta, float(with_cross_entropy)), reduction="image" if per_image else "batch")
    sums = run(job, operands if with_cross_entropy else operands._replace(weight=None))
    per_class, whole = sums.split((sums.shape[1] - 1, 1), 1)
    wrong, size = per_class[..., 0], per_class.sum(-1)
    if smoothing:
        terms = wrong / (size + smoothing)
    else:  # With no hit, any error costs 1, however small, and dividing by it could overflow the slope.
        missed = per_class[..., 1] == 0
        terms = torch.where(missed, wrong.sign() + 0 * wrong, wrong / torch.where(missed, 1, size))
    if with_cross_entropy:
        terms = terms + ratio(*whole.sum((0, 1)).unbind())
    if reduction == "mean" and operands.weight is None and not per_image:
        return terms.mean()

    weights = torch.ones_like(terms) if operands.weight is None else operands.weight.to(terms.dtype).expand_as(terms)
    if per_image:  # An image with nothing left in it is not counted.
        weights = weights * ((whole[..., 1] != 0) | (size.sum(1, keepdim=True) != 0))
    terms = torch.where(weights == 0, 0, terms * weights)
    if reduction == "none":
        return terms if per_image else terms[0]
    return terms.sum() if reduction == "sum" else ratio(terms.sum(), weights.sum())
