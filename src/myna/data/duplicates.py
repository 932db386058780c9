"""Deciding which examples count as the same, so that no model is judged on a copy of what it learnt."""

import math
import operator
from collections import defaultdict
from dataclasses import fields, replace

import numpy as np

from myna.console import some
from myna.data.components import components, first_equal
from myna.data.dataset import Dataset, Example
from myna.data.images.near_duplicates import duplicate_groups
from myna.data.splits import FOLDS

_COMBINATIONS_PER_ROW = 20
_FIELDS = [field.name for field in fields(Example)]
_TWIN = _FIELDS.index("twin")
_values = operator.attrgetter(*_FIELDS)


def mark_twins(dataset: Dataset, signatures: np.ndarray | None) -> Dataset:
    """Give identical examples, and near duplicates if there is a sketch of each example, a shared `twin`."""
    examples = dataset.examples
    groups = first_equal(example.digest or i for i, example in enumerate(examples))
    if dataset.unit == "row":
        if dataset.cells is not None and _repeats_are_natural(groups, dataset.cells):
            note = "The features have so few combinations that most rows repeat, so none counts as a copy."
            groups, dataset = np.arange(len(examples)), replace(dataset, notes=(*dataset.notes, note))
    elif signatures is not None and examples:
        shorter_sides = np.array([min(example.size) or 255 for example in examples])  # 0 is unknown.
        near = duplicate_groups(signatures, shorter_sides)
        frames = _frames(dataset, groups, near)
        rows = np.flatnonzero(~frames)
        groups = components(len(examples), groups[rows], groups[rows[first_equal(near[rows].tolist())]])[groups]
        dataset = _warn_of_frames(dataset, [examples[i] for i in np.flatnonzero(frames)])

    shared = np.bincount(groups) > 1
    twins = np.where(shared, shared.cumsum() - 1, -1)[groups].tolist()
    marked = (e if e.twin == twin else _with_twin(e, twin) for e, twin in zip(examples, twins, strict=True))
    return replace(dataset, examples=tuple(marked))


def twin_groups(dataset: Dataset) -> list[list[Example]]:
    """The groups of twins: first those whose labels differ, then those in more than one split, then the rest."""
    groups = defaultdict(list)
    for example in dataset.examples:
        if example.twin >= 0:
            groups[example.twin].append(example)

    def harmlessness(group: list[Example]) -> tuple[bool, bool]:
        return len({example.answer for example in group}) == 1, len({example.split for example in group}) == 1

    return sorted((group for group in groups.values() if len(group) > 1), key=harmlessness)


def _with_twin(example: Example, twin: int) -> Example:
    """Twice as quick as `replace`, which tells in a large table."""
    values = list(_values(example))
    values[_TWIN] = twin
    return Example(*values)


def _repeats_are_natural(groups: np.ndarray, cells: np.ndarray) -> bool:
    """Whether rows are equal because there are few combinations of features, and not because they were copied."""
    sizes = np.bincount(groups)
    if 2 * np.count_nonzero(sizes) >= len(groups) or np.median(sizes[groups]) <= FOLDS:
        return False
    return math.prod(len(np.unique(column)) for column in cells.T) <= _COMBINATIONS_PER_ROW * len(groups)


def _frames(dataset: Dataset, identical: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Which photos are in a chain of near duplicates that is too long to hold out, or in the class that it fills."""
    by_class, scored = dataset.task == "classify", dataset.scored_split
    pool = first_equal(example.label if by_class else "" for example in dataset.examples)
    rows = np.flatnonzero([example.split != scored for example in dataset.examples])
    rows = rows[np.unique(pool[rows] * len(pool) + identical[rows], return_index=True)[1]]
    keys, lengths = np.unique(pool[rows] * len(pool) + near[rows], return_counts=True)
    pools, chains = np.divmod(keys, len(pool))
    # Two folds still judge a class, but the other tasks hold out no more than a third.
    long = (lengths >= FOLDS) & (lengths * (2 if by_class else 3) > np.bincount(pool[rows])[pools])
    return np.isin(pool, pools[long]) | np.isin(near, chains[long])


def _warn_of_frames(dataset: Dataset, frames: list[Example]) -> Dataset:
    if all(example.group for example in frames):  # None, or the user has said what belongs together.
        return dataset
    where = f" of {some(sorted({example.label for example in frames}))}" if dataset.task == "classify" else ""
    note = (
        f"Many photos{where} are nearly the same, like video frames, and only identical ones are kept together, "
        "so scores may flatter: a test split from other recordings, or --group, settles it."
    )
    return dataset if note in dataset.notes else replace(dataset, notes=(*dataset.notes, note))
