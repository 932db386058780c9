"""Columns of a table that give the target away by themselves."""

import numpy as np

_MOST_ROWS, _FEWEST_ROWS = 20_000, 30
_OF_CLASSES, _OF_NUMBERS = 0.85, 0.95  # The share of the target that such a column explains.


def giveaways(cells: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> list[int]:
    """Sorted by such a column, neighbouring rows have nearly the same answer, as in Chatterjee's correlation (2021).

    That takes no model, and finds any shape of dependence. Copies agree by nature, so each group gives one row.
    """
    rows = np.random.default_rng(0).permutation(np.unique(groups, return_index=True)[1])[:_MOST_ROWS]
    _, codes, counts = np.unique(answers[rows], return_inverse=True, return_counts=True)
    is_class = answers.dtype == object
    if cells.shape[1] < 2 or len(counts) < 2 or len(rows) < max(_FEWEST_ROWS, 10 * len(counts) * is_class):
        return []
    ranks = (counts.cumsum() - counts / 2)[codes]
    steps = np.diff(ranks[np.argsort(cells[rows], axis=0, kind="stable")], axis=0)
    if is_class:
        by_chance = len(rows) * (1 - np.square(counts / len(rows)).sum())
        # One step between each two classes is the fewest that there can be.
        is_giveaway = (steps != 0).sum(0) - (len(counts) - 1) <= (1 - _OF_CLASSES) * by_chance
        is_giveaway &= by_chance > _FEWEST_ROWS / 3
    else:
        is_giveaway = np.square(steps).mean(0) <= (1 - _OF_NUMBERS) * 2 * ranks.var()
    return np.flatnonzero(is_giveaway).tolist()
