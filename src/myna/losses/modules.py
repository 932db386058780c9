"""Each loss as an `nn.Module` that holds its options, and the module that learns how to weight several."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from myna.losses import boxes, elementwise, heteroscedastic, lovasz, overlap, softmax
from myna.losses.arguments import Normalizer


class _Loss(nn.Module):
    """Takes its function's options when it is made, and its tensors, `sample_weight` and `normalizer` when called."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if function is not None:  # A user's subclass inherits it.
            cls._function = staticmethod(function)

    def __init__(self, **options: Any) -> None:
        """Options become attributes. Weights are buffers, so they move with the module."""
        super().__init__()
        self._options = tuple(options)
        for name, value in options.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def _with_options(self, keywords: dict[str, Any]) -> dict[str, Any]:
        for name in self._options:
            keywords[name] = getattr(self, name)
        return keywords

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._options if name not in self._buffers)


class _TargetLoss(_Loss):
    def forward(
        self, input: Tensor, target: Tensor, *, sample_weight: Tensor | None = None, normalizer: Normalizer = None
    ) -> Tensor:
        """The loss of `input` against `target`."""
        keywords = self._with_options({"sample_weight": sample_weight, "normalizer": normalizer})
        return type(self)._function(input, target, **keywords)

    if TYPE_CHECKING:  # torch types a module's call as taking and returning anything.
        __call__ = forward


class _VarianceLoss(_Loss):
    def forward(
        self,
        input: Tensor,
        target: Tensor,
        log_variance: Tensor,
        *,
        sample_weight: Tensor | None = None,
        normalizer: Normalizer = None,
    ) -> Tensor:
        """The loss of `input`, with its predicted `log_variance`, against `target`."""
        keywords = self._with_options({"sample_weight": sample_weight, "normalizer": normalizer})
        return type(self)._function(input, target, log_variance, **keywords)

    if TYPE_CHECKING:
        __call__ = forward


class _MaskLoss(_Loss):
    def forward(self, input: Tensor, target: Tensor, *, sample_weight: Tensor | None = None) -> Tensor:
        """The loss of the logits `input` against the masks `target`."""
        keywords = self._with_options({"sample_weight": sample_weight})
        return type(self)._function(input, target, **keywords)

    if TYPE_CHECKING:
        __call__ = forward


class CrossEntropyLoss(_TargetLoss, function=softmax.cross_entropy):
    """The surprise of the right class, from logits. See `cross_entropy` for the parameters.

    >>> CrossEntropyLoss()(torch.tensor([[1.9, 1.1, 0.2]]), torch.tensor([0]))
    tensor(0.4898)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        label_smoothing: float = 0.0,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(
            weight=weight, label_smoothing=label_smoothing, reduction=reduction, ignore_index=ignore_index, dim=dim
        )


class NLLLoss(_TargetLoss, function=softmax.nll_loss):
    """The surprise of the right class, from log-probabilities. See `nll_loss` for the parameters.

    >>> NLLLoss()(torch.tensor([[0.75, 0.25]]).log(), torch.tensor([1]))
    tensor(1.3863)
    """

    def __init__(
        self, weight: Tensor | None = None, *, reduction: str = "mean", ignore_index: int = -100, dim: int = 1
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, ignore_index=ignore_index, dim=dim)


class FocalLoss(_TargetLoss, function=softmax.focal_loss):
    """A cross-entropy that spares easy rows. See `focal_loss` for the parameters.

    >>> FocalLoss(gamma=1)(torch.zeros(1, 2), torch.tensor([0]))
    tensor(0.3466)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        gamma: float = 2.0,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(weight=weight, gamma=gamma, reduction=reduction, ignore_index=ignore_index, dim=dim)


class EntropyLoss(_Loss, function=softmax.entropy_loss):
    """The entropy of softmax(input). See `entropy_loss` for the parameters.

    >>> EntropyLoss()(torch.zeros(1, 8))
    tensor(2.0794)
    """

    def __init__(self, *, reduction: str = "mean", dim: int = 1) -> None:
        super().__init__(reduction=reduction, dim=dim)

    def forward(self, input: Tensor, *, sample_weight: Tensor | None = None, normalizer: Normalizer = None) -> Tensor:
        """The entropy of the logits `input`."""
        keywords = self._with_options({"sample_weight": sample_weight, "normalizer": normalizer})
        return type(self)._function(input, **keywords)

    if TYPE_CHECKING:
        __call__ = forward


