"""The sort inside the Lovász loss, as one operator that transforms and compilers need not see into."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

_BLOCK = 1 << 20  # Elements ranked at once on a CPU, which bounds the temporaries.


def jaccard_steps(errors: Tensor, signed: Tensor) -> Tensor:
    """How much 1 - IoU grows with each pixel, when the pixels of the last axis go wrong from the largest error down.

    Errors are at least 0. `signed` holds each pixel's weight, negated for the background. Ties keep their order.
    """
    return torch.ops.myna.jaccard_steps(errors, signed)


def _steps(errors: Tensor, signed: Tensor) -> Tensor:
    steps = errors.new_empty(errors.shape)
    if steps.numel():
        pixels = errors.shape[-1]
        rows = max(torch.get_num_threads(), (_BLOCK if errors.is_cpu else 64 * _BLOCK) // pixels)
        for block in zip(*(t.reshape(-1, pixels).split(rows) for t in (errors, signed, steps)), strict=True):
            _fill(*block)
    return steps


def _fill(errors: Tensor, signed: Tensor, steps: Tensor) -> None:
    order = _descending(errors)
    ranked = signed.gather(1, order).to(torch.float32 if errors.device.type == "mps" else torch.float64)
    missed = ranked.clamp(min=0).cumsum_(1)
    extra = ranked.clamp_(max=0).cumsum_(1).neg_()
    union = (extra + missed[:, -1:]).clamp_(min=torch.finfo(extra.dtype).tiny)
    loss = missed.add_(extra).div_(union)
    torch.sub(loss[:, 1:], loss[:, :-1], out=extra[:, 1:])
    extra[:, 0] = loss[:, 0]
    steps.scatter_(1, order, extra.to(steps.dtype))


def _descending(errors: Tensor) -> Tensor:
    if not errors.is_cpu or errors.dtype != torch.float32 or errors.shape[1] >= 1 << 32:
        return errors.argsort(dim=1, descending=True, stable=True)
    # NumPy sorts plain integers with SIMD, many times faster than any argsort: so put the index in the key's low half.
    keys = (errors.view(torch.int32).long().neg_() << 32).add_(torch.arange(errors.shape[1], device="cpu"))
    threads = min(torch.get_num_threads(), len(keys))
    if threads > 1 and keys.numel() > _BLOCK // 16:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(np.ndarray.sort, np.array_split(keys.numpy(), threads)))
    else:
        keys.numpy().sort()
    return keys.bitwise_and_(0xFFFFFFFF)


def _batched(info: Any, axes: tuple[int | None, ...], *tensors: Tensor) -> tuple[Tensor, int]:
    pairs = zip(tensors, axes, strict=True)
    return jaccard_steps(*(t.expand(info.batch_size, *t.shape) if a is None else t.movedim(a, 0) for t, a in pairs)), 0


torch.library.define("myna::jaccard_steps", "(Tensor errors, Tensor signed) -> Tensor")
torch.library.impl("myna::jaccard_steps", "default", _steps)
torch.library.register_fake("myna::jaccard_steps", lambda errors, signed: errors.new_empty(errors.shape))
torch.library.register_vmap("myna::jaccard_steps", _batched)
