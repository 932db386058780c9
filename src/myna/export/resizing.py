"""Pillow's resizing and torch's pooling, in operations that keep sizes variable when traced.

Each output is a weighted sum of a few gathered inputs. A full matrix of weights would take gigabytes for a panorama.
"""

from typing import Any

import torch
from torch import Tensor

_REDUCING_GAP = 3  # As in data.images.decode.
Length = Any  # An int, or while tracing a tensor.


def _real(length: Length) -> Tensor:
    return torch.as_tensor(length).float()


def _mix(x: Tensor, axis: int, places: Tensor, weights: Tensor) -> Tensor:
    """Both have a row for each output along `axis`. Places outside of `x` must have no weight."""
    x = x.transpose(0, axis) if axis else x
    taken = x.flatten(1)[places.clamp(min=0).minimum(torch.as_tensor(x.shape[0]) - 1)]
    mixed = ((weights / weights.sum(1, keepdim=True))[:, None] @ taken.float()).reshape(-1, *x.shape[1:])
    return mixed.transpose(0, axis) if axis else mixed


def _mean(x: Tensor, axis: int, starts: Tensor, ends: Tensor) -> Tensor:
    places = starts[:, None] + torch.arange((ends - starts).max())  # type: ignore[call-overload]
    return _mix(x, axis, places, (places < ends[:, None]).float())


def pool(x: Tensor, axis: int, length: Length) -> Tensor:
    """Adaptive average pooling along one axis."""
    edges = torch.arange(length + 1) * x.shape[axis]
    return _mean(x, axis, edges[:-1] // length, (edges[1:] + length - 1) // length)


def bicubic(x: Tensor, axis: int, length: Length, span: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """Antialiased resampling of one axis, or of the part between two fractional positions."""
    start, end = span or (0, _real(x.shape[axis]))
    step = (end - start) / length
    stretch = step.clamp(min=1)
    centres = start + (torch.arange(length)[:, None] + 0.5) * step
    places = (centres - 2 * stretch + 0.5).floor().long() + torch.arange((4 * stretch).ceil().long() + 1)
    d = ((places + 0.5 - centres) / stretch).abs()
    weights = torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    return _mix(x, axis, places, weights * ((d < 2) & (places >= 0) & (places < x.shape[axis])))


def _to_bytes(x: Tensor) -> Tensor:
    return (x + 0.5).clamp(0, 255).to(torch.uint8)


def resize(image: Tensor, height: Length, width: Length) -> Tensor:
    """`Image.resize` on H × W × 3 bytes. Like Pillow, it rounds after each axis."""
    return _to_bytes(bicubic(_to_bytes(bicubic(image, 1, width)), 0, height))


def resize_photo(image: Tensor, height: Length, width: Length, crop: float | None = None) -> Tensor:
    """What `data.images.decode` makes of a photo: blocks of pixels are averaged, and the result resampled."""
    sides, spans = [_real(side) for side in image.shape[:2]], []
    for axis, (side, length) in enumerate(zip(sides, (height, width), strict=True)):
        kept = torch.minimum(*sides) * crop if crop else side
        start, end, step = (side - kept) / 2, (side + kept) / 2, kept / length
        factor = (step / _REDUCING_GAP).long().clamp(min=1)
        # Pillow's blocks start a little outside the crop. Without blocks, the filter may reach the whole photo.
        reach = torch.where(factor > 1, 1.5 * step, 2 * step + 2)
        first, last = (start - reach).clamp(min=0).long(), (end + reach).ceil().minimum(side).long()
        starts = torch.arange(first, last, factor)  # type: ignore[call-overload]
        image = _mean(image, axis, starts, (starts + factor).minimum(last))
        spans.append(((start - first) / factor, (end - first) / factor))
    return _to_bytes(bicubic(_to_bytes(bicubic(_to_bytes(image), 1, width, spans[1])), 0, height, spans[0]))
