"""Telling a copy of a photo from a look-alike: another shot of the scene, or the same scene with a small defect.

Thumbnail signatures cannot, so this reads both photos again, lays one over the other and matches their tones. Between
copies, all that is left is the even noise of compression and resampling.
"""

import numpy as np

from myna.data.images.alignment import align, blur, overhang, overlap
from myna.data.images.decode import IntensityRange
from myna.data.images.photo import Photo, read_again

_SIDES = (32, 400)  # The fewest and the most pixels along a side. Never more than the smaller file has.
_MOST_SPOT = 3.5  # In units of the difference that noise and edges explain. JPEG of quality 30 reaches 1.5.
_SHRUNK = 1.2  # Shrinking by more than this may drop or thicken a thin line, so the limit on spots is doubled.
_OTHER_EXPOSURE = 3  # In levels of 255, as a mean difference.
_OTHER_FRAME = 0.5  # In pixels.
_OTHER_LIGHT = 0.08  # In levels, as the median difference between large areas once tones are matched.
_QUANTILES = np.linspace(0.01, 0.99, 50)
_UNCLIPPED = (15, 235)  # Blurring smears clipped black and white about this far.

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Brightness, and two colour differences that count for little: JPEG keeps them only roughly.
_PLANES = np.vstack([_LUMA, (np.eye(3, dtype=np.float32)[::2] - _LUMA) / 10])


def is_copy(first: Photo, second: Photo, mirrored: bool, intensity_range: IntensityRange) -> bool:
    """For two photos whose signatures are alike, with the second mirrored where that is asked for."""
    a, b = _read_at_one_scale(first, second, intensity_range)
    b = b[..., ::-1] if mirrored else b
    warp = align(_grey(a), _grey(b))
    x, y = overlap(a, b, warp, 1, step=3)
    curves = np.stack(list(map(_tone_curves, x, y)), 1)
    p, q = overlap(_planes(a, curves[0]), _planes(b, curves[1]), warp, 0.5)

    smaller, larger = sorted(min(photo.size) for photo in (first, second))
    if _worst_spot(p, q) > _MOST_SPOT * (2 if larger > _SHRUNK * smaller else 1):
        return False
    return np.abs(_grey(x - y)).mean() < _OTHER_EXPOSURE or not _is_another_shot(overhang(a, b, warp), p[0] - q[0])


def _read_at_one_scale(first: Photo, second: Photo, intensity_range: IntensityRange) -> list[np.ndarray]:
    """Channels × rows × columns, such that the central squares, which the signatures show, are of one size."""
    sizes = np.array([first.size, second.size])
    shapes = sizes / sizes.min(1, keepdims=True)
    scale = np.maximum(np.minimum(sizes.min(), _SIDES[1] / shapes.max(0)), _SIDES[0] / shapes.min(0))
    return [
        read_again(photo, (round(width), round(height)), intensity_range).transpose(2, 0, 1)
        for photo, (width, height) in zip((first, second), (shapes * scale).tolist(), strict=True)
    ]


def _grey(image: np.ndarray) -> np.ndarray:
    return np.tensordot(_LUMA, image, 1)


def _planes(image: np.ndarray, curves: np.ndarray) -> np.ndarray:
    return np.tensordot(_PLANES, np.stack(list(map(np.take, curves, image))), 1)


def _tone_curves(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """Histogram matching: for each of two channels, its 256 levels on a shared scale. What one clips, both clip."""
    knots = np.quantile([a.ravel(), b.ravel()], _QUANTILES, axis=1)
    unclipped = knots[(knots.min(1) > _UNCLIPPED[0]) & (knots.max(1) < _UNCLIPPED[1])]
    knots = unclipped if len(unclipped) > 2 else knots
    # A defect may lie beyond the quantiles, so the curves go straight on until one reaches black or white.
    slopes = knots[-1] - knots[0] + 4  # Noise must not decide the slope of a flat photo.
    below, above = slopes * (knots[0] / slopes).min(), slopes * ((255 - knots[-1]) / slopes).min()
    knots = np.vstack([knots[0] - below, knots, knots[-1] + above])
    scale = np.r_[0, np.diff(knots, axis=0).min(1).cumsum()]
    return [np.interp(np.arange(256), own, scale).astype(np.float32) for own in knots.T]


def _worst_spot(p: np.ndarray, q: np.ndarray) -> float:
    """The largest local difference, against what rounding, the overall noise and the edges in both would explain."""
    difference = np.abs(blur(p - q, 1.1) - blur(p - q, 8))
    greys = np.stack([p[0], q[0]])
    edges = np.sqrt(blur((greys - blur(greys, 2)) ** 2, 2).min(0))
    return float((difference / (0.5 + 3 * difference[0].mean() + 0.15 * edges)).max())


def _is_another_shot(overhangs: np.ndarray, difference: np.ndarray) -> bool:
    """For photos that differ in exposure. An edit may trim too, but it adds no margin and moves no light."""
    if np.abs(overhangs).max() < _OTHER_FRAME:
        return False
    light = blur(difference, 16)
    each_shows_more = min(overhangs.max(), -overhangs.min()) >= _OTHER_FRAME
    return bool(each_shows_more or np.median(np.abs(light - np.median(light))) > _OTHER_LIGHT)
