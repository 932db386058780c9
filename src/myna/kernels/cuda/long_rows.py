"""The loop for rows too long for registers. A program takes a row at a time, and a family makes passes over it.

The first pass keeps a running top and sums in each of ROWS lanes, so no thread waits for another. Later passes run
backwards, to meet what is still in the L2 cache.
"""

import triton.language as tl

from myna.kernels.cuda.arguments import load, row_place, settings_of, total_weight
from myna.kernels.cuda.language import Value, add, constexpr, jit, row_sum, zeros
from myna.kernels.cuda.mean import begin, close_rows, end, open_rows


@jit
def long_rows(
    mean: Value, tensors: Value, rules: Value, rows: Value, FAMILY: constexpr, FORMULA: constexpr, T: constexpr
) -> None:
    scale, needed = begin(mean)
    if needed:
        soft = settings_of(rules)[1] * total_weight(rules, T.C) if T.SMOOTHED else 0.0
        loss, count = 0.0, 0.0
        for i in range(tl.program_id(0), rows, tl.num_programs(0)):
            row = tl.cast(i, tl.int64)
            place = row_place(row, tl.full((), 1, tl.int1))
            weighed, counted = open_rows(tensors, rules, place, scale, T)
            value = FAMILY(tensors, rules, _cut(row, T), weighed, soft, FORMULA, T)
            loss, count = loss + close_rows(tensors, place, weighed[0], value), count + counted
        end(mean, loss, count)


@jit
def _cut(row: Value, T: constexpr) -> Value:
    """Cuts a row into a body aligned to 16 elements, which gets vector loads whatever C is, and its two edges."""
    aligned = (row * T.C + 15) // 16 * 16
    head = (aligned - row * T.C).to(tl.int32)
    return row, aligned, head, (T.C - head) // 16 * 16


@jit
def _edges(cut: Value, T: constexpr) -> Value:
    row, aligned, head, body = cut
    lane = tl.arange(0, T.ROWS)[:, None]
    column = tl.where(lane < head, lane, body + lane)
    return row, column, aligned, column - head, column < T.C


@jit
def _read(tensors: Value, place: Value, EVICTION: constexpr, T: constexpr) -> Value:
    """A part of a row: its place, its logits and, unless that holds class indices, its target."""
    part: Value = place, load(tensors.input, place, float("-inf"), EVICTION)
    if tensors.target is not None and not T.INDEXED:
        part += (load(tensors.target, place, float("-inf") if T.PAIRED else 0.0, EVICTION),)
    return part


@jit
def _read_body(tensors: Value, cut: Value, block: Value, EVICTION: constexpr, T: constexpr) -> Value:
    """The parts of a block are read together but worked on in turn, which takes fewer registers."""
    row, aligned, head, body = cut
    parts: Value = ()
    for k in tl.static_range(tl.constexpr(T.PARTS)):
        i = (block * T.PARTS + k) * (T.ROWS * T.K) + tl.arange(0, T.ROWS)[:, None] * T.K + tl.arange(0, T.K)[None, :]
        parts += (_read(tensors, (row, head + i, aligned, i, i < body), EVICTION, T),)
    return parts


@jit
def first_pass(STEP: constexpr, lanes: Value, tensors: Value, cut: Value, known: Value, T: constexpr) -> Value:
    """Lets STEP take each part of the row into the lanes, given what is `known` of the row."""
    for block in range(tl.cdiv(cut[3], T.PARTS * T.ROWS * T.K)):
        parts = _read_body(tensors, cut, block, "evict_last", T)
        for k in tl.static_range(len(parts)):
            lanes = STEP(lanes, parts[k], known)
    if T.C % 16 != 0:
        lanes = STEP(lanes, _read(tensors, _edges(cut, T), "evict_last", T), known)
    return lanes


@jit
def later_pass(
    STEP: constexpr,
    SUMS: constexpr,
    EVICTION: constexpr,
    tensors: Value,
    rules: Value,
    cut: Value,
    known: Value,
    FORMULA: constexpr,
    T: constexpr,
) -> Value:
    """Hands STEP each part of the row, and adds up the SUMS terms that it returns."""
    lanes, blocks = zeros(SUMS, T.ROWS, 1), tl.cdiv(cut[3], T.PARTS * T.ROWS * T.K)
    for j in range(blocks):
        parts = _read_body(tensors, cut, blocks - 1 - j, EVICTION, T)
        for k in tl.static_range(len(parts)):
            lanes = add(lanes, per_lane(STEP(tensors, rules, parts[k], known, FORMULA, T)))
    if T.C % 16 != 0:
        lanes = add(lanes, STEP(tensors, rules, _read(tensors, _edges(cut, T), EVICTION, T), known, FORMULA, T))
    sums: Value = ()
    for n in tl.static_range(SUMS):
        sums += (tl.sum(lanes[n]),)
    return sums


@jit
def per_lane(blocks: Value) -> Value:
    sums: Value = ()
    for k in tl.static_range(len(blocks)):
        sums += (row_sum(blocks[k]),)
    return sums