class KLLoss(_TargetLoss, function=softmax.kl_loss):
    """KL(softmax(target / T) || softmax(input / T)), from logits. See `kl_loss` for the parameters.

    >>> KLLoss()(torch.zeros(1, 2), torch.tensor([[0.75, 0.25]]).log())
    tensor(0.1308)
    """

    def __init__(self, *, temperature: float = 1.0, reduction: str = "mean", dim: int = 1) -> None:
        super().__init__(temperature=temperature, reduction=reduction, dim=dim)


class JSLoss(_TargetLoss, function=softmax.js_loss):
    """The Jensen-Shannon divergence, from logits. See `js_loss` for the parameters.

    >>> JSLoss()(torch.tensor([[99.0, 0.0]]), torch.tensor([[0.0, 99.0]]))
    tensor(0.6931)
    """

    def __init__(self, *, reduction: str = "mean", dim: int = 1) -> None:
        super().__init__(reduction=reduction, dim=dim)


class HeteroscedasticCrossEntropyLoss(_VarianceLoss, function=heteroscedastic.heteroscedastic_cross_entropy):
    """Cross-entropy under learned noise on the logits. See `heteroscedastic_cross_entropy` for the parameters.

    >>> HeteroscedasticCrossEntropyLoss()(torch.zeros(1, 2), torch.tensor([0]), torch.ones(1))
    tensor(0.6931)
    """

    def __init__(
        self,
        *,
        samples: int = 50,
        generator: torch.Generator | None = None,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(samples=samples, generator=generator, reduction=reduction, ignore_index=ignore_index, dim=dim)


class BCEWithLogitsLoss(_TargetLoss, function=elementwise.binary_cross_entropy_with_logits):
    """The binary cross-entropy of logits. See `binary_cross_entropy_with_logits` for the parameters.

    >>> BCEWithLogitsLoss()(torch.tensor([0.0, 2.0]), torch.tensor([1, 1]))
    tensor(0.4100)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        pos_weight: Tensor | None = None,
        label_smoothing: float = 0.0,
        reduction: str = "mean",
        ignore_index: int = -100,
    ) -> None:
        super().__init__(
            weight=weight,
            pos_weight=pos_weight,
            label_smoothing=label_smoothing,
            reduction=reduction,
            ignore_index=ignore_index,
        )


class BinaryFocalLoss(_TargetLoss, function=elementwise.binary_focal_loss):
    """A binary cross-entropy that spares easy elements. See `binary_focal_loss` for the parameters.

    >>> BinaryFocalLoss(alpha=0.25)(torch.tensor([0.0]), torch.tensor([1]))
    tensor(0.0433)
    """

    def __init__(
        self, *, alpha: float | None = None, gamma: float = 2.0, reduction: str = "mean", ignore_index: int = -100
    ) -> None:
        super().__init__(alpha=alpha, gamma=gamma, reduction=reduction, ignore_index=ignore_index)


class MSELoss(_TargetLoss, function=elementwise.mse_loss):
    """The squared error. See `mse_loss` for the parameters.

    >>> MSELoss()(torch.tensor([1.0, 3.0]), torch.zeros(2))
    tensor(5.)
    """

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class L1Loss(_TargetLoss, function=elementwise.l1_loss):
    """The absolute error. See `l1_loss` for the parameters.

    >>> L1Loss()(torch.tensor([1.0, -3.0]), torch.zeros(2))
    tensor(2.)
    """

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class HuberLoss(_TargetLoss, function=elementwise.huber_loss):
    """Half the squared error up to `delta`, and linear beyond. See `huber_loss` for the parameters.

    >>> HuberLoss()(torch.tensor([0.5, 3.0]), torch.zeros(2))
    tensor(1.3125)
    """

    def __init__(self, *, delta: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(delta=delta, reduction=reduction)


class GaussianNLLLoss(_VarianceLoss, function=elementwise.gaussian_nll):
    """A Gaussian's negative log-likelihood, from its mean and log-variance. See `gaussian_nll` for the parameters.

    >>> GaussianNLLLoss()(torch.ones(1), torch.zeros(1), log_variance=torch.zeros(1))
    tensor(1.4189)
    """

    def __init__(self, *, beta: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(beta=beta, reduction=reduction)


class LaplaceNLLLoss(_Loss, function=elementwise.laplace_nll):
    """The Laplace negative log-likelihood, from a median and a log-scale. See `laplace_nll` for the parameters.

    >>> LaplaceNLLLoss()(torch.ones(1), torch.zeros(1), log_scale=torch.zeros(1))
    tensor(1.6931)
    """

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)

    def forward(
        self,
        input: Tensor,
        target: Tensor,
        log_scale: Tensor,
        *,
        sample_weight: Tensor | None = None,
        normalizer: Normalizer = None,
    ) -> Tensor:
        """The loss of `input`, with its predicted `log_scale`, against `target`."""
        keywords = self._with_options({"sample_weight": sample_weight, "normalizer": normalizer})
        return type(self)._function(input, target, log_scale, **keywords)

    if TYPE_CHECKING:
        __call__ = forward


class PoissonNLLLoss(_TargetLoss, function=elementwise.poisson_nll):
    """The Poisson negative log-likelihood of a count, from a log-rate. See `poisson_nll` for the parameters.

    >>> PoissonNLLLoss()(torch.tensor([1.0]), torch.tensor([2]))
    tensor(1.4114)
    """

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class IoULoss(_TargetLoss, function=boxes.iou_loss):
    """1 - intersection / union of paired boxes. See `iou_loss` for the parameters.

    >>> IoULoss()(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 1, 3, 4]]))
    tensor(0.8889)
    """

    def __init__(self, *, kind: str = "iou", box_format: str = "xyxy", reduction: str = "mean") -> None:
        super().__init__(kind=kind, box_format=box_format, reduction=reduction)


class DiceLoss(_MaskLoss, function=overlap.dice_loss):
    """1 - the soft Dice score of each class's mask. See `dice_loss` for the parameters.

    >>> DiceLoss(smooth=0)(torch.zeros(1, 1, 4), torch.tensor([[1, 1, 0, 0]]))
    tensor(0.5000)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        smooth: float = 1.0,
        per_image: bool = False,
        multilabel: bool = False,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(
            weight=weight,
            smooth=smooth,
            per_image=per_image,
            multilabel=multilabel,
            reduction=reduction,
            ignore_index=ignore_index,
            dim=dim,
        )


