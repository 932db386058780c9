"""Laying one photo over another that was shifted and zoomed, to a fraction of a pixel.

Places are in pixels from a photo's centre, and pairs of numbers are for rows and then columns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_CELLS = (16, 16, 16, 32, 32, 32, 64, 64, 128)  # Across the shorter side, at each step from coarse to fine.
_MOST_SHIFT = _MOST_ZOOM = 1 / 6


class Warp(NamedTuple):
    """A place `p` in the first photo is `p * zoom + shift` in the second."""

    shift: np.ndarray
    zoom: np.ndarray


def align(first: np.ndarray, second: np.ndarray) -> Warp:
    """Lucas and Kanade's method on two grey photos: regress the difference on the slopes, move, and repeat."""
    warp, side = Warp(np.zeros(2), np.ones(2)), min(first.shape)
    for cells in _CELLS:
        step = max(side / cells, 1)
        here, there = _shared_places(first, second, warp, step)
        a, b = _edges(_sample(first, here, step)), _edges(_sample(second, there, step))
        down, right = np.gradient((a + b) / 2, step)
        slopes = np.stack([down, right, down * here[0][:, None] / side, right * here[1] / side]).reshape(4, -1)
        move = np.linalg.solve(slopes @ slopes.T + 1e-6 * np.eye(4), slopes @ (a - b).ravel())
        shift = (warp.shift + move[:2]).clip(-_MOST_SHIFT * side, _MOST_SHIFT * side)
        warp = Warp(shift, (warp.zoom + move[2:] / side).clip(1 - _MOST_ZOOM, 1 + _MOST_ZOOM))
    return warp


def overlap(
    first: np.ndarray, second: np.ndarray, warp: Warp, width: float, step: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The part that both show, on one grid and blurred over `width` pixels. Channels come first."""
    here, there = _shared_places(first, second, warp, step)
    return _sample(first, here, width), _sample(second, there, width)


def overhang(first: np.ndarray, second: np.ndarray, warp: Warp) -> np.ndarray:
    """How far the first photo reaches beyond the second at each of the four edges. Negative where it falls short."""
    beyond = (np.array(first.shape[-2:]) * warp.zoom - second.shape[-2:]) / 2
    return np.r_[beyond - warp.shift, beyond + warp.shift]


def blur(image: np.ndarray, width: float) -> np.ndarray:
    return _sample(image, list(map(_places, image.shape[-2:])), width)


def _edges(grey: np.ndarray) -> np.ndarray:
    edges = grey - blur(grey, 2)
    return edges / (edges.std() + 1e-3)


def _places(length: int) -> np.ndarray:
    return np.arange(length, dtype=np.float32) - (length - 1) / 2


def _shared_places(
    first: np.ndarray, second: np.ndarray, warp: Warp, step: float
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    here, there, margin = [], [], max(step, 2)
    for length, other, shift, zoom in zip(first.shape[-2:], second.shape[-2:], *warp, strict=True):
        places = np.arange(margin - length / 2, length / 2 - margin, step)
        here.append(places[np.abs(places * zoom + shift) <= other / 2 - margin])
        there.append(here[-1] * zoom + shift)
    return here, there


def _sample(image: np.ndarray, places: Sequence[np.ndarray], width: float) -> np.ndarray:
    """The Gaussian mean around each place."""

    def weights(length: int, wanted: np.ndarray) -> np.ndarray:
        distances = (wanted.astype(np.float32)[:, None] - _places(length)) / np.float32(width)
        gaussian = np.exp(-np.minimum(distances**2 / 2, 25))  # Subnormal numbers would slow every product.
        return gaussian / gaussian.sum(1, keepdims=True)

    rows, columns = map(weights, image.shape[-2:], places)
    return rows @ np.ascontiguousarray(image, np.float32) @ columns.T
