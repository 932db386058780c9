"""Works out, once per loss, shape and layout, which kernel runs and how it walks its tensors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from myna.kernels.cuda import long_rows, long_softmax, noisy, overlap, pointwise, softmax, tiles, tiling
from myna.kernels.cuda.arguments import Tile
from myna.kernels.cuda.language import shared
from myna.kernels.cuda.launch import Kernel
from myna.kernels.cuda.tiling import MAX_PROGRAMS, SUM_PROGRAMS, Tiling
from myna.kernels.formulas import ELEMENTWISE, FORMULAS, INDEXED, OVERLAPS
from myna.kernels.layout import dense_strides, merged_axes

MOST_CLASSES = {"noisy": 4096} | dict.fromkeys(OVERLAPS, 1024)  # These families have no loop for long rows.
_PLANAR_FROM = 16  # Pixels. A tile would be all but empty on a smaller plane.

Strides = tuple[int, ...]
Walk = tuple[int, ...]  # As in `Operand`.

_SOFTMAX = {
    "labels": (softmax.labels, long_softmax.labels),
    "distribution": (softmax.distribution, long_softmax.distribution),
    "soft_labels": (softmax.distribution, long_softmax.distribution),
    "divergence": (softmax.divergence, long_softmax.divergence),
}
_OVERLAPS = {
    "label_overlap": (overlap.label_terms, overlap.softmax_slopes),
    "soft_overlap": (overlap.soft_terms, overlap.softmax_slopes),
    "sigmoid_overlap": (overlap.sigmoid_terms, overlap.sigmoid_slopes),
}


class Work(NamedTuple):
    """All that a plan depends on."""

    formula: str
    dim: int
    shape: tuple[int, ...]
    itemsize: int
    strides: tuple[Strides | None, ...]  # Of the five operands, and of an unreduced loss's upstream gradient.
    per_image: bool
    smoothed: bool
    balanced: bool


class Sweep(NamedTuple):
    kernel: Kernel
    programs: int  # For overlaps, of one group.
    extent: Any


class Plan(NamedTuple):
    sweep: Sweep
    gradient_sweep: Sweep  # The same, but for overlaps.
    rows: int
    walks: tuple[Walk, ...]  # In the order of `Tensors`.
    strides: Strides  # Of the gradients.
    value_strides: Strides  # Of an unreduced loss.


@functools.lru_cache(maxsize=1024)
def plan_for(work: Work) -> Plan:
    family, shape, dim = FORMULAS[work.formula].family, work.shape, work.dim
    input, target, extra, weight, sample_weight, upstream = work.strides
    assert input is not None
    axes = range(len(shape))
    order = sorted(axes, key=lambda axis: -input[axis]) if all(input) else list(axes)
    strides = dense_strides(shape, order)
    if family == "pointwise":  # Elements are visited as they lie in memory.
        walks = (input, target, extra, weight, sample_weight, strides, upstream, strides, strides, strides)
        size, (block, _, warps) = math.prod(shape), tiling.POINTWISE
        kernel = _kernel(pointwise.pointwise, warps, _formula(work), Tile(1, block, 1))
        sweep = Sweep(kernel, min(size // block + 1, MAX_PROGRAMS), size)
        return Plan(sweep, sweep, size, tuple(_row_walk(shape, order, s) for s in walks), strides, strides)

    row_shape, row_axes = shape[:dim] + shape[dim + 1 :], [axis for axis in axes if axis != dim]
    row_order = range(len(row_shape))
    planar = strides[dim] != 1 and math.prod(shape[dim + 1 :]) >= _PLANAR_FROM
    sweep, gradient_sweep = _sweeps(work, family, planar)
    swept = dense_strides(shape, axes if sweep.kernel.constants[-1].PLANAR else [*row_axes, dim])

    def per_row(given: Strides | None) -> Walk:
        return _row_walk(row_shape, row_order, given)

    def per_class(given: Strides | None) -> Walk:
        if given is None or (family != "picks" and _alike(shape, given, swept)):
            return ()
        return given[dim], *_merged(shape, row_axes, given)

    value_strides = dense_strides(row_shape, row_order)
    found = (
        per_class(input),
        per_row(target) if family in INDEXED else per_class(target),
        per_class(extra),
        (),
        per_class(sample_weight) if family in ELEMENTWISE else per_row(sample_weight),
        (),
        per_row(upstream),
        *[per_class(strides)] * 3,
    )
    return Plan(sweep, gradient_sweep, math.prod(row_shape), found, strides, value_strides)


def _sweeps(work: Work, family: str, planar: bool) -> tuple[Sweep, Sweep]:
    if family in OVERLAPS:
        return _overlap_sweeps(work, family, planar)
    classes, rows = work.shape[work.dim], math.prod(work.shape) // work.shape[work.dim]
    if family == "picks":
        kernel = _kernel(tiles.picks, tiling.PICKS[2], _tile(work, tiling.PICKS, False))
        sweep = Sweep(kernel, min(-(-rows // tiling.PICKS[0]), MAX_PROGRAMS), rows)
    elif family == "boxes":  # A fused multiply-add would leave a rounding error where two boxes are the same.
        sweep = _short_sweep(work, tiles.boxes, tiling.BOXES, False, enable_fp_fusion=False)
    elif family == "noisy":
        sweep = _short_sweep(work, noisy.noisy, tiling.noisy_rows(classes), planar)
    elif classes <= (8192 * work.itemsize if family == "labels" else 4096):
        rule = tiling.short_rows if family == "labels" else tiling.lean_rows
        sweep = _short_sweep(work, _SOFTMAX[family][0], rule(classes, work.itemsize, planar), planar)
    else:
        sizes = (tiling.long_pairs if family == "divergence" else tiling.long_rows)(classes, work.itemsize)
        tile = _tile(work, sizes, False)
        if tile.PAIRED:  # A thread takes its two lanes in turn. With a third pass, it has registers for just one.
            tile = tile._replace(ROWS=tile.ROWS // 2, PARTS=2 if work.balanced else 1)
        options = {"maxnreg": 64} if work.balanced or work.smoothed else {}  # Two programs per multiprocessor.
        constants = _SOFTMAX[family][1], _formula(work), tile
        most = 264 if work.smoothed else MAX_PROGRAMS  # Each program sums the class weights.
        sweep = Sweep(_kernel(long_rows.long_rows, sizes[2], *constants, **options), min(rows, most), rows)
    return sweep, sweep


def _short_sweep(work: Work, family: Any, sizes: Tiling, planar: bool, **options: Any) -> Sweep:
    tile = _tile(work, sizes, planar)
    kernel, extent = _kernel(tiles.short_rows, sizes[2], family, _formula(work), tile, **options), _extent(work, tile)
    return Sweep(kernel, min(extent.tiles, MAX_PROGRAMS), extent)


def _overlap_sweeps(work: Work, family: str, planar: bool) -> tuple[Sweep, Sweep]:
    facts, (terms, slopes) = (work.shape[work.dim], work.itemsize, planar), _OVERLAPS[family]
    sizes = (tiling.sigmoid_sums if family == "sigmoid_overlap" else tiling.overlap_sums)(*facts)
    tile = _tile(work, sizes, planar)
    extent, most = _extent(work, tile), SUM_PROGRAMS[planar] // (work.shape[0] if work.per_image else 1)
    sums = Sweep(_kernel(overlap.overlap_sums, sizes[2], terms, tile), min(extent.tiles, max(most, 1)), extent)
    sizes = (tiling.lean_rows if family == "soft_overlap" else tiling.short_rows)(*facts)
    tile = _tile(work, sizes, planar)
    extent = _extent(work, tile)
    return sums, Sweep(_kernel(overlap.overlap_gradient, sizes[2], slopes, tile), extent.tiles, extent)


def _formula(work: Work) -> Any:
    function = FORMULAS[work.formula].function
    return function and shared(function)


def _tile(work: Work, sizes: Tiling, planar: bool) -> Tile:
    family = FORMULAS[work.formula].family
    traits = family in INDEXED, work.smoothed, family == "divergence", work.balanced
    return Tile(work.shape[work.dim], sizes[0], sizes[1], planar, *traits)


def _kernel(function: Any, warps: int, *constants: Any, **options: Any) -> Kernel:
    return Kernel(function, constants, (("num_warps", warps), *options.items()))


def _extent(work: Work, tile: Tile) -> tiles.Extent:
    """With `per_image`, it counts the tiles of one image."""
    groups = work.shape[0] if work.per_image else 1
    slabs = math.prod(work.shape[: work.dim]) if tile.PLANAR else groups
    rows = math.prod(work.shape) // tile.C // slabs
    per_slab = -(-rows // tile.ROWS)
    return tiles.Extent(slabs // groups * per_slab, rows, per_slab if tile.PLANAR or work.per_image else None)


def _row_walk(shape: Sequence[int], order: Sequence[int], strides: Strides | None) -> Walk:
    if strides is None or _alike(shape, strides, dense_strides(shape, order)):
        return ()
    return 0, *_merged(shape, order, strides)


def _alike(shape: Sequence[int], strides: Strides, others: Strides) -> bool:
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, others, strict=True))


def _merged(shape: Sequence[int], order: Sequence[int], strides: Strides) -> list[int]:
    """Stride, size, ..., stride of the axes in `order`, from the inside out, with those that lie end to end as one."""
    return [n for size, stride in merged_axes(shape, order, strides) for n in (stride, size)][:-1] or [0]
