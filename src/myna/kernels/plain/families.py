"""Each family of losses in whole-tensor operations."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, where

from myna.kernels.formulas.binary import binary_cross_entropy, sigmoid
from myna.kernels.formulas.distributions import dominant, excess, log_ratio, logit_difference, through_softmax
from myna.kernels.formulas.labels import cross_entropy
from myna.kernels.formulas.noisy import add_draw, surprise_of_mean
from myna.kernels.formulas.overlap import overlap, overlap_slope
from myna.kernels.formulas.primitives import times
from myna.kernels.plain.rows import Rows

# The values, and a function from their upstream gradient and an operand's number to that operand's gradient.
Family = tuple[Tensor, Callable[[Tensor, int], Tensor]]


def _softmax(rows: Rows, shifted: Tensor) -> tuple[Tensor, Tensor]:
    """log p and p, from logits whose largest is 0. The 1 that it adds to the total is kept out of the sum."""
    exps = shifted.exp()
    ones = exps.detach().floor()
    rest = rows.sum(exps - ones) + (rows.sum(ones) - 1)
    return shifted - rest.log1p(), exps / (1 + rest)


def _miss(rows: Rows, p: Tensor) -> Tensor:
    """1 - p of a row's dominant class."""
    return rows.sum(where(dominant(p), 0, p))


def _to_logits(rows: Rows, slope: Tensor, p: Tensor) -> Tensor:
    return through_softmax(slope, p, _miss(rows, p), rows.sum(slope), rows.sum(where(dominant(p), 0, slope)))


def _pointwise(rows: Rows) -> Family:
    value, slopes = rows.formula(*(t for t in rows.inputs if t is not None))
    return value, lambda scale, k: scale * slopes[k]


def _boxes(rows: Rows) -> Family:
    value, slopes = rows.formula(*rows.inputs[0].split(1, -1), *rows.inputs[1].split(1, -1))
    return value, lambda scale, k: scale * torch.cat(slopes[4 * k : 4 * k + 4], -1)


def _picks(rows: Rows) -> Family:
    value = -rows.own_weight * rows.sum(where(rows.hit, rows.inputs[0], 0))
    return value, lambda scale, _: where(rows.hit, -scale * rows.own_weight, 0)


def _labels(rows: Rows) -> Family:
    keep, share, _ = rows.job.settings
    shifted = rows.inputs[0] - rows.top(rows.inputs[0])
    others, shares = where(rows.hit, 0, shifted.exp()), share * rows.weight
    gap = -rows.sum(where(rows.hit, shifted, 0))
    value, factor, own_slope = rows.formula(gap, rows.sum(others), keep * rows.own_weight, shares.sum())
    if share:
        value = value - rows.sum(times(shares, shifted))

    def gradient(scale: Tensor, _: int) -> Tensor:
        slope = where(rows.hit, own_slope, factor * others)
        return scale * (slope - shares if share else slope)

    return value, gradient


