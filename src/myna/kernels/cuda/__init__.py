"""The Triton back end.

A large reduced loss writes its gradient in forward, for a guessed upstream gradient: the last one seen. If the guess
holds, backward's kernel returns at once. If not, it does the work again, so the guess changes the time taken but never
the result. Other losses get their gradient in backward. Nothing here waits for the device, and a CUDA graph replays
the guess that it captured.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from myna.kernels import plain
from myna.kernels.cuda.arguments import Operand, Rules, Tensors
from myna.kernels.cuda.launch import Kernel, launch
from myna.kernels.cuda.mailboxes import mailboxes
from myna.kernels.cuda.mean import COUNT_PROGRAMS, UNREDUCED, Mean, count_ahead, finish
from myna.kernels.cuda.plan import MOST_CLASSES, Plan, Work, plan_for
from myna.kernels.cuda.tiling import power_of_two
from myna.kernels.formulas import FORMULAS, INDEXED, OVERLAPS
from myna.kernels.job import NO_GRADIENTS, Gradients, Job, Operands, Wanted, result_shape

EARLY_GRADIENT_BYTES = 32 << 20

# These settings are compiled in, which folds the formulas' branches. Others are arguments, free to change each step.
_SPECIAL = {value: tl.constexpr(value) for value in (0.0, 1.0, 2.0, 3.0)}


@dataclass
class _State:
    """What a reduced loss's forward leaves for backward."""

    mean: Mean
    rules: Rules
    grads: Gradients | None


def forward(job: Job, operands: Operands, wanted: Wanted) -> tuple[Tensor, Any]:
    input = operands.input
    if not _fits(job, input):
        return plain.forward(job, operands, wanted)
    with torch.cuda.device(input.get_device()):
        mail = mailboxes(input.is_cuda)
        mail.raise_fault(late=True)
        result = _forward(job, operands, wanted)
    if input.is_cpu:  # The interpreter has finished.
        mail.raise_fault(late=False)
    return result


def backward(job: Job, operands: Operands, wanted: Wanted, upstream: Tensor, state: Any) -> Gradients:
    if not _fits(job, operands.input):
        return plain.backward(job, operands, wanted, upstream, state)
    with torch.cuda.device(operands.input.get_device()):
        return _backward(job, operands, wanted, upstream, state)


def _fits(job: Job, input: Tensor) -> bool:
    most = MOST_CLASSES.get(job.family)
    return input.numel() > 0 and (most is None or input.shape[job.dim] <= most)


def _forward(job: Job, operands: Operands, wanted: Wanted) -> tuple[Tensor, _State | None]:
    input, plan, rules = operands.input, _plan(job, operands, wanted), _rules(job, operands, reporting=True)
    kernel, programs, extent = plan.sweep
    if job.family in OVERLAPS:
        groups, *per_group = result_shape(job, input)
        sums = _floats(input, groups, programs, *per_group)
        launch(kernel, groups * programs, sums, _tensors(job, operands, plan), rules, extent, programs)
        return sums.sum(1), None
    if job.reduction == "none":
        values = input.new_empty_strided(result_shape(job, input), plan.value_strides, dtype=torch.float32)
        launch(kernel, programs, UNREDUCED, _tensors(job, operands, plan, values=values), rules, extent)
        return values, None

    out, sums = _floats(input), _floats(input, programs, 2)
    found = _floats(input) if _counted(job, operands) else None
    grads, counts, seen, guess = None, None, None, math.nan
    if True in wanted and input.nbytes >= EARLY_GRADIENT_BYTES and job.family != "picks":
        seen, guess = mailboxes(input.is_cuda).guess((job.formula, job.reduction, kernel, input.get_device()))
        grads = _gradients(job, operands, plan, wanted)
        # A binary loss would read all its targets twice just to learn that, as a rule, none is ignored.
        if found is not None and (job.family != "pointwise" or operands.sample_weight is not None):
            counts = _count(job, operands, plan)
    mean = Mean(out, sums, _count_of(job, plan), found, counts, out, seen, guess, 1.0)
    launch(kernel, programs, mean, _tensors(job, operands, plan, grads or NO_GRADIENTS), rules, extent)
    if programs > 1:
        launch(
            Kernel(finish, (power_of_two(programs),), (("num_warps", 8),)), 1, sums, out, found, mean.known, programs
        )
    # The result will own this state, which therefore must not own the result.
    return out, _State(mean._replace(out=None, upstream=None), rules, grads)


