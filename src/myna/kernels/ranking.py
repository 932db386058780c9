"""The sort inside the Lovász loss, as one operator that transforms and compilers need not see into."""

from typing import Any

import torch
from torch import Tensor

from myna.kernels.backends import backend

_BLOCK = 1 << 24  # Elements that torch ranks at once, which bounds the temporaries.


def jaccard_steps(errors: Tensor, signed: Tensor) -> Tensor:
    """How much 1 - IoU grows with each pixel, when the pixels of the last axis go wrong from the largest error down.

    Errors are at least 0. `signed` holds each pixel's weight, negated for the background. Ties keep their order.
    """
    return torch.ops.myna.jaccard_steps(errors, signed)


def _steps(errors: Tensor, signed: Tensor) -> Tensor:
    steps = errors.new_empty(errors.shape)
    if not steps.numel():
        return steps
    pixels = errors.shape[-1]
    matrices = [tensor.contiguous().view(-1, pixels) for tensor in (errors, signed, steps)]
    if errors.is_cpu and pixels < 1 << 32 and backend(errors) == "numba":
        from myna.kernels.cpu import ranking

        ranking.jaccard_steps(*matrices)
    else:
        for block in zip(*(matrix.split(max(_BLOCK // pixels, 1)) for matrix in matrices), strict=True):
            _fill(*block)
    return steps


def _fill(errors: Tensor, signed: Tensor, steps: Tensor) -> None:
    order = errors.argsort(dim=1, descending=True, stable=True)
    ranked = signed.gather(1, order).to(torch.float32 if errors.device.type == "mps" else torch.float64)
    missed = ranked.clamp(min=0).cumsum_(1)
    extra = ranked.clamp_(max=0).cumsum_(1).neg_()
    union = (extra + missed[:, -1:]).clamp_(min=torch.finfo(extra.dtype).tiny)
    loss = missed.add_(extra).div_(union)
    torch.sub(loss[:, 1:], loss[:, :-1], out=extra[:, 1:])
    extra[:, 0] = loss[:, 0]
    steps.scatter_(1, order, extra.to(steps.dtype))


def _batched(info: Any, axes: tuple[int | None, ...], *tensors: Tensor) -> tuple[Tensor, int]:
    pairs = zip(tensors, axes, strict=True)
    return jaccard_steps(*(t.expand(info.batch_size, *t.shape) if a is None else t.movedim(a, 0) for t, a in pairs)), 0


torch.library.define("myna::jaccard_steps", "(Tensor errors, Tensor signed) -> Tensor")
torch.library.impl("myna::jaccard_steps", "default", _steps)
torch.library.register_fake("myna::jaccard_steps", lambda errors, signed: errors.new_empty(errors.shape))
torch.library.register_vmap("myna::jaccard_steps", _batched)
