"""The back end in plain torch operations: for any device, float64, `torch.func` and second derivatives.

A family gives each row's value, and a function from the rows' upstream gradients to the gradients. Both come from the
formulas, and autograd can differentiate the second again. The class axis is moved last for the work.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, where

from myna.kernels.formulas import ELEMENTWISE, FORMULAS, INDEXED, OVERLAPS
from myna.kernels.formulas.binary import binary_cross_entropy, sigmoid
from myna.kernels.formulas.distributions import dominant, excess, log_ratio, logit_difference, through_softmax
from myna.kernels.formulas.labels import cross_entropy
from myna.kernels.formulas.noisy import add_draw, surprise_of_mean
from myna.kernels.formulas.overlap import overlap, overlap_slope
from myna.kernels.formulas.primitives import times
from myna.kernels.job import Gradients, Job, Operands, Wanted, label_error


class _Rows(NamedTuple):
    """The operands in the working dtype, with harmless numbers wherever they are masked."""

    formula: Any
    settings: tuple[float, float, float]
    inputs: tuple[Tensor, ...]  # Input, target and extra, without class indices.
    hit: Any  # Class indices, one-hot.
    class_weight: Any
    mask: Tensor  # What each row or element is multiplied by.
    count: Tensor  # What each adds to the mean's denominator.


_Family = tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]


def forward(job: Job, operands: Operands, wanted: Wanted) -> tuple[Tensor, None]:
    rows = _prepare(job, operands)
    if job.family in OVERLAPS:
        return _overlap(job, rows)[0], None
    values = times(rows.mask, _FAMILIES[job.family](rows)[0])
    if job.reduction == "none":
        return values.squeeze(-1) if job.family != "pointwise" else values, None
    return ratio(values.sum(), _denominator(job, rows)), None


def backward(job: Job, operands: Operands, wanted: Wanted, upstream: Tensor, state: None) -> Gradients:
    rows = _prepare(job, operands)
    if job.family in OVERLAPS:
        grads = _overlap(job, rows)[1](upstream)
    else:
        if job.reduction != "none":
            upstream = ratio(upstream, _denominator(job, rows))
        elif job.family != "pointwise":
            upstream = upstream.unsqueeze(-1)
        grads = _FAMILIES[job.family](rows)[1](upstream * rows.mask)
    results: list[Tensor | None] = [None, None, None]
    for k, grad in enumerate(grads):
        if wanted[k]:
            grad = where(rows.mask == 0, 0, grad).to(operands[k].dtype)
            results[k] = grad if job.family == "pointwise" else grad.movedim(-1, job.dim)
    return tuple(results)


def ratio(total: Tensor, count: Tensor | float) -> Tensor:
    """total / count, and 0 where nothing is counted."""
    if not isinstance(count, Tensor):
        return total / count if count else total.nan_to_num() * 0
    return where(count == 0, 0, total / where(count == 0, 1, count))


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
        if tensor is not None and type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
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
        mask = torch.ones(shape, dtype=dtype, device=input.device)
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


def _prepare(job: Job, operands: Operands) -> _Rows:
    input, target, extra, weight, _ = operands
    family = job.family
    dtype = torch.float64 if input.dtype == torch.float64 else torch.float32
    inputs = [t.to(dtype) for t in (input, None if family in INDEXED else target, extra) if t is not None]
    mask = label_mask(job, operands, dtype)
    hit = class_weight = None
    if family == "pointwise":
        count, mask = mask, mask if weight is None else times(mask, weight.to(dtype))
    else:
        inputs = [t.movedim(job.dim, -1) for t in inputs]
        count = mask = mask.movedim(job.dim, -1) if family in ELEMENTWISE else mask.unsqueeze(-1)
        classes = input.shape[job.dim]
        class_weight = torch.ones(classes, dtype=dtype, device=input.device) if weight is None else weight.to(dtype)
    if family in INDEXED:
        hit = target.long().unsqueeze(-1) == torch.arange(classes, device=input.device)
        if weight is not None and family != "noisy":
            count = mask * _row_sum(where(hit, weight.to(dtype), 0))
            if family != "label_overlap" and job.settings[1] == 0:  # Unsmoothed, a label of weight 0 masks its row.
                mask = where(count == 0, 0, mask)
    harmless = tuple(where(mask == 0, 1, t) for t in inputs)
    return _Rows(FORMULAS[job.formula].function, job.settings, harmless, hit, class_weight, mask, count)


def _denominator(job: Job, rows: _Rows) -> Tensor | float:
    if job.reduction == "sum":
        return 1.0
    return rows.count.sum() if job.normalizer is None else job.normalizer


def _row_sum(terms: Tensor) -> Tensor:
    return terms.sum(-1, keepdim=True)


def _top(x: Tensor) -> Tensor:
    return x.detach().amax(-1, keepdim=True)


def _softmax(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """log p and p, from logits whose largest is 0. The 1 that it adds to the total is kept out of the sum."""
    top = shifted == 0
    rest = _row_sum(where(top, shifted.expm1(), shifted.exp())) + (_row_sum(top) - 1)
    return shifted - rest.log1p(), shifted.exp() / (1 + rest)


def _to_logits(slope: Tensor, log_p: Tensor, p: Tensor) -> Tensor:
    return through_softmax(slope, p, -log_p.expm1(), _row_sum(slope), _row_sum(where(dominant(p), 0, slope)))


def _pointwise(rows: _Rows) -> _Family:
    value, slopes = rows.formula(rows.inputs, rows.settings)
    return value, lambda scale: tuple(scale * slope for slope in slopes)


def _boxes(rows: _Rows) -> _Family:
    value, slopes = rows.formula(rows.inputs[0].split(1, -1) + rows.inputs[1].split(1, -1), rows.settings)
    return value, lambda scale: (scale * torch.cat(slopes[:4], -1), scale * torch.cat(slopes[4:], -1))


def _picks(rows: _Rows) -> _Family:
    slope = where(rows.hit, -rows.class_weight, 0)
    return _row_sum(times(slope, rows.inputs[0])), lambda scale: (scale * slope,)


def _labels(rows: _Rows) -> _Family:
    shifted = rows.inputs[0] - _top(rows.inputs[0])
    others = where(rows.hit, 0, shifted.exp())
    hard = rows.settings[0] * _row_sum(where(rows.hit, rows.class_weight, 0))
    shares = rows.settings[1] * rows.class_weight
    statistics = -_row_sum(where(rows.hit, shifted, 0)), _row_sum(others), hard, shares.sum()
    value, factor, own_slope = rows.formula(statistics, rows.settings)
    if rows.settings[1] != 0:
        value = value - _row_sum(times(shares, shifted))
    return value, lambda scale: (scale * (where(rows.hit, own_slope, factor * others) - shares),)


def _noisy(rows: _Rows) -> _Family:
    (x, log_variance), (samples, period, wrap) = rows.inputs, map(int, rows.settings)
    classes, numbers = x.shape[-1], functools.partial(torch.arange, device=x.device)
    starts = numbers((samples + 1) // 2 * classes).reshape(-1, 1, classes) * period % wrap
    noise = rows.class_weight[starts + numbers(x.numel() // classes)[:, None] % period]
    shake = torch.cat([noise, -noise[: samples // 2]]).reshape(samples, *x.shape) * (0.5 * log_variance).exp()
    drawn = (x - _top(x)) + shake
    shifted = drawn - _top(drawn)
    others = where(rows.hit, 0, shifted.exp())
    statistics = -_row_sum(where(rows.hit, shifted, 0)), _row_sum(others), x.new_ones(()), 0.0
    surprise, factor, own_slope = cross_entropy(statistics, rows.settings)
    least = surprise.detach().amin(0).clamp(max=3e38)
    p = add_draw(least, surprise)[2]

    def gradients(scale: Tensor) -> tuple[Any, ...]:
        slopes = scale * p / p.sum(0) * where(rows.hit, own_slope, factor * others)
        return slopes.sum(0), None, 0.5 * (slopes * shake).sum(0)

    return surprise_of_mean(least, p.sum(0), -own_slope.sum(0), samples), gradients


def _distribution(rows: _Rows) -> _Family:
    x, *target = rows.inputs
    log_p, p = _softmax(x - _top(x))
    term, slopes = rows.formula((log_p, p, *target, rows.class_weight) if target else (log_p, p), rows.settings)
    return _row_sum(term), lambda scale: tuple(scale * s for s in (_to_logits(slopes[0], log_p, p), *slopes[1:]))


def _divergence(rows: _Rows) -> _Family:
    (x, t), sharpness = rows.inputs, rows.settings[0]
    x_top, t_top = _top(x), _top(t)
    x_shifted, t_shifted = (x - x_top) * sharpness, (t - t_top) * sharpness
    (log_p, p), (log_q, q) = _softmax(x_shifted), _softmax(t_shifted)
    x_exp, t_exp, d = x_shifted.exp(), t_shifted.exp(), logit_difference(x, t, x_top, t_top) * sharpness
    d = d - log_ratio(_row_sum(x_exp), _row_sum(t_exp), _row_sum(excess(x_exp, t_exp, d)))
    term, (slope, target_slope) = rows.formula((p, q, d), rows.settings)
    return _row_sum(term), lambda scale: (
        scale * sharpness * _to_logits(slope, log_p, p),
        scale * sharpness * _to_logits(target_slope, log_q, q),
    )


def _overlap(job: Job, rows: _Rows) -> _Family:
    x = rows.inputs[0]
    y = rows.inputs[1] if rows.hit is None else rows.hit.to(x.dtype)
    if job.family == "sigmoid_overlap":
        p, miss = sigmoid(x)[:2]
        surprise, (surprise_slope, surprise_target_slope) = binary_cross_entropy((x, y), (0.0,))
    else:
        log_p, p = _softmax(x - _top(x))
        miss, surprise, surprise_slope, surprise_target_slope = -log_p.expm1(), -times(y, log_p), -y, -log_p
    groups, classes = x.shape[0] if job.reduction == "image" else 1, x.shape[-1]
    pixels = x.numel() // max(groups * classes, 1)

    def total(terms: Tensor) -> Tensor:
        """Per group and class. A sum along the last axis is pairwise, so millions of pixels keep their digits."""
        return terms.reshape(groups, pixels, terms.shape[-1]).transpose(1, 2).contiguous().sum(-1)

    def gradients(upstream: Tensor) -> tuple[Tensor, ...]:
        upstream = upstream.reshape(groups, *[1] * (x.ndim - 2), classes + 1, 2)
        d_wrong, d_hit = upstream[..., :-1, 0], upstream[..., :-1, 1]
        d_surprise = upstream[..., -1:, 0] * rows.class_weight
        d_p = overlap_slope(y, d_wrong, d_hit, rows.settings)
        if job.family == "sigmoid_overlap":
            grad = d_p * p * miss + d_surprise * surprise_slope
        else:
            grad = _to_logits(d_p * p + d_surprise * surprise_slope, log_p, p)
        (wrong_on, hit_on), (wrong_off, _) = (overlap(p, miss, y, rows.settings) for y in (1, 0))  # Linear in y.
        d_y = d_wrong * (wrong_on - wrong_off) + d_hit * hit_on + times(d_surprise, surprise_target_slope)
        return (rows.mask * grad).reshape(x.shape), (rows.mask * d_y).reshape(x.shape)

    per_class = [total(times(rows.mask, terms)) for terms in overlap(p, miss, y, rows.settings)]
    whole = [_row_sum(total(times(rows.mask * rows.class_weight, surprise))), _row_sum(total(rows.count))]
    return torch.cat([torch.stack(per_class, -1), torch.stack(whole, -1)], 1), gradients


_FAMILIES = {
    "pointwise": _pointwise,
    "boxes": _boxes,
    "picks": _picks,
    "labels": _labels,
    "noisy": _noisy,
    "distribution": _distribution,
    "soft_labels": _distribution,
    "divergence": _divergence,
}