def _backward(job: Job, operands: Operands, wanted: Wanted, upstream: Tensor, state: _State | None) -> Gradients:
    plan = _plan(job, operands, wanted, upstream if job.reduction == "none" else None)
    kernel, programs, extent = plan.gradient_sweep
    if state is not None and state.mean.seen is not None:  # Every argument keeps its type, and so forward's binary.
        # Autograd may keep or change the gradients, so a second backward starts afresh.
        early, state.grads = state.grads, None
        guess, grads = (state.mean.guess, early) if early else (math.nan, _gradients(job, operands, plan, wanted))
        mean = state.mean._replace(out=upstream, upstream=upstream, guess=guess, forward=0.0)
        launch(kernel, programs, mean, _tensors(job, operands, plan, grads), state.rules, extent)
        return grads

    grads, rules = _gradients(job, operands, plan, wanted), _rules(job, operands, reporting=False)
    if job.family in OVERLAPS:
        tensors = _tensors(job, operands, plan, grads)
        launch(kernel, len(upstream) * programs, upstream.contiguous(), tensors, rules, extent)
    elif job.reduction == "none":
        launch(kernel, programs, UNREDUCED, _tensors(job, operands, plan, grads, upstream=upstream), rules, extent)
    else:
        found = None if state is None else state.mean.found
        counts = _count(job, operands, plan) if state is None and _counted(job, operands) else None
        mean = Mean(None, None, _count_of(job, plan), found, counts, upstream, None, math.nan, 0.0)
        launch(kernel, programs, mean, _tensors(job, operands, plan, grads), rules, extent)
    return grads


def _counted(job: Job, operands: Operands) -> bool:
    """Whether the denominator depends on the data."""
    masking = operands.sample_weight is not None or job.ignore_index is not None
    return masking and job.reduction == "mean" and job.normalizer is None


def _count_of(job: Job, plan: Plan) -> float:
    return float(1 if job.reduction == "sum" else plan.rows if job.normalizer is None else job.normalizer)


def _count(job: Job, operands: Operands, plan: Plan) -> Tensor:
    counts, rules = _floats(operands.input, COUNT_PROGRAMS.value), _rules(job, operands, reporting=False)
    kernel = Kernel(count_ahead, plan.sweep.kernel.constants[-1:], (("num_warps", 16),))
    launch(kernel, len(counts), counts, _tensors(job, operands, plan), rules, plan.rows)
    return counts


def _plan(job: Job, operands: Operands, wanted: Wanted, upstream: Tensor | None = None) -> Plan:
    input, strides = operands.input, tuple([t if t is None else t.stride() for t in (*operands, upstream)])
    smoothed, balanced = job.family == "labels" and job.settings[1] != 0, job.formula == "kl" and not wanted[1]
    per_image = job.reduction == "image"
    return plan_for(
        Work(job.formula, job.dim, tuple(input.shape), input.itemsize, strides, per_image, smoothed, balanced)
    )


def _rules(job: Job, operands: Operands, reporting: bool) -> Rules:
    family, _, limit = FORMULAS[job.formula]
    settings, weight, noise, fault = job.settings, operands.weight, None, None
    if family == "noisy":
        settings, noise = (0.0, 0.0, 0.0), (weight.contiguous(), *map(int, settings))
    if reporting and (family in INDEXED or limit is not None):
        highest = operands.input.shape[job.dim] - 1 if limit is None else limit
        fault = mailboxes(operands.input.is_cuda).fault(job, highest, operands.target.is_floating_point())
    class_weight = None if weight is None or family in ("pointwise", "noisy") else weight.contiguous()
    ignore_index = None if job.ignore_index is None else int(job.ignore_index)
    special = tuple([_SPECIAL.get(value, float(value)) for value in settings])
    return Rules(special, class_weight, noise, ignore_index, limit, fault)


def _tensors(
    job: Job,
    operands: Operands,
    plan: Plan,
    grads: Gradients = NO_GRADIENTS,
    values: Tensor | None = None,
    upstream: Tensor | None = None,
) -> Tensors:
    input, target, extra, weight, sample_weight = operands
    given = input, target, extra, weight if job.family == "pointwise" else None, sample_weight, values, upstream, *grads
    return Tensors(*[t if t is None else Operand(t, walk) for t, walk in zip(given, plan.walks, strict=True)])


def _gradients(job: Job, operands: Operands, plan: Plan, wanted: Wanted) -> Gradients:
    shape = operands.input.shape
    grads = [operands[k].new_empty_strided(shape, plan.strides) if wanted[k] else None for k in range(3)]
    return (grads[0].zero_(), None, None) if job.family == "picks" and grads[0] is not None else tuple(grads)


def _floats(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)