def _noisy(rows: Rows) -> Family:
    """All draws at once, along a new first axis, with the classes last."""
    samples, period, wrap = map(int, rows.job.settings)
    x, log_variance, hit = (t.movedim(rows.job.dim, -1) for t in (rows.inputs[0], rows.inputs[2], rows.hit))
    classes, numbers = x.shape[-1], functools.partial(torch.arange, device=x.device)
    starts = numbers((samples + 1) // 2 * classes).reshape(-1, 1, classes) * period % wrap
    noise = rows.weight[starts + numbers(x.numel() // classes)[:, None] % period]
    shake = torch.cat([noise, -noise[: samples // 2]]).reshape(samples, *x.shape) * (0.5 * log_variance).exp()
    drawn = (x - x.detach().amax(-1, keepdim=True)) + shake
    shifted = drawn - drawn.detach().amax(-1, keepdim=True)
    others, gap = where(hit, 0, shifted.exp()), -where(hit, shifted, 0).sum(-1, keepdim=True)
    statistics = gap, others.sum(-1, keepdim=True), x.new_ones(()), 0.0
    surprise, factor, own_slope = cross_entropy(statistics, rows.job.settings)
    least = surprise.detach().amin(0).clamp(max=3e38)
    p = add_draw(least, surprise)[2]

    def gradient(scale: Tensor, k: int) -> Tensor:
        slopes = p / p.sum(0) * where(hit, own_slope, factor * others)
        return scale * (0.5 * slopes * shake if k else slopes).sum(0).movedim(-1, rows.job.dim)

    return surprise_of_mean(least, p.sum(0), -own_slope.sum(0), samples).movedim(-1, rows.job.dim), gradient


def _distribution(rows: Rows) -> Family:
    x, y, _ = rows.inputs
    log_p, p = _softmax(rows, x - rows.top(x))
    term, slopes = rows.formula(log_p, p) if y is None else rows.formula(log_p, p, y, rows.weight)
    return rows.sum(term), lambda scale, k: scale * (slopes[1] if k else _to_logits(rows, slopes[0], p))


def _divergence(rows: Rows) -> Family:
    (x, t, _), sharpness = rows.inputs, rows.job.settings[0]
    x_top, t_top = rows.top(x), rows.top(t)
    x_exps, t_exps = ((x - x_top) * sharpness).exp(), ((t - t_top) * sharpness).exp()
    x_total, t_total, d = rows.sum(x_exps), rows.sum(t_exps), logit_difference(x, t, x_top, t_top) * sharpness
    both = x_exps / x_total, t_exps / t_total
    term, slopes = rows.formula(*both, d - log_ratio(x_total, t_total, rows.sum(excess(x_exps, t_exps, d))))
    return rows.sum(term), lambda scale, k: (scale * sharpness) * _to_logits(rows, slopes[k], both[k])


def _overlap(rows: Rows) -> Family:
    job, (x, y, _) = rows.job, rows.inputs
    y = rows.hit.to(x.dtype) if y is None else y
    if job.family == "sigmoid_overlap":
        p, miss = sigmoid(x)[:2]
        surprise, surprise_slopes = binary_cross_entropy((x, y), (0.0,))
    else:
        log_p, p = _softmax(rows, x - rows.top(x))
        miss, surprise, surprise_slopes = -log_p.expm1(), -times(y, log_p), (-y, -log_p)
    per_image, classes = job.reduction == "image", x.shape[job.dim]
    pixel_axes = [axis for axis in range(int(per_image), x.ndim) if axis != job.dim]

    def masked(terms: Tensor) -> Tensor:
        return terms if rows.mask is None else rows.mask * terms

    def total(terms: Tensor) -> Tensor:
        """Per group and class."""
        sums = terms.sum(pixel_axes) if pixel_axes else terms
        return sums if per_image else sums[None]

    def gradient(upstream: Tensor, k: int) -> Tensor:
        def spread(slopes: Tensor) -> Tensor:
            shape = [1] * x.ndim
            shape[0], shape[job.dim] = len(slopes), slopes.shape[1]
            return slopes.reshape(shape)

        d_wrong, d_hit = spread(upstream[:, :classes, 0]), spread(upstream[:, :classes, 1])
        d_surprise = times(spread(upstream[:, classes:, 0]) * rows.weight, surprise_slopes[k])
        if k:  # The sums are linear in the target.
            (wrong_on, hit_on), (wrong_off, _) = (overlap(p, miss, truth, job.settings) for truth in (1, 0))
            return masked(d_wrong * (wrong_on - wrong_off) + d_hit * hit_on + d_surprise)
        slope = overlap_slope(y, d_wrong, d_hit, job.settings) * p
        if job.family == "sigmoid_overlap":
            return masked(slope * miss + d_surprise)
        return masked(_to_logits(rows, slope + d_surprise, p))

    per_class = torch.stack([total(masked(terms)) for terms in overlap(p, miss, y, job.settings)], -1)
    surprises = times(rows.weight.flatten(), total(masked(surprise)))
    whole = torch.stack([surprises.sum(1), total(rows.counts).sum(1)], -1)
    return torch.cat([per_class, whole[:, None]], 1), gradient


FAMILIES = {
    "pointwise": _pointwise,
    "boxes": _boxes,
    "picks": _picks,
    "labels": _labels,
    "noisy": _noisy,
    "distribution": _distribution,
    "soft_labels": _distribution,
    "divergence": _divergence,
    "label_overlap": _overlap,
    "soft_overlap": _overlap,
    "sigmoid_overlap": _overlap,
}
