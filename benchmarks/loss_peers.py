"""What one would use in place of each Myna loss, set up to compute the same number.

Each function takes the input's shape and Myna's options, and returns the peers by name. Where no library has the
loss, the peer is the usual few lines of torch. Heavy libraries are imported only by the rows that need them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Shape = tuple[int, ...]
Peers = dict[str, Callable[..., Tensor]]


def _from_torch(function: Callable[..., Tensor]) -> Callable[..., Peers]:
    return lambda shape, **options: {"torch": partial(function, **options)}


cross_entropy = _from_torch(F.cross_entropy)
nll_loss = _from_torch(F.nll_loss)
binary_cross_entropy_with_logits = _from_torch(F.binary_cross_entropy_with_logits)
mse_loss = _from_torch(F.mse_loss)
l1_loss = _from_torch(F.l1_loss)
huber_loss = _from_torch(F.huber_loss)


@_from_torch
def entropy_loss(input: Tensor) -> Tensor:
    log_p = input.log_softmax(1)
    return -(log_p.exp() * log_p).sum(1).mean()


@_from_torch
def kl_loss(input: Tensor, target: Tensor) -> Tensor:
    return F.kl_div(input.log_softmax(1), target.log_softmax(1), reduction="batchmean", log_target=True)


@_from_torch
def js_loss(input: Tensor, target: Tensor) -> Tensor:
    log_p, log_q = input.log_softmax(1), target.log_softmax(1)
    p, q = log_p.exp(), log_q.exp()
    log_middle = ((p + q) / 2).log()
    return (p * (log_p - log_middle) + q * (log_q - log_middle)).sum(1).mean() / 2


@_from_torch
def heteroscedastic_cross_entropy(input: Tensor, target: Tensor, log_variance: Tensor, samples: int) -> Tensor:
    noise = torch.randn(samples, *input.shape, device=input.device)
    log_p = (input + (log_variance / 2).exp() * noise).log_softmax(2)
    chosen = log_p.gather(2, target.expand(samples, -1)[..., None])
    return math.log(samples) - chosen.logsumexp(0).mean()


@_from_torch
def gaussian_nll(input: Tensor, target: Tensor, log_variance: Tensor) -> Tensor:
    # F.gaussian_nll_loss would add an exp, a log and a check of the variance that breaks the compiled graph.
    return ((input - target).square() * (-log_variance).exp() + log_variance).mean() / 2 + math.log(2 * math.pi) / 2


@_from_torch
def laplace_nll(input: Tensor, target: Tensor, log_scale: Tensor) -> Tensor:
    return ((input - target).abs() * (-log_scale).exp() + log_scale).mean() + math.log(2)


def poisson_nll(shape: Shape) -> Peers:
    return {
        "torch": lambda x, y: F.poisson_nll_loss(x, y) + torch.lgamma(y + 1).mean(),
        "torch, Stirling": partial(F.poisson_nll_loss, full=True),
    }


def binary_focal_loss(shape: Shape, alpha: float) -> Peers:
    from kornia.losses import binary_focal_loss_with_logits
    from torchvision.ops import sigmoid_focal_loss

    return {
        "torchvision": partial(sigmoid_focal_loss, alpha=alpha, reduction="mean"),
        "kornia": partial(binary_focal_loss_with_logits, alpha=alpha, reduction="mean", ignore_index=None),
    }


def iou_loss(shape: Shape, kind: str) -> Peers:
    from torchvision import ops

    function = {"giou": ops.generalized_box_iou_loss, "ciou": ops.complete_box_iou_loss}[kind]
    return {"torchvision": partial(function, reduction="mean")}


def focal_loss(shape: Shape) -> Peers:
    import kornia
    import monai

    def by_hand(input: Tensor, target: Tensor) -> Tensor:
        surprise = F.cross_entropy(input, target, reduction="none")
        return ((1 - (-surprise).exp()) ** 2 * surprise).mean()

    # Both libraries also divide by the number of classes.
    focal = monai.losses.FocalLoss(to_onehot_y=True, use_softmax=True)
    return {
        "torch": by_hand,
        "kornia": lambda x, y: kornia.losses.focal_loss(x, y, None, reduction="mean", ignore_index=None) * shape[1],
        "MONAI": lambda x, y: focal(x, y[:, None]) * shape[1],
    }


def _monai(name: str, shape: Shape, smooth: float, **options: Any) -> Callable[..., Tensor]:
    import monai

    activation = {"sigmoid": True} if shape[1] == 1 else {"softmax": True, "to_onehot_y": True}
    loss = getattr(monai.losses, name)(batch=True, smooth_nr=smooth, smooth_dr=smooth, **activation, **options)
    return loss if shape[1] == 1 else lambda input, target: loss(input, target[:, None])


def _smp(name: str, shape: Shape, **options: Any) -> Callable[..., Tensor]:
    import segmentation_models_pytorch as smp

    return getattr(smp.losses, name)("binary" if shape[1] == 1 else "multiclass", **options)


def dice_loss(shape: Shape) -> Peers:
    import kornia

    peers = {"MONAI": _monai("DiceLoss", shape, 1.0), "smp": _smp("DiceLoss", shape, smooth=0.5)}
    if len(shape) == 4 and shape[1] > 1:
        # The same work, though per image and unsmoothed, which on random masks is nearly the same number.
        peers["kornia"] = partial(kornia.losses.dice_loss, average="macro", ignore_index=None)
    return peers


def jaccard_loss(shape: Shape) -> Peers:
    return {"MONAI": _monai("DiceLoss", shape, 2.0, jaccard=True), "smp": _smp("JaccardLoss", shape, smooth=1.0)}


def tversky_loss(shape: Shape, alpha: float, beta: float) -> Peers:
    import kornia

    smooth = (alpha + beta) / 2
    return {
        "MONAI": _monai("TverskyLoss", shape, smooth, alpha=alpha, beta=beta),
        "smp": _smp("TverskyLoss", shape, smooth=smooth, alpha=alpha, beta=beta),
        "kornia": partial(kornia.losses.tversky_loss, alpha=alpha, beta=beta, ignore_index=None),
    }


def lovasz_loss(shape: Shape) -> Peers:
    import kornia

    return {"smp": _smp("LovaszLoss", shape), "kornia": kornia.losses.lovasz_softmax_loss}


def dice_cross_entropy(shape: Shape) -> Peers:
    def plus_cross_entropy(dice: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda input, target: dice(input, target) + F.cross_entropy(input, target)

    sums = {name: plus_cross_entropy(dice) for name, dice in dice_loss(shape).items()}
    return sums | {"MONAI": _monai("DiceCELoss", shape, 1.0)}
