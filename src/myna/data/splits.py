"""Folds that are stratified, seeded, and never separate twins or the members of a group."""

import itertools
from collections.abc import Sequence

import numpy as np

from myna.data.components import components, first_equal
from myna.data.dataset import Example

FOLDS = 5
NEVER_HELD_OUT = -1


def families(examples: Sequence[Example]) -> np.ndarray:
    """A number for each example, shared by those that being twins, a group or a photo's bytes connect."""
    links: tuple[dict[int, int] | dict[int, str] | dict[int, bytes], ...] = (
        {i: example.twin for i, example in enumerate(examples) if example.twin >= 0},
        {i: example.group for i, example in enumerate(examples) if example.group},
        # Equal rows of a table may be natural, so they count only as twins.
        {i: example.digest for i, example in enumerate(examples) if example.row < 0 and example.digest},
    )
    members = [np.fromiter(link, np.int64, len(link)) for link in links]
    firsts = [rows[first_equal(link.values())] for rows, link in zip(members, links, strict=True)]
    return components(len(examples), np.concatenate(members), np.concatenate(firsts))


def assign_folds(labels: np.ndarray, family: np.ndarray, seed: int) -> np.ndarray:
    """The fold in which each example is held out. Every class is left in the training part of every fold."""
    rng = np.random.default_rng(seed)
    _, family, members = np.unique(family, return_inverse=True, return_counts=True)
    alone = members[family] == 1
    folds = np.empty(len(labels), np.int64)
    filled = np.zeros((labels.max() + 1, FOLDS), np.int64)

    # The largest families go first, so that the small ones can even things out.
    rows = np.flatnonzero(~alone)
    rows = rows[np.argsort(rng.permutation(len(members))[family[rows]] - len(members) * members[family[rows]])]
    folds[rows] = _place_families(labels[rows], np.sort(members[members > 1])[::-1], len(filled))
    np.add.at(filled, (labels[rows], folds[rows]), 1)

    rows = rng.permutation(np.flatnonzero(alone))
    rows = rows[np.argsort(labels[rows].astype(np.min_scalar_type(len(filled))), kind="stable")]
    added = _share_out(np.bincount(labels[rows], minlength=len(filled)), filled)
    folds[rows] = np.repeat(np.tile(np.arange(FOLDS), len(filled)), added.ravel())

    in_one_fold = (filled + added > 0).sum(1) == 1
    folds[np.isin(family, family[in_one_fold[labels]])] = NEVER_HELD_OUT
    return folds


def _place_families(labels: np.ndarray, members: np.ndarray, classes: int) -> np.ndarray:
    """The folds of examples that come family by family. Plain lists are far quicker than arrays of five numbers."""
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
    """Classes × folds: where each class's `counts` single examples go, by the same rule as families."""
    # Like water: a class's emptiest folds rise to one level, and what is left over goes to the smallest of them.
    level = ((np.sort(filled).cumsum(1) + counts[:, None]) // np.arange(1, FOLDS + 1)).min(1, keepdims=True)
    total = np.maximum(filled, level)
    sizes, left = total.sum(0), counts - (total - filled).sum(1)
    for label in np.flatnonzero(left):
        chosen = np.lexsort((sizes, total[label]))[: left[label]]
        total[label, chosen] += 1
        sizes[chosen] += 1
    return total - filled
