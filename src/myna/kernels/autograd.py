"""Connects the back ends to autograd, `torch.func` and `torch.compile`.

Kernels give first derivatives. Whatever asks for more, or must see each operation, gets the plain back end.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from myna.kernels import backends, plain
from myna.kernels.formulas import OVERLAPS
from myna.kernels.job import Backend, Job, Operands, result_shape


def run(job: Job, operands: Operands) -> Tensor:
    """The job's result, differentiable to the input, the target and the extra operand."""
    if torch.compiler.is_compiling():
        if torch._C._are_functorch_transforms_active():
            return plain.forward(job, operands, (False, False, False))[0]
        return _forward_op(*operands, job.formula, list(job.settings), job.reduction, job.dim, job.ignore_index)
    if forward_ad._current_level >= 0 or not plain.readable(operands):
        return _Transformable.apply(*operands, _Box(job))
    backend = _choose(job, operands)
    if torch.is_grad_enabled():
        for tensor in operands[:3]:
            if tensor is not None and tensor.requires_grad:
                return _Fused.apply(*operands, job, backend)
    return backend.forward(job, operands, (False, False, False))[0]


def _choose(job: Job, operands: Operands) -> Backend:
    if job.family in OVERLAPS and operands.target.requires_grad:  # Too rare for a kernel.
        return backends.load("torch")
    return backends.load(backends.backend(operands.input))


class _Fused(torch.autograd.Function):
    """The everyday route. It has no `setup_context`, which alone would cost more than a small kernel."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        operands, ctx.job, ctx.backend = Operands(*arguments[:5]), arguments[5], arguments[6]
        result, ctx.state = ctx.backend.forward(ctx.job, operands, ctx.needs_input_grad[:3])
        # A teacher's logits often come from inference mode, whose tensors cannot be saved.
        ctx.save_for_backward(*[t if t is None or not t.is_inference() else t.clone() for t in operands])
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        operands, wanted = Operands(*ctx.saved_tensors), ctx.needs_input_grad[:3]
        if torch.is_grad_enabled() or not (torch._C._has_storage(upstream) and plain.readable((upstream,))):
            grads = plain.backward(ctx.job, operands, wanted, upstream, None)
        else:
            grads = ctx.backend.backward(ctx.job, operands, wanted, upstream, ctx.state)
        return *grads, None, None, None, None


class _Box:
    """Hides a job from `torch.func`, which takes tuples apart."""

    def __init__(self, job: Job) -> None:
        self.job = job


class _Transformable(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(input: Tensor, target: Any, extra: Any, weight: Any, sample_weight: Any, box: _Box) -> Tensor:
        return plain.forward(box.job, Operands(input, target, extra, weight, sample_weight), (False, False, False))[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.job, ctx.result = inputs[5].job, (output.shape, output.dtype)
        ctx.save_for_backward(*inputs[:5])
        ctx.save_for_forward(*inputs[:5])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None) -> Any:
        if upstream is None:
            return (None,) * 6
        grads = plain.backward(ctx.job, Operands(*ctx.saved_tensors), ctx.needs_input_grad[:3], upstream, None)
        return *grads, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        """The gradient is linear in the upstream gradient, so its transpose is the forward derivative."""
        if tangents[3] is not None or tangents[4] is not None:
            raise ValueError("weight and sample_weight have no forward-mode derivative")
        wanted: Any = tuple(tangent is not None for tangent in tangents[:3])
        # Forward mode is off in here, which would give an enclosing jvp zeros. Only this level's tangents must go.
        with forward_ad._set_fwd_grad_enabled(True):
            primals: Any = (t if t is None else forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors)
            operands = Operands(*primals)

            def gradients(upstream: Tensor) -> list[Tensor]:
                return [grad for grad in plain.backward(ctx.job, operands, wanted, upstream, None) if grad is not None]

            ones = torch.ones(ctx.result[0], dtype=ctx.result[1], device=operands.input.device)
            return torch.func.vjp(gradients, ones)[1]([tangent for tangent in tangents if tangent is not None])[0]


# `torch.compile` sees a loss as two opaque operators.


@torch.library.custom_op("myna::forward", mutates_args=())
def _forward_op(
    input: Tensor,
    target: Tensor | None,
    extra: Tensor | None,
    weight: Tensor | None,
    sample_weight: Tensor | None,
    formula: str,
    settings: list[float],
    reduction: str,
    dim: int,
    ignore_index: int | None,
) -> Tensor:
    job = _job(formula, settings, reduction, dim, ignore_index)
    operands = Operands(input, target, extra, weight, sample_weight)
    return _choose(job, operands).forward(job, operands, (False, False, False))[0].contiguous()


@torch.library.custom_op("myna::backward", mutates_args=())
def _backward_op(
    upstream: Tensor,
    tensors: list[Tensor | None],
    wanted: list[bool],
    formula: str,
    settings: list[float],
    reduction: str,
    dim: int,
    ignore_index: int | None,
) -> list[Tensor]:
    job, operands = _job(formula, settings, reduction, dim, ignore_index), Operands(*tensors)  # type: ignore[arg-type]
    backend = backends.load("torch") if wanted[1] and job.family in OVERLAPS else _choose(job, operands)
    grads = backend.backward(job, operands, (wanted[0], wanted[1], wanted[2]), upstream, None)
    pairs = zip((grad for grad in grads if grad is not None), _fake_backward(upstream, tensors, wanted), strict=True)
    return [grad if grad.stride() == promised.stride() else promised.copy_(grad) for grad, promised in pairs]


def _job(formula: str, settings: list[float], *rest: Any) -> Job:
    return Job(formula, (settings[0], settings[1], settings[2]), *rest)


def _fake_forward(input: Tensor, *arguments: Any) -> Tensor:
    dtype = torch.promote_types(input.dtype, torch.float32)
    return input.new_empty(result_shape(_job(*arguments[4:]), input), dtype=dtype)


def _fake_backward(upstream: Tensor, tensors: Any, wanted: list[bool], *job: Any) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor, needed in zip(tensors[:3], wanted, strict=True) if needed]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.job = inputs[5:]


def _differentiate(ctx: Any, upstream: Tensor) -> Any:
    wanted = list(ctx.needs_input_grad[:3])
    grads = iter(_backward_op(upstream, list(ctx.saved_tensors), wanted, *ctx.job))
    return *(next(grads) if needed else None for needed in wanted), *[None] * 7


_forward_op.register_fake(_fake_forward)
_backward_op.register_fake(_fake_backward)
_forward_op.register_autograd(_differentiate, setup_context=_save)
