"""The work that the loss benchmarks time. A row builds its inputs on any device."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import loss_peers
import torch
from torch import Tensor

from myna import losses

Shape = tuple[int, ...]
Loss = Callable[..., Tensor]


def logits(shape: Shape) -> list[Tensor]:
    return [torch.randn(shape) * 2]


def labels(shape: Shape) -> list[Tensor]:
    return [*logits(shape), torch.randint(shape[1], (shape[0], *shape[2:]))]


def log_probabilities(shape: Shape) -> list[Tensor]:
    input, target = labels(shape)
    return [input.log_softmax(1), target]


def soft_labels(shape: Shape) -> list[Tensor]:
    return [*logits(shape), torch.randn(shape).softmax(1)]


def noisy_labels(shape: Shape) -> list[Tensor]:
    return [*labels(shape), torch.randn(shape)]


def pair(shape: Shape) -> list[Tensor]:
    return logits(shape) + logits(shape)


def scaled_pair(shape: Shape) -> list[Tensor]:
    return [*pair(shape), torch.randn(shape)]


def bits(shape: Shape) -> list[Tensor]:
    return [*logits(shape), (torch.rand(shape) < 0.1).float()]


def counts(shape: Shape) -> list[Tensor]:
    return [torch.randn(shape), torch.poisson(torch.full(shape, 3.0))]


def boxes(shape: Shape) -> list[Tensor]:
    corners = torch.rand(2, shape[0], 2) * 50
    return [box.clone() for box in torch.cat([corners, corners + torch.rand_like(corners) * 100 + 1], -1)]


@dataclass(frozen=True)
class Row:
    """A call of `myna.losses.<loss>`, whose peers come from the function of that name in `loss_peers`."""

    loss: str
    draw: Callable[[Shape], list[Tensor]]
    shape: Shape
    options: dict[str, Any] = field(default_factory=dict)
    weighted: bool = False
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    compile_all: bool = False  # For a row whose fastest eager peer may not be its fastest compiled one.

    @property
    def name(self) -> str:
        notes = [f"{key}={value}" for key, value in self.options.items()]
        notes += ["soft labels"] * (self.draw is soft_labels) + ["weights"] * self.weighted
        notes += ["channels-last"] * self.channels_last
        notes += [str(self.dtype).removeprefix("torch.")] * (self.dtype != torch.float32)
        return ", ".join([f"{self.loss} {'×'.join(map(str, self.shape))}", *notes])

    @property
    def large(self) -> bool:
        return math.prod(self.shape) >= 250_000

    def inputs(self, device: str) -> list[Tensor]:
        """The input and a learned scale need gradients. The target does not."""
        torch.manual_seed(0)
        tensors = [t.to(device, self.dtype if t.is_floating_point() else t.dtype) for t in self.draw(self.shape)]
        if self.channels_last:
            tensors[0] = tensors[0].contiguous(memory_format=torch.channels_last)
        return [tensor.requires_grad_(i != 1) for i, tensor in enumerate(tensors)]

    def keywords(self, device: str) -> dict[str, Any]:
        weight = torch.linspace(0.5, 1.5, self.shape[1], device=device, dtype=self.dtype)
        return self.options | ({"weight": weight} if self.weighted else {})

    def myna(self, device: str) -> Loss:
        return partial(getattr(losses, self.loss), **self.keywords(device))

    def peers(self, device: str) -> dict[str, Loss]:
        return getattr(loss_peers, self.loss)(self.shape, **self.keywords(device))


IMAGES = (8, 21, 256, 256)
VOLUMES = (2, 4, 96, 96, 96)
MASKS = (8, 1, 512, 512)
TABLE = (4096, 1000)

ROWS = [
    Row("cross_entropy", labels, (64, 10)),
    Row("binary_cross_entropy_with_logits", bits, (64, 10)),
    Row("mse_loss", pair, (64, 10)),
    Row("kl_loss", pair, (64, 10)),
    Row("iou_loss", boxes, (64, 4), {"kind": "giou"}),
    Row("dice_loss", labels, (2, 3, 8, 8)),
    Row("cross_entropy", labels, (256, 1000)),
    Row("cross_entropy", labels, (65536, 10)),
    Row("cross_entropy", labels, TABLE),
    Row("cross_entropy", labels, (1024, 50257)),
    Row("cross_entropy", labels, IMAGES),
    Row("cross_entropy", labels, IMAGES, channels_last=True),
    Row("cross_entropy", labels, VOLUMES),
    Row("cross_entropy", labels, TABLE, dtype=torch.bfloat16),
    Row("cross_entropy", labels, TABLE, {"label_smoothing": 0.1}, weighted=True),
    Row("cross_entropy", labels, TABLE, {"reduction": "none"}),
    Row("cross_entropy", soft_labels, TABLE),
    Row("nll_loss", log_probabilities, TABLE),
    Row("focal_loss", labels, IMAGES),
    Row("entropy_loss", logits, TABLE),
    Row("kl_loss", pair, TABLE),
    Row("js_loss", pair, TABLE),
    Row("heteroscedastic_cross_entropy", noisy_labels, (32768, 10), {"samples": 10}),
    Row("binary_cross_entropy_with_logits", bits, TABLE),
    Row("binary_focal_loss", bits, (100_000, 80), {"alpha": 0.25}),
    Row("mse_loss", pair, TABLE),
    Row("l1_loss", pair, TABLE),
    Row("huber_loss", pair, TABLE),
    Row("gaussian_nll", scaled_pair, TABLE),
    Row("laplace_nll", scaled_pair, TABLE),
    Row("poisson_nll", counts, TABLE),
    Row("iou_loss", boxes, (100_000, 4), {"kind": "giou"}),
    Row("iou_loss", boxes, (100_000, 4), {"kind": "ciou"}),
    Row("dice_loss", labels, IMAGES),
    Row("dice_loss", bits, MASKS),
    Row("jaccard_loss", labels, VOLUMES),
    Row("tversky_loss", labels, (8, 5, 256, 256), {"alpha": 0.3, "beta": 0.7}, channels_last=True),
    Row("lovasz_loss", labels, (4, 5, 128, 128)),
    Row("dice_cross_entropy", labels, IMAGES, compile_all=True),
    Row("dice_cross_entropy", labels, VOLUMES, dtype=torch.bfloat16),
]
