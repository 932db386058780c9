"""Turns a user's own formula into a loss."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from myna.losses.arguments import (
    Normalizer,
    broadcast,
    check_reduction,
    check_same_shape,
    per_sample,
    presence,
    promote,
    reduce,
    widen,
)


def pointwise(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Decorates `formula(input, target, *tensors, **options)`, an elementwise loss written in torch operations.

    The result also takes `reduction`, `sample_weight`, `normalizer` and `ignore_index`, which is -100 for integer
    targets unless given. The formula gets tensors of one shape in float32 or float64, and never sees a masked element.

    >>> @pointwise
    ... def pinball(input, target, quantile=0.5):
    ...     return torch.maximum(quantile * (target - input), (quantile - 1) * (target - input))
    >>> pinball(torch.zeros(2), torch.tensor([1.0, torch.nan]), quantile=0.9, sample_weight=torch.tensor([1, 0]))
    tensor(0.9000)
    """

    @functools.wraps(formula)
    def loss(
        input: Tensor,
        target: Tensor,
        *more: Any,
        reduction: str = "mean",
        ignore_index: int | None = None,
        sample_weight: Tensor | None = None,
        normalizer: Normalizer = None,
        **options: Any,
    ) -> Tensor:
        check_reduction(reduction, normalizer)
        check_same_shape(target, input)
        if ignore_index is None and not target.is_floating_point():
            ignore_index = -100
        input = widen(promote(input, target))
        masked = ignore_index is not None or sample_weight is not None
        weights = (
            presence(target, ignore_index, per_sample(sample_weight, input, input.shape), input) if masked else None
        )

        def prepare(name: str, value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            value = broadcast(name, value.to(input.dtype), input, input.shape)
            return value if weights is None else _cover(value, weights != 0)

        arguments = [prepare(f"argument {k + 1}", value) for k, value in enumerate((input, target, *more))]
        values = formula(*arguments, **{name: prepare(name, value) for name, value in options.items()})
        if not isinstance(values, Tensor) or values.shape != input.shape:
            found = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(f"the formula must give one value per element, {tuple(input.shape)}, but gave {found}")
        if weights is None:
            return reduce(values, values.numel(), reduction, normalizer)
        return reduce(torch.where(weights == 0, 0, values) * weights, weights, reduction, normalizer)

    del loss.__wrapped__  # Show the loss's signature, with the conventions in it, rather than the formula's.
    return loss


def _cover(tensor: Tensor, live: Tensor) -> Tensor:
    """Puts the first live element in place of masked ones: a made-up number could be outside the formula's domain."""
    if not tensor.numel():
        return tensor
    first = tensor.detach().flatten().gather(0, live.flatten().byte().argmax(0, keepdim=True))
    return torch.where(live, tensor, torch.where(live.any(), first.reshape(()), 0.5))
