"""The Lovász loss: each pixel's error, weighted by what it would cost the IoU."""

import math

import torch
from torch import Tensor

from myna.kernels.plain import label_mask, readable
from myna.kernels.ranking import jaccard_steps
from myna.losses.arguments import check_reduction, reduce, widen
from myna.losses.overlap import check_per_image, mask_operands


def lovasz_loss(
    input: Tensor,
    target: Tensor,
    *,
    per_image: bool = False,
    multilabel: bool = False,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """The convex extension of 1 - IoU, averaged over the classes that are present (Berman et al. 2018).

    The errors are those of a softmax or, with one channel or `multilabel`, of a hinge on the logits, where absent
    classes count too. The shapes are those of `dice_loss`.

    >>> lovasz_loss(torch.zeros(1, 2, 4), torch.tensor([[1, 1, 0, 0]]))
    tensor(0.5000)
    """
    check_reduction(reduction)
    job, operands = mask_operands(input, target, None, multilabel, ignore_index, dim, sample_weight)
    dim, hinge = job.dim, job.family == "sigmoid_overlap"
    check_per_image(per_image, dim)
    x = widen(operands.input)
    mask = label_mask(job, operands, x.dtype)
    mask = mask if hinge else mask.unsqueeze(dim)
    if job.family == "label_overlap":
        classes = torch.arange(x.shape[dim], device=x.device).reshape(-1, *[1] * (x.ndim - dim - 1))
        truth = operands.target.long().unsqueeze(dim) == classes
    else:
        truth, x = operands.target > 0.5, torch.where(operands.target.isnan(), torch.nan, x)
    if not (x.is_cpu and readable(operands) and mask.all()):
        x = torch.where(mask == 0, 0, x)
    hit = truth.to(x.dtype)
    if hinge:
        errors = (1 + x * (1 - 2 * hit)).relu()
    else:  # The true class's error is the others' sum: 1 - p would lose a confident pixel's digits.
        others = x.softmax(dim) * (1 - hit)
        errors = others.addcmul(hit, others.sum(dim, keepdim=True))

    groups = x.shape[0] if per_image else 1
    pixels = math.prod(x.shape[int(per_image) : dim] + x.shape[dim + 1 :])

    def by_class(tensor: Tensor) -> Tensor:
        return tensor.movedim(dim, int(per_image)).reshape(groups, x.shape[dim], pixels)

    errors, signed = by_class(errors), by_class(mask * (2 * hit - 1))
    terms = (errors * jaccard_steps(errors.detach(), signed.detach())).sum(-1)
    counted = ((signed.abs() if hinge else signed.relu()).sum(-1) != 0).to(x.dtype)
    terms = terms * counted
    if reduction == "mean":  # Over each image's classes, and then over the images that have any.
        classes_in_image = counted.sum(1)
        return reduce(terms.sum(1) / classes_in_image.clamp(min=1), classes_in_image.sign(), reduction)
    return reduce(terms if per_image else terms[0], counted, reduction)
