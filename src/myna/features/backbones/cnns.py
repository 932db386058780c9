"""The convolutional networks that Myna trains from scratch. In neither does a photo depend on its batch."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from myna.features.backbones.pooling import AdaptiveAverage

ACTIVATIONS = {"relu": nn.ReLU, "leaky-relu": nn.LeakyReLU, "sigmoid": nn.Sigmoid, "gelu": nn.GELU}


class SmallCnn(nn.Sequential):
    """For whole photos: two convolutions for each width in `hidden`. By default they go down to about 4 × 4."""

    width = 128

    def __init__(self, size: int, hidden: Sequence[int] | None = None, activation: str = "relu") -> None:
        layers: list[nn.Module] = []
        channels = 3
        for stage, width in enumerate(hidden or [32, 64, *[128] * 9]):
            for stride in (1 if size <= 4 or (size <= 16 and stage == 0) else 2, 1):
                norm = nn.GroupNorm(math.gcd(4, width), width)
                layers += [nn.Conv2d(channels, width, 3, stride, 1), norm, ACTIVATIONS[activation]()]
                channels, size = width, -(-size // stride)
            if size <= 4 and not hidden:
                break
        # Pooling to 2 × 2 rather than 1 × 1 keeps some of the layout, which tells a 6 from a 9.
        super().__init__(*layers, AdaptiveAverage(2), nn.Flatten(), nn.Linear(4 * channels, self.width))


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int, activation: str) -> None:
        super().__init__()
        look, add = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation), nn.Conv2d(width, width, 1)
        self.body = nn.Sequential(look, ACTIVATIONS[activation](), add)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class PatchCnn(nn.Sequential):
    """For boxes and masks: features for each 16 × 16 pixels. It has no normalisation, so crops teach whole photos."""

    def __init__(self, hidden: Sequence[int] | None = None, activation: str = "relu") -> None:
        widths = list(hidden or (32, 64, 128))
        strides = {1: [16], 2: [4, 4]}.get(len(widths), [4, 2, 2] + [1] * len(widths))
        layers: list[nn.Module] = []
        for channels, width, stride in zip([3, *widths], widths, strides, strict=False):
            layers += [nn.Conv2d(channels, width, stride + 2, stride, 1), _Block(width, 1, activation)]
        super().__init__(*layers, *(_Block(widths[-1], dilation, activation) for dilation in (2, 4)))
        self.width = widths[-1]

    def forward_intermediates(self, photos: Tensor, **_: Any) -> list[Tensor]:
        """As a timm model has it."""
        return [self(photos)]
