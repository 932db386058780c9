"""What every kernel is given, and how it finds, reads and weighs the elements of its tensors.

Triton compiles a kernel anew for each pattern of None among its arguments, so what a call lacks costs it nothing.
Triton 3.6 cannot ask whether a tuple is None if it holds one, so a tuple that may be missing never does.
"""

from typing import Any, NamedTuple

import triton.language as tl

from myna.kernels.cuda.language import Value, constexpr, jit


class Operand(NamedTuple):
    """A tensor. Rows are numbered in order, and a pointwise loss's elements as its input lies in memory."""

    data: Any
    walk: (
        Any  # Empty if it lies as the kernel sweeps. Else the class stride, then stride, size, ..., stride, inside out.
    )


class Tensors(NamedTuple):
    """An `Operand` or None each. A kernel writes whichever results it is given room for."""

    input: Any
    target: Any
    extra: Any
    element_weight: Any
    sample_weight: Any
    unreduced: Any  # The values of a loss that is not reduced.
    upstream: Any  # The gradient to those values.
    input_grad: Any
    target_grad: Any
    extra_grad: Any


class Rules(NamedTuple):
    settings: Any
    class_weight: Any  # Contiguous.
    noise: Any  # The pool, then samples, period and wrap as integers.
    ignore_index: Any
    limit: Any  # Of a target that is no class index.
    fault: Any  # Host memory in which to leave a bad target.


class Tile(NamedTuple):
    """What is compiled into a kernel. It works on blocks of ROWS by K numbers."""

    C: int  # Classes.
    ROWS: int
    K: int
    PLANAR: bool = False  # Whether each class is a plane of pixels.
    INDEXED: bool = False  # Whether the target holds class indices.
    SMOOTHED: bool = False  # Whether those are smoothed.
    PAIRED: bool = False  # Whether the target holds logits.
    BALANCED: bool = False  # Whether a row's slopes to log p add up to 0, which makes them its gradient.
    PARTS: int = 1  # How many blocks of a long row are read at once.


@jit
def settings_of(rules: Value) -> Value:
    first, second, third = rules.settings
    return tl.cast(first, tl.float32), tl.cast(second, tl.float32), tl.cast(third, tl.float32)


@jit
def address(operand: Value, place: Value) -> Value:
    """A place is (row, class, two terms of the offset in a tensor that lies as the kernel sweeps, what exists)."""
    if len(operand.walk) == 0:
        pointers = operand.data + place[2] + place[3]
    else:
        pointers = operand.data + tl.cast(place[1], tl.int64) * operand.walk[0]
        row = place[0]
        for k in tl.static_range(1, len(operand.walk) - 1, 2):
            pointers += row % operand.walk[k + 1] * operand.walk[k]
            row = row // operand.walk[k + 1]
        pointers += row * operand.walk[len(operand.walk) - 1]
    return pointers


@jit
def row_place(row: Value, inside: Value) -> Value:
    """The place of one number per row, or of a pointwise loss's elements. `row` must have 64 bits."""
    return row, 0, row, 0, inside


@jit
def load(operand: Value, place: Value, PADDING: constexpr, EVICTION: constexpr = None) -> Value:
    pointers = address(operand, place)
    if place[4] is None:
        block = tl.load(pointers).to(tl.float32)
    elif pointers.dtype.element_ty.is_floating():
        block = tl.load(pointers, place[4], PADDING, eviction_policy=EVICTION).to(tl.float32)
    else:
        block = tl.where(place[4], tl.load(pointers, place[4], 0).to(tl.float32), PADDING)
    return block


@jit
def store(operand: Value, place: Value, block: Value, EVICTION: constexpr = None) -> None:
    if operand is not None:
        tl.store(address(operand, place), block, place[4], eviction_policy=EVICTION)


@jit
def class_weights(rules: Value, column: Value, exists: Value) -> Value:
    if rules.class_weight is None:
        weights = exists.to(tl.float32)
    else:
        weights = tl.load(rules.class_weight + column, exists, 0).to(tl.float32)
    return weights


@jit
def total_weight(rules: Value, C: constexpr) -> Value:
    if rules.class_weight is None:
        total = C * 1.0
    else:
        totals = tl.full((1024,), 0, tl.float32)
        for start in range(0, C, 1024):
            column = start + tl.arange(0, 1024)
            totals += class_weights(rules, column, column < C)
        total = tl.sum(totals)
    return total


@jit
def sample_weights(tensors: Value, place: Value) -> Value:
    if tensors.sample_weight is not None:
        mask = load(tensors.sample_weight, place, 0.0)
    elif place[4] is None:
        mask = tl.full(place[0].shape, 1, tl.float32)
    else:
        mask = place[4].to(tl.float32)
    return mask


@jit
def screen(rules: Value, mask: Value, target: Value) -> Value:
    """The mask of targets that are numbers, with 0 where one is ignored and NaN where it is bad; and which are bad."""
    if rules.ignore_index is not None:
        mask = tl.where(target == tl.cast(rules.ignore_index, tl.float32), 0.0, mask)
    bad = (mask != 0) & ((target < 0) | (target > rules.limit))
    return tl.where(bad, float("nan"), mask), bad


@jit
def report(rules: Value, target: Value, bad: Value) -> None:
    """Leaves one of the bad targets for the host: a class index as it is, and a float as its bits."""
    if rules.fault is not None:
        word = target.to(tl.int32, bitcast=True).to(tl.int64) if target.dtype.is_floating() else target
        tl.store(rules.fault + tl.zeros_like(word), word, bad)


@jit
def weigh_rows(tensors: Value, rules: Value, place: Value, T: constexpr) -> Value:
    """Each row's mask, its label or -1, that label's weight, and what it counts for. A bad label weighs NaN."""
    mask = sample_weights(tensors, place)
    if T.INDEXED:
        target = tl.load(address(tensors.target, place), place[4], 0).to(tl.int64)
        present = mask != 0
        if rules.ignore_index is not None:
            present &= target != rules.ignore_index
        valid = present & (target >= 0) & (target < T.C)
        bad = present & ~valid
        report(rules, target, bad)
        label, own_weight = tl.where(valid, target, -1).to(tl.int32), class_weights(rules, target, valid)
        count = tl.where(bad, float("nan"), own_weight)
        if tensors.sample_weight is not None:
            count = tl.where(present, mask * count, 0.0)
        mask = tl.where(valid, mask, tl.where(present, float("nan"), 0.0))
    else:
        label, own_weight, count = -1, 1.0, mask
    return mask, label, own_weight, count
