"""Fitting annotations to their photo, once its header has told its size and rotation."""

from dataclasses import replace

import numpy as np

from myna.data.annotations.masks import mask_size
from myna.data.annotations.shapes import SHARES, Boxes, Drawing, Size
from myna.data.dataset import Example
from myna.data.images.decode import UnreadableError, turned_size
from myna.errors import InputError


def fit_to_photo(example: Example, orientation: int, classes: dict[str, int] | None) -> tuple[Example, list[str]]:
    """The example in its upright frame, and the repairs that it took. Only detection has `classes`."""
    stored = turned_size(example.size, orientation)
    if example.mask:
        size = mask_size(example.mask)
        if size not in (example.size, stored):
            sizes = ["{} × {}".format(*pair) for pair in (size, example.size)]
            raise InputError(f"The mask {example.mask} is {sizes[0]}, but its photo {example.path} is {sizes[1]}.")
        return replace(example, turn=1 if size == example.size else orientation), []
    if example.drawing is None:
        return example, []
    drawing, turn, repairs = _choose_frame(example.drawing, example.size, stored, orientation)
    if classes is None:
        bare = [shape for shape in drawing.shapes if not shape.has_outline]
        return replace(example, drawing=drawing, turn=turn), repairs + ["box without an outline ignored"] * len(bare)
    boxes, box_repairs = _boxes(drawing, example.size, turn, classes)
    return replace(example, drawing=None, boxes=boxes), repairs + box_repairs


def _choose_frame(drawing: Drawing, upright: Size, stored: Size, orientation: int) -> tuple[Drawing, int, list[str]]:
    frame = drawing.frame
    if frame is None or frame in (SHARES, upright) or not drawing.shapes:
        return drawing, 1, []
    if frame == stored:
        return drawing, orientation, []

    def fits(size: Size) -> bool:
        return all(s.xyxy[2] <= 1.05 * size[0] and s.xyxy[3] <= 1.05 * size[1] for s in drawing.shapes)

    for size, turn in ((upright, 1), (stored, orientation)):
        same_shape = abs(frame[0] * size[1] - frame[1] * size[0]) <= max(*frame, *size)  # To within a pixel.
        if same_shape and fits(frame):
            return drawing, turn, ["labels scaled from their declared size to the photo's"]
    if not fits(upright):
        raise UnreadableError("its labels are for a photo of another shape")
    return replace(drawing, frame=None), 1, ["declared size differs, labels taken in the photo's pixels"]


def _boxes(drawing: Drawing, upright: Size, turn: int, classes: dict[str, int]) -> tuple[Boxes, list[str]]:
    size = turned_size(upright, turn)
    corners = np.array([shape.xyxy for shape in drawing.shapes], np.float64).reshape(-1, 2, 2)
    corners = corners * np.divide(size, drawing.frame or size)
    if turn > 4:
        corners = corners[..., ::-1]
    mirrored = np.array([turn in (2, 3, 6, 7), turn in (3, 4, 7, 8)])
    corners = np.sort(np.where(mirrored, upright - corners, corners), axis=1)
    # Rounding to a hundredth of a pixel undoes that of YOLO's six decimals.
    inside = corners.clip(0, upright).round(2).astype(np.float32)
    kept = (inside[:, 1] > inside[:, 0]).all(1)
    clipped = kept & (np.abs(inside - corners) > 0.5).any((1, 2))
    labels = np.array([classes[shape.label] for shape in drawing.shapes], np.int64)
    ignored = np.array([shape.ignored for shape in drawing.shapes], bool)
    repairs = ["box clipped to the photo"] * int(clipped.sum()) + ["box of zero size dropped"] * int((~kept).sum())
    return Boxes(inside.reshape(-1, 4)[kept], labels[kept], ignored[kept]), repairs
