"""The IoU family: a pointwise formula of eight inputs, the coordinates of two boxes.

`kind` counts through iou, giou, diou and ciou, and `form` through xyxy, xywh and cxcywh.
A name that starts with `d_` is the loss's slope to the rest of the name.
"""

from myna.kernels.formulas.primitives import (
    Number,
    Numbers,
    Settings,
    angle,
    detach,
    magnitude,
    maximum,
    minimum,
    where,
)


def _inverse(x: Number) -> Number:
    """1 / x, and 0 for an empty length or area."""
    empty = x < 1e-30
    return where(empty, 0.0, 1 / where(empty, 1.0, x))


def _step(x: Number) -> Number:
    """Edges that coincide share a slope evenly, so a perfect box stays where it is."""
    return where(x > 0, 1.0, where(x < 0, 0.0, 0.5))


def _interval(first: Number, second: Number, origin: Number, form: Number) -> Numbers:
    """A box along one axis: its low and high edge, and its size, which is negative if they came swapped."""
    if form == 0:
        start, end, size = first, second, second - first
    else:
        start = (first - origin) - (0.5 * (form - 1)) * second  # From a near origin, or a small size would round away.
        end, size = start + second, second
    return where(size < 0, end, start), where(size < 0, start, end), size


def _lengths(a: Numbers, b: Numbers) -> Numbers:
    """Of two intervals: the overlap, the hull, and the distance between the centres."""
    overlap = maximum(minimum(a[1], b[1]) - maximum(a[0], b[0]), 0.0)
    return overlap, maximum(a[1], b[1]) - minimum(a[0], b[0]), 0.5 * ((a[0] - b[0]) + (a[1] - b[1]))


def _slopes(a: Numbers, b: Numbers, partials: Numbers, unit: Number, form: Number) -> Numbers:
    """Carries slopes from the lengths back to the two coordinates that `a` came from."""
    d_overlap, d_hull, d_offset, d_size = partials
    inner_low, inner_high = _step(a[0] - b[0]), _step(b[1] - a[1])
    d_low = 0.5 * d_offset - d_size - d_overlap * inner_low - d_hull * (1 - inner_low)
    d_high = 0.5 * d_offset + d_size + d_overlap * inner_high + d_hull * (1 - inner_high)
    d_first, d_second = where(a[2] < 0, d_high, d_low), where(a[2] < 0, d_low, d_high)
    if form != 0:
        d_first, d_second = d_first + d_second, d_second - (0.5 * (form - 1)) * (d_first + d_second)
    return d_first * unit, d_second * unit


def iou(inputs: Numbers, settings: Settings) -> Numbers:
    a1, a2, a3, a4, b1, b2, b3, b4 = inputs
    kind, form = settings[0], settings[1]
    ax, ay = _interval(a1, a3, b1, form), _interval(a2, a4, b2, form)
    bx, by = _interval(b1, b3, b1, form), _interval(b2, b4, b2, form)
    overlap_x, hull_x, offset_x = _lengths(ax, bx)
    overlap_y, hull_y, offset_y = _lengths(ay, by)

    # In units of the hull's longer side, no area overflows and no threshold depends on the scale.
    unit = detach(_inverse(maximum(hull_x, hull_y)))
    overlap_x, hull_x, offset_x = overlap_x * unit, hull_x * unit, offset_x * unit
    overlap_y, hull_y, offset_y = overlap_y * unit, hull_y * unit, offset_y * unit
    aw, ah = magnitude(ax[2]) * unit, magnitude(ay[2]) * unit
    bw, bh = magnitude(bx[2]) * unit, magnitude(by[2]) * unit

    common = overlap_x * overlap_y
    union = aw * ah + bw * bh - common
    per_union = _inverse(union)
    apart = where(per_union == 0, 1.0, maximum(union - common, 0.0) * per_union)
    value, d_union = apart, common * per_union * per_union
    zero = 0 * apart
    d_hull_x, d_hull_y, d_offset_x, d_offset_y, d_turn = zero, zero, zero, zero, zero
    if kind == 1:
        per_hull = _inverse(hull_x * hull_y)
        value = value + maximum(hull_x * hull_y - union, 0.0) * per_hull
        d_union, d_hull = d_union - per_hull, union * per_hull * per_hull
        d_hull_x, d_hull_y = d_hull * hull_y, d_hull * hull_x
    if kind >= 2:
        per_diagonal = _inverse(hull_x * hull_x + hull_y * hull_y)
        distance = (offset_x * offset_x + offset_y * offset_y) * per_diagonal
        value = value + distance
        d_offset_x, d_offset_y = 2 * per_diagonal * offset_x, 2 * per_diagonal * offset_y
        d_hull_x, d_hull_y = -2 * per_diagonal * distance * hull_x, -2 * per_diagonal * distance * hull_y
    if kind == 3:
        turn = angle(aw * bh - ah * bw, aw * bw + ah * bh)  # Between the two diagonals.
        aspect = 0.4052847345693511 * turn * turn
        alpha = detach(aspect * _inverse(apart + aspect))
        value, d_turn = value + alpha * aspect, 0.8105694691387022 * alpha * turn

    d_common = -per_union - d_union
    d_overlap_x = where(overlap_x > 0, d_common * overlap_y, 0.0)
    d_overlap_y = where(overlap_y > 0, d_common * overlap_x, 0.0)
    a_turn, b_turn = d_turn * _inverse(aw * aw + ah * ah), -d_turn * _inverse(bw * bw + bh * bh)
    d_a1, d_a3 = _slopes(ax, bx, (d_overlap_x, d_hull_x, d_offset_x, (d_union + a_turn) * ah), unit, form)
    d_a2, d_a4 = _slopes(ay, by, (d_overlap_y, d_hull_y, d_offset_y, (d_union - a_turn) * aw), unit, form)
    d_b1, d_b3 = _slopes(bx, ax, (d_overlap_x, d_hull_x, -d_offset_x, (d_union + b_turn) * bh), unit, form)
    d_b2, d_b4 = _slopes(by, ay, (d_overlap_y, d_hull_y, -d_offset_y, (d_union - b_turn) * bw), unit, form)
    return value, (d_a1, d_a2, d_a3, d_a4, d_b1, d_b2, d_b3, d_b4)
