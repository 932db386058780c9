"""Optimal prefix codes."""

import heapq
from typing import Any

from myna.info._arrays import Array, cast, library, map_rows, outcomes_last
from myna.info._formulas import normalise


def code_lengths(p: Any, *, axis: int = -1) -> Array:
    """The whole number of bits that an optimal prefix code (Huffman's) spends on each outcome.

    An impossible outcome has no codeword and a certain one needs none: both get 0.

    >>> code_lengths([0.5, 0.25, 0.125, 0.125])
    array([1, 2, 3, 3])
    """
    (counts,) = outcomes_last(axis, p=p)
    xp = library(counts)

    def lengths(rows: Array) -> Array:
        return xp.asarray([_huffman(row) for row in normalise(rows, "p").tolist()], device=rows.device)

    return xp.moveaxis(cast(map_rows(lengths, counts, reduces=False), xp.int64), -1, axis)


def _huffman(probabilities: list[float]) -> list[int]:
    # Merged nodes get higher numbers, so they lose ties, which keeps the longest codeword as short as it can be.
    heap = [(probability, node) for node, probability in enumerate(probabilities) if probability > 0]
    heapq.heapify(heap)
    depths = [0] * len(probabilities)
    merges = []
    while len(heap) > 1:
        (first, left), (second, right) = heapq.heappop(heap), heap[0]
        heapq.heapreplace(heap, (first + second, len(depths)))
        merges.append((len(depths), left, right))
        depths.append(0)
    for parent, left, right in reversed(merges):
        depths[left] = depths[right] = depths[parent] + 1
    return depths[: len(probabilities)]
