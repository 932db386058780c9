"""Lets one formula serve NumPy and torch: reads the arguments, and feeds NumPy cache-sized blocks."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # A NumPy array or a torch tensor. Naming the second would import torch.

BLOCK = 1 << 16  # Elements in a block, so that a formula's temporaries stay in cache.
SHORT_ROW = 64  # NumPy pays for each row that it reduces, so shorter rows are stored column by column.


def library(*values: Any) -> Any:
    """Return torch if any value is a tensor, else NumPy. Whoever holds a tensor has already imported torch."""
    torch = sys.modules.get("torch")
    return torch if torch and any(isinstance(value, torch.Tensor) for value in values) else np


def read(**arguments: Any) -> list[Array]:
    """Turn the arguments into arrays of real numbers, or into tensors on one device if any is a tensor."""
    arrays = [_real(name, value) for name, value in arguments.items()]
    tensors = [array for array in arrays if library(array) is not np]
    if not tensors:
        return arrays
    xp, device = library(*tensors), tensors[0].device
    return [xp.tensor(array.copy(), device=device) if library(array) is np else array for array in arrays]


def _real(name: str, value: Any) -> Array:
    if library(value) is not np:
        array, real = value, not value.is_complex()
    else:
        try:
            array = np.asarray(value)
            if array.dtype == object:  # Python integers beyond 64 bits.
                array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
        real = array.dtype.kind in "biuf"
    if not real:
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
    return array


def is_float(array: Array) -> bool:
    return bool(array.dtype.kind == "f" if library(array) is np else array.is_floating_point())


def result_dtype(*values: Any) -> Any:
    """The widest floating type among the caller's arrays or tensors, at least float32, or the library's default."""
    xp = library(*values)
    kind = np.ndarray | np.generic if xp is np else xp.Tensor
    sizes = [value.itemsize for value in values if isinstance(value, kind) and is_float(value)]
    if not sizes:
        return np.float64 if xp is np else xp.get_default_dtype()
    return xp.float64 if max(sizes) >= 8 else xp.float32


def cast(array: Array, dtype: Any) -> Array:
    # Indexing with () turns a 0-d array into a scalar, as NumPy's own reductions do.
    return np.asarray(array, dtype)[()] if library(array) is np else array.to(dtype)


def widest(array: Array) -> Any:
    """The most precise floating type on the array's device."""
    xp = library(array)
    return xp.float32 if xp is not np and array.is_mps else xp.float64


def check_axis(axis: int, ndim: int, name: str) -> int:
    """Return the axis counted from the end, which broadcasting leaves in place."""
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for {name}, which has {ndim} axes")
    return axis % ndim - ndim


def outcomes_last(axis: int, **arguments: Any) -> list[Array]:
    """Read the arguments, broadcast them together and move the axis of outcomes to the end."""
    arrays = read(**arguments)
    xp, names = library(*arrays), " and ".join(arguments)
    shapes = [tuple(array.shape) for array in arrays]
    axis = check_axis(axis, max(map(len, shapes)), names)
    got = " and ".join(map(str, shapes))
    lengths = {shape[axis] if len(shape) >= -axis else 0 for shape in shapes}
    if len(lengths) > 1:
        raise ValueError(f"{names} must have the same number of outcomes on axis {axis}, got shapes {got}")
    if lengths == {0}:
        raise ValueError(f"{names} must have at least one outcome, got shape {got}")
    if len(set(shapes)) > 1:
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"{names} must broadcast together, got shapes {got}") from None
        arrays = [xp.broadcast_to(array, shape) for array in arrays]
    return arrays if axis == -1 else [xp.moveaxis(array, axis, -1) for array in arrays]


def map_rows(formula: Callable[..., Array], *arrays: Array, dtype: Any = None, reduces: bool = True) -> Array:
    """Apply a formula to the last axis of equally shaped arrays, computing in `dtype` (by default the widest).

    The formula takes matrices, and gives one number per row or, unless it `reduces`, a whole row.
    """
    *batch, width = arrays[0].shape
    dtype = dtype or widest(arrays[0])
    shape = tuple(batch) if reduces else (*batch, width)
    matrices = [array.reshape(-1, width) for array in arrays]
    rows = len(matrices[0])
    if rows == 0:
        return cast(matrices[0], dtype).reshape(shape)
    if library(*arrays) is not np:
        return formula(*(matrix.to(dtype) for matrix in matrices)).reshape(shape)

    step = max(1, BLOCK // width)
    order: Any = "F" if width < SHORT_ROW else "K"
    with np.errstate(over="ignore", under="ignore"):  # The formulas allow for both.
        if rows <= step:
            return formula(*(np.asarray(matrix, dtype, order) for matrix in matrices)).reshape(shape)
        result = np.empty(rows if reduces else (rows, width), dtype)
        for start in range(0, rows, step):
            block = slice(start, start + step)
            result[block] = formula(*(np.asarray(matrix[block], dtype, order) for matrix in matrices))
    return result.reshape(shape)


def add_up(row_sums: Callable[..., Array], *matrices: Array) -> Array:
    """Evaluate a sum over outcomes, piece by piece where a row is longer than a block."""
    width = matrices[0].shape[-1]
    if width <= BLOCK or library(*matrices) is not np:
        return row_sums(*matrices)
    return sum(row_sums(*(matrix[:, i : i + BLOCK] for matrix in matrices)) for i in range(0, width, BLOCK))


def dot(a: Array, b: Array) -> Array:
    """Sum a * b over the last axis."""
    # NumPy's einsum needs no temporary. Torch's is a matrix product, which autocast would round.
    return np.einsum("...i,...i->...", a, b) if library(a) is np else (a * b).sum(-1)


def nats_per_unit(base: float | None) -> float:
    if base is None:
        return 1.0
    if not 1 < base < math.inf:
        raise ValueError(f"base must be a finite number above 1, or None for nats, got {base}")
    return math.log(base)


def require(valid: Array, array: Array, rule: str) -> None:
    """Raise an error that states the rule and shows the first value that breaks it."""
    if not valid.all():
        raise ValueError(f"{rule}, got {array[~valid][0].item()}")
