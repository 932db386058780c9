"""The Numba back end.

A reduced loss writes its gradient in forward, while each tile is in cache, for a guessed upstream gradient: the last
one seen. If the guess fails, backward runs the same kernel again, so it changes the time taken but never the result.
"""

import ctypes
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from myna.kernels import plain, threads
from myna.kernels.cpu.memory import CPU, allocate, scratch_for
from myna.kernels.cpu.plan import Plan, plan_for
from myna.kernels.cpu.task import COUNT, FAULTS, PER_CLASS, VALUE, Task
from myna.kernels.formulas import OVERLAPS
from myna.kernels.job import NO_GRADIENTS, Gradients, Job, Operands, Wanted, result_shape

_upstreams: dict[str, tuple[float, bool]] = {}  # Each formula's last upstream gradient, and whether it was a repeat.


def forward(job: Job, operands: Operands, wanted: Wanted) -> tuple[Tensor, Any]:
    plan = _plan(job, operands)
    if job.family in OVERLAPS:
        return _overlap_sums(job, operands, plan), None
    if job.reduction == "none":
        values = allocate(result_shape(job, operands.input), plan.value_strides, torch.float32)
        _sweep(job, operands, plan, values=values)
        return values, None

    guess, steady = _upstreams.get(job.formula, (1.0, True))
    if steady and True in wanted:
        denominator, grads = _denominator(job, operands, plan), _gradients(job, operands, plan, wanted)
        sums = _sweep(job, operands, plan, grads, scale=_ratio(guess, denominator))
        state = [denominator, guess, grads]
    else:
        sums = _sweep(job, operands, plan)
        denominator = _denominator(job, operands, plan, sums)
        state = [denominator]
    value = _ratio(sum(sums[VALUE :: plan.task.sums_size]), denominator)
    return torch.scalar_tensor(ctypes.c_float(value).value, dtype=torch.float32, device=CPU), state


def backward(job: Job, operands: Operands, wanted: Wanted, upstream: Tensor, state: Any) -> Gradients:
    if job.reduction in ("mean", "sum"):
        scale = upstream.item()
        _upstreams[job.formula] = scale, scale == _upstreams.get(job.formula, (1.0,))[0]
        if state and len(state) > 1:
            guess, grads = state[1:]
            del state[1:]  # Autograd may keep or change the gradients, so a second backward starts afresh.
            if guess == scale:
                return grads
            del grads
        plan = _plan(job, operands)
        options: Any = {"scale": _ratio(scale, state[0] if state else _denominator(job, operands, plan))}
    elif job.reduction == "none":
        plan, options = _plan(job, operands, upstream), {"upstream": upstream}
    else:
        plan, options = _plan(job, operands), {"upstream": upstream.contiguous()}
    grads = _gradients(job, operands, plan, wanted)
    _sweep(job, operands, plan, grads, **options)
    return grads


def _plan(job: Job, operands: Operands, upstream: Tensor | None = None) -> Plan:
    layouts = [t if t is None else (t.stride(), t.dtype) for t in (*operands, upstream)]
    return plan_for(job.formula, job.dim, job.reduction == "image", tuple(operands.input.shape), *layouts)


def _sweep(
    job: Job,
    operands: Operands,
    plan: Plan,
    grads: Gradients = NO_GRADIENTS,
    *,
    scale: float = 0.0,
    upstream: Tensor | None = None,
    values: Tensor | None = None,
    counting: bool = False,
) -> Any:
    """Runs the kernel, which writes whichever results it is given room for. Returns each chunk's sums."""
    task = Task.from_buffer_copy(plan.task)
    for name, tensor in zip(plan.names, (*operands, *grads, upstream, values), strict=True):
        if tensor is not None:
            getattr(task, name).address = tensor.data_ptr()
    task.setting0, task.setting1, task.setting2 = job.settings
    task.scale, task.counting = scale, counting
    task.ignore_index = math.nan if job.ignore_index is None else job.ignore_index

    workers = min(torch.get_num_threads(), task.chunks)
    sums = (ctypes.c_double * (task.chunks * task.sums_size))()
    scratch, task.scratch = scratch_for(workers * task.scratch_size)
    task.sums = ctypes.addressof(sums)
    threads.run(plan.kernel, ctypes.addressof(task), workers)
    del scratch  # The kernel had only its address, so it had to live until here.
    if any(sums[FAULTS :: task.sums_size]):
        plain.label_mask(job, operands, torch.float32)  # Finds the bad target, and raises.
    return sums


def _denominator(job: Job, operands: Operands, plan: Plan, sums: Any = None) -> float:
    if job.reduction == "sum":
        return 1.0
    if job.normalizer is not None:
        return job.normalizer
    if operands.sample_weight is None and job.ignore_index is None:
        return plan.rows
    sums = _sweep(job, operands, plan, counting=True) if sums is None else sums
    return sum(sums[COUNT :: plan.task.sums_size])


def _ratio(total: float, count: float) -> float:
    return total / count if count else 0.0


def _overlap_sums(job: Job, operands: Operands, plan: Plan) -> Tensor:
    shape = result_shape(job, operands.input)
    chunks = np.frombuffer(_sweep(job, operands, plan))
    sums = chunks.reshape(shape[0], plan.task.chunks // max(shape[0], 1), plan.task.sums_size).sum(1)
    return torch.from_numpy(
        np.hstack([sums[:, PER_CLASS:][:, : 2 * shape[1] - 2], sums[:, [VALUE, COUNT]]]).reshape(shape)
    ).float()


def _gradients(job: Job, operands: Operands, plan: Plan, wanted: Wanted) -> Gradients:
    shape, zeroed = operands.input.shape, job.family == "picks"
    return tuple([allocate(shape, plan.strides, operands[k].dtype, zeroed) if wanted[k] else None for k in range(3)])