class JaccardLoss(_MaskLoss, function=overlap.jaccard_loss):
    """1 - the soft IoU of each class's mask. See `jaccard_loss` for the parameters.

    >>> JaccardLoss(smooth=0)(torch.zeros(1, 1, 4), torch.tensor([[1, 1, 0, 0]]))
    tensor(0.6667)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        smooth: float = 1.0,
        per_image: bool = False,
        multilabel: bool = False,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(
            weight=weight,
            smooth=smooth,
            per_image=per_image,
            multilabel=multilabel,
            reduction=reduction,
            ignore_index=ignore_index,
            dim=dim,
        )


class TverskyLoss(_MaskLoss, function=overlap.tversky_loss):
    """A Dice loss that weights false positives and false negatives apart. See `tversky_loss` for the parameters.

    >>> TverskyLoss(alpha=0.3, beta=0.7, smooth=0)(torch.zeros(1, 1, 4), torch.tensor([[1, 0, 0, 0]]))
    tensor(0.6154)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        alpha: float = 0.5,
        beta: float = 0.5,
        smooth: float = 1.0,
        per_image: bool = False,
        multilabel: bool = False,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(
            weight=weight,
            alpha=alpha,
            beta=beta,
            smooth=smooth,
            per_image=per_image,
            multilabel=multilabel,
            reduction=reduction,
            ignore_index=ignore_index,
            dim=dim,
        )


class LovaszLoss(_MaskLoss, function=lovasz.lovasz_loss):
    """The convex extension of 1 - IoU of each class's mask. See `lovasz_loss` for the parameters.

    >>> LovaszLoss()(torch.zeros(1, 2, 4), torch.tensor([[1, 1, 0, 0]]))
    tensor(0.5000)
    """

    def __init__(
        self,
        *,
        per_image: bool = False,
        multilabel: bool = False,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(
            per_image=per_image, multilabel=multilabel, reduction=reduction, ignore_index=ignore_index, dim=dim
        )


class DiceCrossEntropyLoss(_MaskLoss, function=overlap.dice_cross_entropy):
    """The Dice loss plus the mean cross-entropy. See `dice_cross_entropy` for the parameters.

    >>> DiceCrossEntropyLoss(smooth=0)(torch.zeros(1, 1, 4), torch.tensor([[1, 1, 0, 0]]))
    tensor(1.1931)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        smooth: float = 1.0,
        per_image: bool = False,
        multilabel: bool = False,
        reduction: str = "mean",
        ignore_index: int = -100,
        dim: int = 1,
    ) -> None:
        super().__init__(
            weight=weight,
            smooth=smooth,
            per_image=per_image,
            multilabel=multilabel,
            reduction=reduction,
            ignore_index=ignore_index,
            dim=dim,
        )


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
