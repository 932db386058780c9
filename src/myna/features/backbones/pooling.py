"""Adaptive average pooling that runs on any device."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def adaptive_average(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """Apple's GPUs pool only between sizes that divide each other, so there it is a product with two matrices."""
    if not maps.is_mps:
        return F.adaptive_avg_pool2d(maps, size)
    down, across = (F.adaptive_avg_pool1d(torch.eye(old), new) for old, new in zip(maps.shape[2:], size, strict=True))
    return down.T.to(maps) @ maps @ across.to(maps)


class AdaptiveAverage(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        return adaptive_average(maps, (self.side, self.side))
