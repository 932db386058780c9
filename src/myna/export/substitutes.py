"""Stand-ins, while tracing, for calls in backbones that torch cannot export at every size."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from myna.export.resizing import bicubic, pool


class Substitutes(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.adaptive_avg_pool2d and not _is_global(args[1]):
            return _both_axes(pool, *args)
        if func is F.interpolate and kwargs["antialias"] and kwargs["mode"] == "bicubic" and kwargs["size"]:
            return _both_axes(bicubic, args[0], kwargs["size"])  # A transformer's position embeddings.
        if func is Tensor.repeat_interleave and -1 in (kwargs.get("dim"), *args[2:]):
            # Rotary embeddings. The converter would count this axis up in place, and with it every other -1.
            return args[0].repeat_interleave(args[1], args[0].ndim - 1)
        return func(*args, **kwargs)


def _pair(size: Any) -> tuple[Any, ...]:
    return tuple(size) if isinstance(size, tuple | list) else (size, size)


def _is_global(size: Any) -> bool:
    return all(isinstance(side, int) and side == 1 for side in _pair(size))


def _both_axes(resample: Callable[..., Tensor], x: Tensor, size: Any) -> Tensor:
    height, width = _pair(size)
    return resample(resample(x, 2, height), 3, width)
