"""The back end in plain torch operations: for any device, float64, `torch.func` and second derivatives.

A family gives its values, and a function from their upstream gradients to the operands' gradients. Both come from the
formulas, and autograd can differentiate the second again.
"""

from typing import Any

import torch
from torch import Tensor

from myna.kernels.formulas import OVERLAPS
from myna.kernels.formulas.primitives import times
from myna.kernels.job import Gradients, Job, Operands, Wanted
from myna.kernels.plain.families import FAMILIES
from myna.kernels.plain.rows import Rows, label_mask, prepare, readable

__all__ = ["backward", "forward", "label_mask", "ratio", "readable"]


def forward(job: Job, operands: Operands, wanted: Wanted) -> tuple[Tensor, Any]:
    rows = prepare(job, operands)
    values, gradients = FAMILIES[job.family](rows)
    state = [(rows, gradients)] if any(wanted) else None
    if job.family in OVERLAPS:
        return values, state
    if rows.mask is not None:
        values = times(rows.mask, values)
    if job.reduction == "none":
        return values if job.family == "pointwise" else values.sum(job.dim), state
    return ratio(values.sum(), _denominator(job, rows)), state


def backward(job: Job, operands: Operands, wanted: Wanted, upstream: Tensor, state: Any) -> Gradients:
    if state:
        rows, gradients = state.pop()  # It holds large tensors, which a loss kept for logging must not.
    else:
        rows = prepare(job, operands)
        gradients = FAMILIES[job.family](rows)[1]
    if job.family not in OVERLAPS:
        if job.reduction != "none":
            upstream = ratio(upstream, _denominator(job, rows))
        elif job.family != "pointwise":
            upstream = upstream.unsqueeze(job.dim)
        if rows.mask is not None:
            upstream = upstream * rows.mask
    grads = [gradients(upstream, k).to(operands[k].dtype) if wanted[k] else None for k in range(3)]
    return tuple(grad if grad is None or rows.mask is None else torch.where(rows.mask == 0, 0, grad) for grad in grads)


def ratio(total: Tensor, count: Tensor | float) -> Tensor:
    """total / count, and 0 where nothing is counted."""
    if not isinstance(count, Tensor):
        return total / count if count else total.nan_to_num() * 0
    return torch.where(count == 0, 0, total / torch.where(count == 0, 1, count))


def _denominator(job: Job, rows: Rows) -> Tensor | float:
    if job.reduction == "sum":
        return 1.0
    if job.normalizer is not None:
        return job.normalizer
    return rows.counts.numel() if rows.mask is None else rows.counts.sum()
