"""A stand-in for Apple's GPU. Tensors "on" it are CPU tensors whose storage is marked, so values are real.

It records the operators that they meet, and refuses what the real one would: float64, pooling between sizes that do
not divide, NumPy arrays, and operands from both devices. It cannot show that a listed operator is right.
"""

import functools
import re
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from torch import Tensor
from torch.autograd.graph import _engine_run_backward
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

MPS = torch.device("mps")
_ACROSS_DEVICES = {"copy_", "__getitem__", "__setitem__", "_has_compatible_shallow_copy_type", "__set__", "expand_as"}
_BY_ATTRIBUTE = {Tensor.device: MPS, Tensor.is_mps: True, Tensor.is_cpu: False}


def unlisted(operators):
    return set(operators) - _listed_operators()


@functools.cache
def _listed_operators():
    """Those with a kernel for MPS, or with one for every device, in the installed torch."""
    text = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}

    def is_listed(entry):
        keys = {key for line in entry.get("dispatch", ()) for key in line.split(", ")}
        if "MPS" in keys or any(key.startswith("Composite") for key in keys):
            return True
        return is_listed(entries[entry["structured_delegate"]]) if "structured_delegate" in entry else not keys

    from_python = re.findall(r'impl\("(\w+)",.*"MPS"\)', Path(torch.backends.mps.__file__).read_text("utf-8"))
    return {name for name, entry in entries.items() if is_listed(entry)} | set(from_python)


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_marked(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_mps")


def _mark(result, source):
    for tensor in _tensors(result):
        assert tensor.dtype != torch.float64, f"{source} makes float64 on MPS"
        tensor.untyped_storage().is_on_mps = True
    return result


def _names_mps(device):
    return isinstance(device, str | torch.device) and str(device).startswith("mps")


def _differentiate(outputs, inputs=None, grad_outputs=None, **_):
    """`Tensor.backward` or `autograd.grad`, but for their call to the mode."""
    outputs = _tensors(outputs)
    seeds = _tensors(grad_outputs) or map(torch.ones_like, outputs)
    return _engine_run_backward(tuple(outputs), tuple(seeds), False, False, inputs or (), True, not inputs)


class _Operators(TorchDispatchMode):
    """Sees each operator, those of the backward pass too."""

    def __init__(self):
        super().__init__()
        self.seen, self.is_moving = set(), False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs or {})
            name = func.name().removeprefix("aten::")
            inputs = _tensors(args[0] if name == "copy_" else (args, kwargs))
            if self.is_moving or not any(map(_is_marked, inputs)):
                return result
            if name.startswith("_adaptive_avg_pool2d") and name != "_adaptive_avg_pool2d_backward":
                assert not any(old % new for old, new in zip(args[0].shape[-2:], args[1], strict=True)), (
                    "uneven pooling"
                )
            self.seen.add(name)
            return _mark(result, name)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, to_mps, operators):
        ctx.back = not to_mps, operators
        operators.is_moving = True
        copy = tensor.clone()
        operators.is_moving = False
        return _mark(copy, "a move") if to_mps else copy

    @staticmethod
    def backward(ctx, gradient):
        with torch._C.DisableTorchFunction():
            return _Move.apply(gradient, *ctx.back), None, None


class _Placement(TorchFunctionMode):
    """Answers for a tensor's device, and moves tensors."""

    def __init__(self, operators):
        super().__init__()
        self._operators = operators

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name == "__get__":
            is_ours = func.__self__ in _BY_ATTRIBUTE and _is_marked(args[0])
            return _BY_ATTRIBUTE[func.__self__] if is_ours else func(*args)
        if name in ("backward", "grad"):
            with self:  # A loss's own backward asks for devices too.
                return _differentiate(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._to(args[0], *(args[1:] if name == "to" else ["cpu"]), **kwargs)
        if name in ("numpy", "__array__") and _is_marked(args[0]):
            assert kwargs.get("force"), "a tensor on MPS is no NumPy array"
            return self._to(args[0].detach(), "cpu").numpy()
        if name not in _ACROSS_DEVICES:
            places = {_is_marked(tensor) for tensor in _tensors(args, kwargs) if tensor.ndim}
            assert len(places) < 2, f"{name} mixes the CPU and MPS"
        if _names_mps(kwargs.get("device")):
            return self._to(func(*args, **kwargs | {"device": "cpu"}), MPS)
        return func(*args, **kwargs)

    def _to(self, tensor, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        was_on_mps = _is_marked(tensor)
        on_mps = was_on_mps if device is None else _names_mps(device)
        if args and isinstance(args[0], Tensor):
            on_mps = _is_marked(args[0])
        if was_on_mps and not on_mps:
            tensor = _Move.apply(tensor, False, self._operators)
        tensor = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return _Move.apply(tensor, True, self._operators) if on_mps and not was_on_mps else tensor


class _InThisThread:
    """In place of a pool, since torch's modes hold for one thread."""

    def __init__(self, workers): ...

    def __enter__(self):
        return self

    def __exit__(self, *_): ...

    def shutdown(self, **_): ...

    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future


def pretend_gpu(patch, kind):
    patch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(kind))
    patch.setattr(torch.accelerator, "device_count", lambda: 1)


class _CpuGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls, "cpu")


@contextmanager
def simulated_mps():
    """Yields the set of the operators that have run on it."""
    import torch._dynamo  # A dispatch mode imports it late, when it would find the patches.

    operators = _Operators()
    # Attention picks its kernel by the device. Where MPS has none of its own, it takes this one.
    with pytest.MonkeyPatch.context() as patch, sdpa_kernel(SDPBackend.MATH), operators, _Placement(operators):
        pretend_gpu(patch, "mps")
        patch.setattr(torch, "Generator", _CpuGenerator)
        patch.setattr("myna.threads.ThreadPoolExecutor", _InThisThread)
        yield operators.seen
