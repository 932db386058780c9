"""The conventions that all losses share: checks, broadcasting and reductions."""

import math

import torch
from torch import Tensor

from myna.kernels import Job, Operands, run
from myna.kernels.plain import ratio, readable

Normalizer = Tensor | float | None

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def check_input(input: Tensor) -> None:
    if not isinstance(input, Tensor) or input.dtype not in _FLOATS or input.layout != torch.strided:
        found = f"{input.dtype}, {input.layout}" if isinstance(input, Tensor) else type(input).__name__
        raise TypeError(f"input must be a dense tensor of float64, float32, bfloat16 or float16, but is {found}")


def check_tensor(name: str, tensor: Tensor, input: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, but is {type(tensor).__name__}")
    if tensor.dtype not in _FLOATS and (tensor.dtype.is_floating_point or tensor.dtype.is_complex):
        raise TypeError(f"{name} must hold integers, or floats of 16 bits or more, but is {tensor.dtype}")
    if tensor.device != input.device:
        raise ValueError(f"{name} is on {tensor.device}, but input is on {input.device}")


def check_same_shape(target: Tensor, input: Tensor) -> None:
    check_input(input)
    check_tensor("target", target, input)
    if target.shape != input.shape:
        raise ValueError(f"target has shape {tuple(target.shape)}, but input has {tuple(input.shape)}")


def check_range(name: str, value: float, low: float = 0.0, high: float = math.inf) -> float:
    if not low <= value <= high or value == math.inf:
        allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {allowed}, but is {value}")
    return float(value)


def check_positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be above 0, but is {value}")
    return float(value)


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, but is {value!r}")
    return choices.index(value)


def check_reduction(reduction: str, normalizer: Normalizer = None) -> None:
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    if normalizer is None:
        return
    if reduction != "mean":
        raise ValueError(f"normalizer replaces the mean's denominator, but reduction is {reduction!r}")
    if not isinstance(normalizer, Tensor):
        check_range("normalizer", normalizer)
    elif normalizer.numel() != 1:
        raise ValueError(f"normalizer must be one number, but has shape {tuple(normalizer.shape)}")


def class_axis(input: Tensor, dim: int) -> tuple[int, tuple[int, ...]]:
    """The class axis counted from the front, and the shape of the rows. One axis alone is one row, as in torch."""
    check_input(input)
    shape = tuple(input.shape)
    if len(shape) == 1 and dim == 1:
        dim = 0
    if not -len(shape) <= dim < len(shape):
        raise ValueError(f"dim is {dim}, but input has shape {shape}")
    dim %= len(shape)
    if not 0 < shape[dim] <= 1 << 24:
        raise ValueError(f"input must have from 1 to 2**24 classes along dim {dim}, but has shape {shape}")
    return dim, shape[:dim] + shape[dim + 1 :]


def check_labels(target: Tensor, input: Tensor, rows: tuple[int, ...]) -> None:
    check_tensor("target", target, input)
    if target.shape != rows:
        raise ValueError(
            f"target has shape {tuple(target.shape)}, but input of shape {tuple(input.shape)} needs class indices of"
            f" shape {rows}; dim says which axis holds the classes"
        )
    if target.dtype.is_floating_point:
        raise TypeError(f"target must hold class indices of an integer dtype, but is {target.dtype}")


def check_constant(name: str, tensor: Tensor, input: Tensor) -> None:
    check_tensor(name, tensor, input)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires a gradient, which the loss does not give; detach it")


def check_class_weight(weight: Tensor | None, input: Tensor, dim: int) -> None:
    if weight is not None:
        check_constant("weight", weight, input)
        if weight.shape != (input.shape[dim],):
            raise ValueError(f"weight has shape {tuple(weight.shape)}, but input has {input.shape[dim]} classes")


def broadcast(name: str, tensor: Tensor, input: Tensor, shape: tuple[int, ...], *, left: bool = False) -> Tensor:
    """A view in `shape`. Missing axes are the first ones, as in torch, or with `left` the last ones."""
    check_tensor(name, tensor, input)
    given = tuple(tensor.shape)
    if given == shape:
        return tensor
    missing = (1,) * (len(shape) - len(given))
    padded = given + missing if left else missing + given
    if len(padded) != len(shape) or any(n != 1 and n != m for n, m in zip(padded, shape, strict=True)):
        raise ValueError(f"{name} has shape {given}, which does not broadcast to {tuple(shape)}")
    return tensor.reshape(padded).expand(shape)


def broadcast_spread(name: str, spread: Tensor, input: Tensor) -> Tensor:
    check_tensor(name, spread, input)
    if spread.shape != input.shape:
        spread = widen(spread)  # Its gradient is a sum of many small terms, which half precision would round away.
    return broadcast(name, spread, input, input.shape)


def per_sample(sample_weight: Tensor | None, input: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    """`sample_weight` in the shape of the unreduced loss. Its first axis is always the samples'."""
    return None if sample_weight is None else broadcast("sample_weight", sample_weight, input, shape, left=True)


def promote(input: Tensor, target: Tensor) -> Tensor:
    """The input, in float64 if the target is."""
    return input.double() if target.dtype == torch.float64 else input


def widen(input: Tensor) -> Tensor:
    """Half precision is computed and returned in float32."""
    return input if input.dtype == torch.float64 else input.float()


def reduce(values: Tensor, weights: Tensor | int, reduction: str, normalizer: Normalizer = None) -> Tensor:
    """Reduces values that are weighted already. `weights` holds what each one counts for, or just their number."""
    if reduction == "none":
        return values
    if reduction == "sum":
        return values.sum()
    if normalizer is None:
        normalizer = weights.sum() if isinstance(weights, Tensor) else weights
    return divide(values.sum(), normalizer)


def divide(total: Tensor, count: Tensor | float) -> Tensor:
    return ratio(total, count.reshape(()).to(total.dtype) if isinstance(count, Tensor) else count)


def presence(target: Tensor | None, ignore_index: int | None, sample_weight: Tensor | None, like: Tensor) -> Tensor:
    """Each element's weight, in the shape and dtype of `like`: 0 where the target is ignored."""
    weights = torch.ones_like(like) if sample_weight is None else sample_weight.to(like.dtype)
    if target is None or ignore_index is None:
        return weights
    return torch.where((target if target.is_floating_point() else target.long()) == ignore_index, 0, weights)


def evaluate(
    formula: str,
    settings: tuple[float, float, float],
    operands: Operands,
    reduction: str,
    normalizer: Normalizer,
    dim: int = 0,
    ignore_index: int | None = None,
) -> Tensor:
    """Runs a formula on checked operands."""
    check_reduction(reduction, normalizer)
    sample_weight = operands.sample_weight
    if sample_weight is not None and sample_weight.requires_grad and torch.is_grad_enabled():
        job = Job(formula, settings, "none", dim, ignore_index)
        return _with_learned_weights(job, operands, reduction, normalizer)
    if (
        isinstance(normalizer, Tensor)
        and normalizer.is_cpu
        and not normalizer.requires_grad
        and readable((normalizer,))
    ):
        normalizer = normalizer.item()  # A kernel that knows it can write the gradient during forward.
    if isinstance(normalizer, Tensor) or (normalizer is not None and torch.compiler.is_compiling()):
        return divide(run(Job(formula, settings, "sum", dim, ignore_index), operands), normalizer)
    count = None if normalizer is None else float(normalizer)
    return run(Job(formula, settings, reduction, dim, ignore_index, count), operands)


def _with_learned_weights(job: Job, operands: Operands, reduction: str, normalizer: Normalizer) -> Tensor:
    """Kernels give weights no gradient, so these are applied outside. A weight of 0 still masks."""
    values = run(job, operands._replace(sample_weight=operands.sample_weight != 0))
    weights = presence(operands.target, job.ignore_index, operands.sample_weight, values)
    counts = weights
    if job.family in ("labels", "picks") and operands.weight is not None:
        counts = weights * operands.weight[operands.target.long().clamp(0, len(operands.weight) - 1)]
    return reduce(values * weights, counts, reduction, normalizer)
