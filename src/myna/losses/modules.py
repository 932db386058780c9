"""Each loss as an `nn.Module` that holds its options, and the module that learns how to weight several."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from myna.losses import boxes, elementwise, heteroscedastic, lovasz, overlap, softmax

_PER_CALL = ("input", "target", "log_variance", "log_scale", "sample_weight", "normalizer")


class _Loss(nn.Module):
    """Takes its function's options when it is made, and its tensors, `sample_weight` and `normalizer` when called.

    Options are attributes. Those that are tensors are buffers, so they move with the module.
    """

    _function: ClassVar[Callable[..., Tensor]]
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if function is not None:  # A user's subclass inherits all of this.
            parameters = inspect.signature(function).parameters.values()
            cls._function = staticmethod(function)
            cls.__signature__ = inspect.Signature([p for p in parameters if p.name not in _PER_CALL])
            cls.__doc__ = f"`{function.__name__}` as a module.\n\n{inspect.getdoc(_Loss)}"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()
        bound = self.__signature__.bind(*arguments, **options)
        bound.apply_defaults()
        self._options = tuple(bound.arguments)
        for name, value in bound.arguments.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *tensors: Tensor, **per_call: Any) -> Tensor:
        return type(self)._function(*tensors, **{name: getattr(self, name) for name in self._options} | per_call)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._options if name not in self._buffers)


class CrossEntropyLoss(_Loss, function=softmax.cross_entropy): ...


class NLLLoss(_Loss, function=softmax.nll_loss): ...


class FocalLoss(_Loss, function=softmax.focal_loss): ...


class EntropyLoss(_Loss, function=softmax.entropy_loss): ...


class KLLoss(_Loss, function=softmax.kl_loss): ...


class JSLoss(_Loss, function=softmax.js_loss): ...


class HeteroscedasticCrossEntropyLoss(_Loss, function=heteroscedastic.heteroscedastic_cross_entropy): ...


class BCEWithLogitsLoss(_Loss, function=elementwise.binary_cross_entropy_with_logits): ...


class BinaryFocalLoss(_Loss, function=elementwise.binary_focal_loss): ...


class MSELoss(_Loss, function=elementwise.mse_loss): ...


class L1Loss(_Loss, function=elementwise.l1_loss): ...


class HuberLoss(_Loss, function=elementwise.huber_loss): ...


class GaussianNLLLoss(_Loss, function=elementwise.gaussian_nll): ...


class LaplaceNLLLoss(_Loss, function=elementwise.laplace_nll): ...


class PoissonNLLLoss(_Loss, function=elementwise.poisson_nll): ...


class IoULoss(_Loss, function=boxes.iou_loss): ...


class DiceLoss(_Loss, function=overlap.dice_loss): ...


class JaccardLoss(_Loss, function=overlap.jaccard_loss): ...


class TverskyLoss(_Loss, function=overlap.tversky_loss): ...


class LovaszLoss(_Loss, function=lovasz.lovasz_loss): ...


class DiceCrossEntropyLoss(_Loss, function=overlap.dice_cross_entropy): ...


class UncertaintyWeighting(nn.Module):
    """Adds up several losses as sum(exp(-s) loss + s), and learns each one's s (Kendall, Gal and Cipolla 2018).

    `terms` is their number or their names. Give this module's parameters to the optimiser, without weight decay.
    The terms must be positive: with a negative one, the total has no minimum.

    >>> weighting = UncertaintyWeighting(["boxes", "classes"])
    >>> weighting({"classes": torch.tensor(2.0), "boxes": torch.tensor(0.5)}).item()
    2.5
    """

    def __init__(self, terms: int | Sequence[str]) -> None:
        super().__init__()
        self.names: list[Any] = list(range(terms) if isinstance(terms, int) else terms)
        if not self.names or isinstance(terms, str) or len(set(self.names)) < len(self.names):
            raise ValueError(f"terms must be a count of at least 1 or a list of different names, but is {terms!r}")
        self.log_variance = nn.Parameter(torch.zeros(len(self.names)))

    def forward(self, losses: Sequence[Tensor] | Mapping[str, Tensor] | Tensor) -> Tensor:
        if isinstance(losses, Mapping):
            if set(losses) != set(self.names):
                raise ValueError(f"losses has the terms {list(losses)}, but the module has {self.names}")
            losses = [losses[name] for name in self.names]
        shapes = [tuple(loss.shape) for loss in losses]
        if shapes != [()] * len(self.names):
            raise ValueError(f"losses must be {len(self.names)} scalars, but has the shapes {shapes}")
        return ((-self.log_variance).exp() * torch.stack(list(losses)) + self.log_variance).sum()
