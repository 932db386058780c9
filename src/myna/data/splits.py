"""Folds that are stratified, seeded, and never separate identical photos or the members of a group."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from myna.data.dataset import Example

FOLDS = 5
NEVER_HELD_OUT = -1


def families(examples: Sequence[Example]) -> np.ndarray:
    """A number for each example, shared by those that identical bytes or a group connect."""
    parent = list(range(len(examples)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    first: dict[bytes | str, int] = {}
    for i, example in enumerate(examples):
        for link in (example.digest, example.group):
            if link:
                parent[root(i)] = root(first.setdefault(link, i))
    return np.array([root(i) for i in range(len(examples))], dtype=np.int64)


def assign_folds(labels: np.ndarray, family: np.ndarray, seed: int) -> np.ndarray:
    """The fold in which each example is held out. Every class is left in the training part of every fold."""
    members = defaultdict(list)
    for i, number in enumerate(family.tolist()):
        members[number].append(i)
    groups = list(members.values())
    groups = sorted((groups[i] for i in np.random.default_rng(seed).permutation(len(groups))), key=len, reverse=True)

    folds = np.empty(len(labels), np.int64)
    filled = np.zeros((labels.max() + 1, FOLDS), np.int64)
    sizes = np.zeros(FOLDS, np.int64)
    for rows in groups:
        # The fold with the fewest photos of these classes; among equals, the smallest.
        fold = np.lexsort((sizes, filled[labels[rows]].sum(0)))[0]
        folds[rows] = fold
        np.add.at(filled[:, fold], labels[rows], 1)
        sizes[fold] += len(rows)

    in_one_fold = (filled > 0).sum(1) == 1
    folds[np.isin(family, family[in_one_fold[labels]])] = NEVER_HELD_OUT
    return folds
