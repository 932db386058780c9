"""The network on top of the backbone. Its features say what is there, and a stem on the pixels says exactly where.

It has no normalisation, so no photo depends on its batch, and it is all convolutions, so crops teach whole photos.
"""

import numpy as np
import torch
from torch import Tensor, nn

from myna.features.backbones.networks import seeded

_PATCH_WIDTH, _MIDDLE_WIDTH, _STEM_WIDTH = 128, 64, 32


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.look, self.add = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)
        self.add.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        return x + self.add(self.look(x).relu_())


def _unfold(x: Tensor) -> Tensor:
    """Each cell's channels become 2 × 2 cells. A patch's features know its inner layout, which interpolation blurs."""
    batch, channels, rows, columns = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(batch, rows, columns, 2, 2, channels // 4).transpose(2, 3)
    return cells.reshape(batch, 2 * rows, 2 * columns, channels // 4).permute(0, 3, 1, 2)


class DenseHead(nn.Module):
    """Gives `outputs` numbers for each of 2 × 2 cells per patch or, if it is `fine`, of 8 × 8."""

    centre: Tensor
    gain: Tensor

    def __init__(self, features: int, outputs: int, fine: bool) -> None:
        super().__init__()
        self.fine = fine
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("gain", torch.ones(features))
        self.project = nn.Linear(features, 2 * _PATCH_WIDTH)
        self.patches = nn.Sequential(
            nn.GELU(),
            nn.Conv2d(2 * _PATCH_WIDTH, _PATCH_WIDTH, 1),
            _Residual(_PATCH_WIDTH),
            nn.Conv2d(_PATCH_WIDTH, 4 * _MIDDLE_WIDTH, 1),
        )
        self.stem = nn.Sequential(nn.Conv2d(3, _STEM_WIDTH, 6, 4, 1), nn.ReLU(inplace=True), _Residual(_STEM_WIDTH))
        self.stem_down = nn.Conv2d(_STEM_WIDTH, _MIDDLE_WIDTH, 2, 2)
        self.middle = nn.Sequential(
            _Residual(_MIDDLE_WIDTH),
            nn.Conv2d(_MIDDLE_WIDTH, 4 * _STEM_WIDTH, 1) if fine else _Residual(_MIDDLE_WIDTH),
        )
        self.finish = _Residual(_STEM_WIDTH) if fine else nn.Identity()
        self.out = nn.Conv2d(_STEM_WIDTH, 4 * outputs, 1) if fine else nn.Conv2d(_MIDDLE_WIDTH, outputs, 1)
        self.out.weight.data *= 0.1
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, pixels: Tensor, kept: Tensor | None = None) -> Tensor:
        """Both come channels-last, as the cache and the decoder give them. `kept` is dropout's factor per feature."""
        device = features.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        gain = self.gain if kept is None else self.gain * kept
        features = features.to(dtype).sub_(self.centre.to(dtype)).mul_(gain.to(dtype))
        stem = self.stem(pixels.to(dtype).sub_(115).mul_(1 / 58).permute(0, 3, 1, 2))
        x = self.middle(_unfold(self.patches(self.project(features).permute(0, 3, 1, 2))) + self.stem_down(stem))
        if self.fine:
            return _unfold(self.out(self.finish(_unfold(x) + stem)))
        with torch.autocast(device, enabled=False):  # Box edges need more than bfloat16's three digits.
            return self.out(x.float())

    def run(self, features: np.ndarray, pixels: np.ndarray) -> Tensor:
        """One whole photo's outputs, on the CPU."""
        with torch.inference_mode(), torch.autocast(self.gain.device.type, enabled=False):
            return self(*(torch.tensor(array[None], device=self.gain.device) for array in (features, pixels)))[0].cpu()

    @classmethod
    def seeded(cls, features: int, outputs: int, fine: bool, seed: int) -> "DenseHead":
        with seeded(seed):
            return cls(features, outputs, fine)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], fine: bool) -> "DenseHead":
        head = cls.seeded(len(arrays["gain"]), len(arrays["out.bias"]) // (4 if fine else 1), fine, 0)
        head.load_state_dict({name: torch.tensor(arrays[name]) for name in head.state_dict()})
        return head
