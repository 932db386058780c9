"""Connected components of a graph, without a Python step for each node or edge."""

import itertools
from collections.abc import Hashable, Iterable

import numpy as np


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest node that the edges from `first` to `second` connect it to."""
    root = np.arange(count)
    while (apart := root[first] != root[second]).any():
        first, second = root[first[apart]], root[second[apart]]
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while ((above := root[root]) != root).any():
            root = above
    return root


def first_equal(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key, the position at which it first occurs."""
    seen: dict[Hashable, int] = {}
    return np.fromiter(map(seen.setdefault, keys, itertools.count()), np.int64)
