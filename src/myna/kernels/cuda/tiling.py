"""Tile sizes and warp counts, as (ROWS, K, warps).

They depend on the shape and the element size alone, so results do not depend on the card's size. Those for class
indices, KL, pointwise losses and Dice were tuned on an H100, where their neighbours are often far slower.
"""

Tiling = tuple[int, int, int]

MAX_PROGRAMS = 4096
SUM_PROGRAMS = {True: 528, False: 1024}  # For overlap sums, with and without planes.
POINTWISE: Tiling = 2048, 1, 8
PICKS: Tiling = 256, 1, 4
BOXES: Tiling = 256, 4, 4


def power_of_two(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def short_rows(classes: int, itemsize: int, planar: bool) -> Tiling:
    """Each thread gets one vector of each chunk. Up to 1,024 classes, a row stays within one warp."""
    width = power_of_two(classes)
    if planar:
        rows, k = (256, 1) if width <= 32 else (max(8192 // width, 1), width // 32)
    elif width <= 1024:
        vector = 4 if classes % 4 == 0 else 2 if classes % 2 == 0 and itemsize == 2 else 1
        k = min(max(width // 8, 1), 32 * vector)
        rows = 128 * min(vector, k) // k
    else:
        rows, k = 1, width // 8
    return rows, k, min(max(width // 2048, 4), 32)


def lean_rows(classes: int, itemsize: int, planar: bool) -> Tiling:
    """For families that hold several numbers per class: at most 32 classes a thread, up to 4,096 classes."""
    rows, k, warps = short_rows(classes, itemsize, planar)
    return max(rows // 2, 1) if planar and classes > 16 else rows, k, warps


def noisy_rows(classes: int) -> Tiling:
    """A draw holds six numbers per class. While those fit one thread, no draw waits for another thread."""
    k = 1 if classes <= 24 else power_of_two(classes) // 8
    return max(128 // k, 1), k, max(k // 32, 4)


def long_rows(classes: int, itemsize: int) -> Tiling:
    """Few enough rows must be in flight for the L2 cache to hold them between the passes."""
    lanes, warps = (512, 16) if classes * itemsize <= 128 << 10 else (2048, 32)
    return lanes, 16 // itemsize, warps


def long_pairs(classes: int, itemsize: int) -> Tiling:
    lanes, warps = (1024, 16) if 2 * classes * itemsize <= 128 << 10 else (2048, 32)
    return lanes, 16 // itemsize, warps


def overlap_sums(classes: int, itemsize: int, planar: bool) -> Tiling:
    """Two accumulators per class take registers, so a thread gets one element of each chunk."""
    _, k, warps = short_rows(classes, itemsize, planar)
    k = max(k // 2, 1) if classes <= 32 else k
    return max(128 // k, 1), k, warps


def sigmoid_sums(classes: int, itemsize: int, planar: bool) -> Tiling:
    """With one channel or two, one element a thread would leave too few loads in flight."""
    rows, k, warps = overlap_sums(classes, itemsize, planar)
    return rows * max(8 // power_of_two(classes), 1), k, warps
