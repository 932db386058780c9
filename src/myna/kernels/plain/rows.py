"""Applies masks and labels to the operands, and checks the labels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, where

from myna.kernels.formulas import ELEMENTWISE, FORMULAS, INDEXED
from myna.kernels.formulas.primitives import times
from myna.kernels.job import Job, Operands, label_error


class Rows(NamedTuple):
    """The operands in the working dtype. What holds for a whole row or class broadcasts against the input."""

    job: Job
    inputs: tuple[Any, ...]  # Input, target and extra, harmless wherever they are masked. Class indices are left out.
    hit: Any  # Class indices, one-hot.
    weight: Any  # Class weights, or the pool of noise.
    own_weight: Any  # The weight of each row's label.
    mask: Tensor | None  # What each row or element is multiplied by, unless that is always 1.
    counts: Tensor  # What each adds to the mean's denominator.

    def formula(self, *inputs: Any) -> Any:
        function: Any = FORMULAS[self.job.formula].function
        return function(inputs, self.job.settings)

    def sum(self, terms: Tensor) -> Tensor:
        return terms.sum(self.job.dim, keepdim=True)

    def top(self, x: Tensor) -> Tensor:
        return x.detach().amax(self.job.dim, keepdim=True)


def readable(tensors: tuple[Any, ...]) -> bool:
    """Whether these are ordinary tensors in memory, and no transform or tracer needs to see what is done with them."""
    if (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    ):
        return False
    for tensor in tensors:
        if tensor is not None and (type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__ or tensor.is_neg()):
            return False
    return True


def label_mask(job: Job, operands: Operands, dtype: torch.dtype) -> Tensor:
    """The sample weights, with 0 where the target is ignored.

    A target out of range raises on a CPU. Where looking would stall a GPU or break a transform, it weighs NaN.
    """
    input, limit = operands.input, FORMULAS[job.formula].limit
    if operands.sample_weight is not None:
        mask = operands.sample_weight.to(dtype)
    else:
        shape = input.shape if job.family in ELEMENTWISE else input.shape[: job.dim] + input.shape[job.dim + 1 :]
        mask = torch.ones((), dtype=dtype, device=input.device).expand(shape)
    if job.family in INDEXED:
        target, limit = operands.target.long(), input.shape[job.dim] - 1
    elif limit is not None:
        target = operands.target.to(dtype)
    else:
        return mask
    if job.ignore_index is not None:
        mask = where(target == job.ignore_index, 0, mask)
    bad = ((target < 0) | (target > limit)) & (mask != 0)
    if not (input.is_cpu and readable(operands)):
        return where(bad, torch.nan, mask)
    if bad.any():
        value = target[bad][0].item()
        raise label_error(job, limit, value if operands.target.is_floating_point() else int(value))
    return mask


def prepare(job: Job, operands: Operands) -> Rows:
    input, target, extra, weight, sample_weight = operands
    family, dtype = job.family, torch.promote_types(input.dtype, torch.float32)
    inputs: list[Any] = [t if t is None else t.to(dtype) for t in (input, None if family in INDEXED else target, extra)]
    count = mask = label_mask(job, operands, dtype)
    if family not in ELEMENTWISE:
        count = mask = mask.unsqueeze(job.dim)

    hit = own_weight = None
    if family == "pointwise":
        mask = mask if weight is None else times(mask, weight.to(dtype))
    else:
        classes, per_class = input.shape[job.dim], (-1, *[1] * (input.ndim - job.dim - 1))
        weight = torch.ones(classes, dtype=dtype, device=input.device) if weight is None else weight.to(dtype)
        if family in INDEXED:
            labels = target.long().unsqueeze(job.dim)
            hit = labels == torch.arange(classes, device=input.device).reshape(per_class)
        if family in INDEXED and family != "noisy":
            own_weight = weight.gather(0, labels.clamp(0, classes - 1).flatten()).reshape(labels.shape)
            count = mask * own_weight
            if family != "label_overlap" and job.settings[1] == 0:  # Unsmoothed, a label of weight 0 masks its row.
                mask = where(count == 0, 0, mask)
        weight = weight if family == "noisy" else weight.reshape(per_class)

    if sample_weight is None and job.ignore_index is None and FORMULAS[job.formula].limit is None:
        return Rows(job, tuple(inputs), hit, weight, own_weight, None, count)
    harmless = tuple(t if t is None else where(mask == 0, 1, t) for t in inputs)
    return Rows(job, harmless, hit, weight, own_weight, mask, count)
