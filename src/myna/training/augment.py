"""Varying photos, for networks that learn from pixels. torchvision is imported late, since that takes a second."""

from collections.abc import Sequence

import numpy as np
import torch

_TINT = 0.25


def resized(array: np.ndarray, size: Sequence[int], mirrored: bool, smooth: bool) -> np.ndarray:
    """A photo of H × W × 3 bytes or, without `smooth`, a mask of H × W classes."""
    from torchvision.transforms.v2 import InterpolationMode, functional

    image = torch.from_numpy(array).permute(2, 0, 1) if smooth else torch.from_numpy(array)[None].float()
    image = functional.resize(
        image, list(size), InterpolationMode.BILINEAR if smooth else InterpolationMode.NEAREST_EXACT
    )
    image = functional.horizontal_flip(image) if mirrored else image
    return image.permute(1, 2, 0).numpy() if smooth else image[0].numpy().astype(array.dtype)


def shifted(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moved by up to an eighth of its side."""
    side = len(photo)
    rows, columns = (np.arange(side) + rng.integers(-(side // 8), side // 8 + 1, (2, 1))).clip(0, side - 1)
    return photo[rows][:, columns]


def reframed(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A part of it, enlarged and tinted. Mirroring would change what digits and letters mean."""
    side = len(photo)
    height, width = (side * rng.uniform(0.7, 1) * rng.uniform(0.9, 1.1, 2)).clip(1, side).astype(int)
    top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
    return tinted(resized(photo[top : top + height, left : left + width], (side, side), False, True), rng)


def tinted(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another brightness, contrast and saturation. The hue stays, since it may be the label."""
    from torchvision.transforms.v2 import functional

    image = torch.from_numpy(photo).permute(2, 0, 1)
    for adjust in (functional.adjust_brightness, functional.adjust_contrast, functional.adjust_saturation):
        image = adjust(image, float(rng.uniform(1 - _TINT, 1 + _TINT)))
    return image.permute(1, 2, 0).numpy()
