"""Folds that are stratified, seeded, and never separate duplicates or the members of a group."""

import itertools

import numpy as np

from myna.data.components import components, first_equal
from myna.data.dataset import Dataset

FOLDS = 5
NEVER_HELD_OUT = -1


def linked_groups(dataset: Dataset) -> np.ndarray:
    """For each example, the first one that duplicates and the user's groups connect it to."""
    first, second = [np.empty(0, int)], [np.empty(0, int)]
    for column in (dataset.duplicates, dataset.groups):
        if column is not None:
            first.append(rows := np.flatnonzero(column != "") if column is dataset.groups else np.arange(len(column)))
            second.append(rows[first_equal(column[rows].tolist())])
    return components(len(dataset), np.concatenate(first), np.concatenate(second))


def rows_by_value(values: np.ndarray) -> list[np.ndarray]:
    """The ascending rows of each distinct value."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(values) else []


def deal(groups: np.ndarray, parts: int, strata: np.ndarray, seed: int) -> np.ndarray:
    """A part for each example. Whole groups are dealt out like cards, stratum by stratum."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(firsts)), strata[firsts]))
    return np.argsort(order)[group] % parts


def assign_folds(labels: np.ndarray, group: np.ndarray, seed: int) -> np.ndarray:
    """The fold in which each example is held out. Every class is left in the training part of every fold."""
    rng = np.random.default_rng(seed)
    _, group, members = np.unique(group, return_inverse=True, return_counts=True)
    alone = members[group] == 1
    folds = np.empty(len(labels), np.int64)
    filled = np.zeros((labels.max() + 1, FOLDS), np.int64)

    # The largest groups go first, so that the small ones can even things out.
    rows = np.flatnonzero(~alone)
    rows = rows[np.argsort(rng.permutation(len(members))[group[rows]] - len(members) * members[group[rows]])]
    folds[rows] = _place_groups(labels[rows], np.sort(members[members > 1])[::-1], len(filled))
    np.add.at(filled, (labels[rows], folds[rows]), 1)

    rows = rng.permutation(np.flatnonzero(alone))
    rows = rows[np.argsort(labels[rows].astype(np.min_scalar_type(len(filled))), kind="stable")]
    added = _share_out(np.bincount(labels[rows], minlength=len(filled)), filled)
    folds[rows] = np.repeat(np.tile(np.arange(FOLDS), len(filled)), added.ravel())

    in_one_fold = (filled + added > 0).sum(1) == 1
    folds[np.isin(group, group[in_one_fold[labels]])] = NEVER_HELD_OUT
    return folds


def _place_groups(labels: np.ndarray, members: np.ndarray, classes: int) -> np.ndarray:
    """The folds of examples that come group by group. Plain lists are far quicker than arrays of five numbers."""
    filled, sizes = [[0] * FOLDS for _ in range(classes)], [0] * FOLDS
    remaining, chosen = iter(labels.tolist()), []
    for size in members.tolist():
        rows = [filled[label] for label in itertools.islice(remaining, size)]
        # The fold with the fewest examples of these classes; among equals, the smallest.
        fold = min(zip(map(sum, zip(*rows, strict=True)), sizes, range(FOLDS), strict=True))[2]
        for row in rows:
            row[fold] += 1
        sizes[fold] += size
        chosen.append(fold)
    return np.repeat(chosen, members)


def _share_out(counts: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Classes × folds: where each class's `counts` single examples go, by the same rule as groups."""
    # Like water: a class's emptiest folds rise to one level, and what is left over goes to the smallest of them.
    level = ((np.sort(filled).cumsum(1) + counts[:, None]) // np.arange(1, FOLDS + 1)).min(1, keepdims=True)
    total = np.maximum(filled, level)
    sizes, left = total.sum(0), counts - (total - filled).sum(1)
    for label in np.flatnonzero(left):
        chosen = np.lexsort((sizes, total[label]))[: left[label]]
        total[label, chosen] += 1
        sizes[chosen] += 1
    return total - filled
