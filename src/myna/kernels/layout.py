"""How a tensor's axes lie in memory. `order` lists the axes to walk, outermost first."""

from collections.abc import Sequence


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * max(shape[axis], 1)
    return tuple(strides)


def merged_axes(shape: Sequence[int], order: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """(size, stride) from the inside out, with axes that lie end to end as one, and none of size 1."""
    axes: list[tuple[int, int]] = []
    for axis in reversed(order):
        if axes and strides[axis] == axes[-1][0] * axes[-1][1]:
            axes[-1] = axes[-1][0] * shape[axis], axes[-1][1]
        elif shape[axis] != 1:
            axes.append((shape[axis], strides[axis]))
    return axes
