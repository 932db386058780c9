"""Fitting annotations to their photo, whose header tells its size and rotation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from myna.data.annotations.masks import classify_values, mask_size, read_pixels
from myna.data.annotations.outlines import rasterise
from myna.data.annotations.scheme import MaskScheme
from myna.data.annotations.shapes import SHARES, Drawing, Size, StoredMask
from myna.data.images.decode import UnreadableError, turn, turned_size
from myna.data.images.photo import Photo
from myna.errors import InputError


@dataclass(frozen=True, slots=True, eq=False)
class Boxes:
    xyxy: np.ndarray  # n × 4 float32, in pixels of the upright photo.
    labels: np.ndarray  # n int64
    ignored: np.ndarray  # n bool: neither rewarded nor punished.


def boxes_in(drawing: Drawing, photo: Photo, classes: Sequence[str]) -> tuple[Boxes, list[str]]:
    """The boxes of these classes, and the repairs that they took."""
    drawing, orientation, repairs = _choose_frame(drawing, photo)
    upright, size = photo.size, turned_size(photo.size, orientation)
    corners = np.array([shape.xyxy for shape in drawing.shapes], np.float64).reshape(-1, 2, 2)
    corners = corners * np.divide(size, drawing.frame or size)
    if orientation > 4:
        corners = corners[..., ::-1]
    mirrored = np.array([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)])
    corners = np.sort(np.where(mirrored, upright - corners, corners), axis=1)
    # Rounding to a hundredth of a pixel undoes that of YOLO's six decimals.
    inside = corners.clip(0, upright).round(2).astype(np.float32)
    has_area = (inside[:, 1] > inside[:, 0]).all(1)
    clipped = has_area & (np.abs(inside - corners) > 0.5).any((1, 2))
    repairs += ["box clipped to the photo"] * int(clipped.sum()) + ["box of zero size dropped"] * int((~has_area).sum())
    index = {name: i for i, name in enumerate(classes)}
    labels = np.array([index.get(shape.label, -1) for shape in drawing.shapes], np.int64)
    ignored, kept = np.array([shape.ignored for shape in drawing.shapes], bool), has_area & (labels >= 0)
    return Boxes(inside.reshape(-1, 4)[kept], labels[kept], ignored[kept]), repairs


def check_mask(source: Path | StoredMask | Drawing, photo: Photo) -> list[str]:
    """The repairs that `read_mask` will make."""
    if not isinstance(source, Drawing):
        _mask_orientation(source, mask_size(_file(source)), photo)
        return []
    bare = sum(not shape.has_outline for shape in source.shapes)
    return _choose_frame(source, photo)[2] + ["box without an outline ignored"] * bare


def read_mask(source: Path | StoredMask | Drawing, photo: Photo, scheme: MaskScheme) -> np.ndarray:
    """Class indices as int16, the size of the upright photo, with IGNORED for what counts as no class."""
    if not isinstance(source, Drawing):
        try:
            indices = classify_values(read_pixels(_file(source)), scheme)
        except UnreadableError as error:  # It was whole when the data set was read.
            raise InputError(f"Cannot read {_file(source)} any more: {error}.") from None
        orientation = _mask_orientation(source, (indices.shape[1], indices.shape[0]), photo)
    else:
        drawing, orientation, _ = _choose_frame(source, photo)
        indices = rasterise(drawing, turned_size(photo.size, orientation), scheme)
    if orientation == 1:
        return indices
    return np.asarray(turn(Image.fromarray((indices + 1).astype(np.uint8)), orientation)).astype(np.int16) - 1


def _file(mask: Path | StoredMask) -> Path:
    return mask.path if isinstance(mask, StoredMask) else mask


def _mask_orientation(mask: Path | StoredMask, size: Size, photo: Photo) -> int:
    for fitting, orientation in _frames(photo, isinstance(mask, StoredMask)):
        if size == fitting:
            return orientation
    sizes = ["{} × {}".format(*pair) for pair in (size, photo.size)]
    raise InputError(f"The mask {_file(mask)} is {sizes[0]}, but its photo {photo.name} is {sizes[1]}.")


def _frames(photo: Photo, stored_first: bool) -> list[tuple[Size, int]]:
    """The photo's size, upright and stored, each with the EXIF orientation that makes it upright."""
    orientation = photo.header.orientation
    frames = [(photo.size, 1), (turned_size(photo.size, orientation), orientation)]
    return frames[::-1] if stored_first else frames


def fits(drawing: Drawing, size: Size) -> bool:
    return all(s.xyxy[2] <= 1.05 * size[0] and s.xyxy[3] <= 1.05 * size[1] for s in drawing.shapes)


def same_shape(a: Size, b: Size) -> bool:
    """To within a pixel."""
    return abs(a[0] * b[1] - a[1] * b[0]) <= max(*a, *b)


def _choose_frame(drawing: Drawing, photo: Photo) -> tuple[Drawing, int, list[str]]:
    """The drawing, the EXIF orientation that makes it upright, and the repairs."""
    frame, frames = drawing.frame, _frames(photo, drawing.stored)
    usual_size, usual_orientation = frames[0]
    if frame is None or frame == SHARES or not drawing.shapes:
        return drawing, usual_orientation, []
    for size, orientation in frames:
        if frame == size:
            return drawing, orientation, []
    for size, orientation in frames:
        if same_shape(frame, size) and fits(drawing, frame):
            return drawing, orientation, ["labels scaled from their declared size to the photo's"]
    if not fits(drawing, usual_size):
        raise UnreadableError("its labels are for a photo of another shape")
    return (
        replace(drawing, frame=None),
        usual_orientation,
        ["declared size differs, labels taken in the photo's pixels"],
    )
