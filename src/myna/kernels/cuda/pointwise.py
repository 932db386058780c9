"""The loop for losses with one value per element."""

import triton.language as tl

from myna.kernels.cuda.arguments import load, report, row_place, sample_weights, screen, settings_of, store
from myna.kernels.cuda.language import Value, constexpr, jit, masked, times
from myna.kernels.cuda.mean import begin, close_rows, end, scales


@jit
def _block(mean: Value, tensors: Value, rules: Value, place: Value, scale: Value, FORMULA: constexpr) -> Value:
    inputs: Value = load(tensors.input, place, 0.0), load(tensors.target, place, 0.0)
    if tensors.extra is not None:
        inputs += (load(tensors.extra, place, 0.0),)
    count = sample_weights(tensors, place)
    if rules.limit is not None:
        count = screen(rules, count, inputs[1])[0]
    mask = count if tensors.element_weight is None else times(count, load(tensors.element_weight, place, 0.0))
    value, slopes = FORMULA(inputs, settings_of(rules))
    scale, written = scales(tensors, place, mask, scale), place
    if mean.seen is not None and mean.found is not None:  # While targets are ignored there is no guess to write for.
        guess = tl.cast(mean.guess, tl.float32)
        # By way of an integer: the interpreter would broadcast a comparison of floats as floats.
        writing = ((guess == guess) | (tl.cast(mean.forward, tl.float32) == 0)).to(tl.int32) != 0
        written = place[0], place[1], place[2], place[3], writing if place[4] is None else writing & place[4]
    store(tensors.input_grad, written, masked(mask, scale * slopes[0]))
    store(tensors.target_grad, written, masked(mask, scale * slopes[1]))
    store(tensors.extra_grad, written, masked(mask, scale * slopes[len(slopes) - 1]))
    return close_rows(tensors, place, mask, value), count


@jit
def _sums(mean: Value, losses: Value, counts: Value) -> Value:
    if mean.found is None:
        loss, count = tl.sum(losses), 0.0
    else:
        loss, count = tl.split(tl.sum(tl.join(losses, counts), 0))  # Two sums for the barriers of one.
    return loss, count


@jit
def _find_fault(tensors: Value, rules: Value, size: Value, BLOCK: constexpr) -> None:
    """Reads the program's targets again. Reporting them in the main loop would drag each through shared memory."""
    for block in range(tl.program_id(0), size // BLOCK + 1, tl.num_programs(0)):
        first = tl.cast(block, tl.int64) * BLOCK
        for start in range(first, tl.minimum(first + BLOCK, size), 256):
            i = start + tl.arange(0, 256).to(tl.int64)
            place = row_place(i, i < size)
            target = load(tensors.target, place, 0.0)
            report(rules, target, screen(rules, sample_weights(tensors, place), target)[1])


@jit
def pointwise(mean: Value, tensors: Value, rules: Value, size: Value, FORMULA: constexpr, T: constexpr) -> None:
    """Whole blocks go unmasked: a mask would cost the vector loads unless 16 divides the size."""
    scale, needed = begin(mean)
    if needed:
        whole = size // T.ROWS
        losses, counts = tl.full((T.ROWS,), 0, tl.float32), tl.full((T.ROWS,), 0, tl.float32)
        for block in range(tl.program_id(0), whole, tl.num_programs(0)):
            i = tl.cast(block, tl.int64) * T.ROWS + tl.arange(0, T.ROWS)
            values, masks = _block(mean, tensors, rules, (i, 0, i, 0, None), scale, FORMULA)
            losses, counts = losses + values, counts + masks
        loss, count = _sums(mean, losses, counts)
        if tl.program_id(0) == whole % tl.num_programs(0):
            for start in range(0, size % T.ROWS, 256):
                j = tl.cast(whole, tl.int64) * T.ROWS + start + tl.arange(0, 256)
                tail = _block(mean, tensors, rules, row_place(j, j < size), scale, FORMULA)
                tail_loss, tail_count = _sums(mean, tail[0], tail[1])
                loss, count = loss + tail_loss, count + tail_count
        end(mean, loss, count)
        if rules.fault is not None and loss != loss:
            _find_fault(tensors, rules, size, T.ROWS)
