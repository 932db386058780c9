"""Deciding which examples count as the same, so that no model is scored on a copy of what it learned."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from myna.data.components import components, first_equal
from myna.data.dataset import Dataset
from myna.data.images.near_duplicates import duplicate_groups
from myna.data.images.photo import Photos
from myna.data.splits import FOLDS, rows_by_value
from myna.data.targets import Labels
from myna.messages import log, option
from myna.text import count, some

_COMBINATIONS_PER_ROW = 20


class Copies(NamedTuple):
    """Examples that are the same or nearly so."""

    rows: np.ndarray
    conflict: bool  # Their labels differ.
    leak: bool  # They are in more than one split.


def mark_duplicate_rows(dataset: Dataset, hashes: np.ndarray, cells: np.ndarray) -> Dataset:
    groups = first_equal(hashes.tolist())
    sizes = np.bincount(groups)
    # Rows may be equal because there are few combinations of features, and not because they were copied.
    if (
        2 * np.count_nonzero(sizes) < len(groups)
        and np.median(sizes[groups]) > FOLDS
        and math.prod(len(np.unique(column)) for column in cells.T) <= _COMBINATIONS_PER_ROW * len(groups)
    ):
        return dataset.noting("The features have so few combinations that most rows repeat, so none counts as a copy.")
    return replace(dataset, duplicates=groups)


def mark_duplicate_photos(dataset: Dataset, photos: Photos, signatures: np.ndarray) -> Dataset:
    identical = first_equal(photo.digest for photo in photos)
    near = duplicate_groups(signatures, np.array([min(photo.size) for photo in photos]))
    frames = _video_frames(dataset, identical, near)
    rows = np.flatnonzero(~frames)
    groups = components(len(photos), identical[rows], identical[rows[first_equal(near[rows].tolist())]])[identical]
    if frames.any() and (dataset.groups is None or not all(dataset.groups[frames])):
        where = f" of {some(dataset.targets[frames].classes)}" if isinstance(dataset.targets, Labels) else ""
        dataset = dataset.noting(
            f"Many photos{where} are nearly the same, like video frames, and only identical ones are kept together, "
            f"so scores may flatter: a test split from other recordings, or {option('group')}, settles it."
        )
    return replace(dataset, duplicates=groups)


def _video_frames(dataset: Dataset, identical: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Which photos are in a chain of near duplicates that is too long to hold out, or in the class that it fills."""
    by_class = isinstance(dataset.targets, Labels)
    pool = first_equal(dataset.targets.answers) if by_class else np.zeros(len(dataset), int)
    rows = np.flatnonzero(~dataset.is_scored)
    rows = rows[np.unique(pool[rows] * len(pool) + identical[rows], return_index=True)[1]]
    keys, lengths = np.unique(pool[rows] * len(pool) + near[rows], return_counts=True)
    pools, chains = np.divmod(keys, len(pool))
    # Two folds still score a class, but other targets hold out no more than a third.
    long = (lengths >= FOLDS) & (lengths * (2 if by_class else 3) > np.bincount(pool[rows])[pools])
    return np.isin(pool, pools[long]) | np.isin(near, chains[long])


def list_copies(dataset: Dataset) -> list[Copies]:
    """First those whose labels differ, then those in more than one split, then the rest."""
    if dataset.duplicates is None:
        return []
    repeated = np.flatnonzero(np.bincount(dataset.duplicates)[dataset.duplicates] > 1)
    groups, answers = (repeated[rows] for rows in rows_by_value(dataset.duplicates[repeated])), dataset.targets.answers
    found = (Copies(rows, len(set(answers[rows])) > 1, len(set(dataset.splits[rows])) > 1) for rows in groups)
    return sorted(found, key=lambda copies: (not copies.conflict, not copies.leak))


def log_copies(dataset: Dataset, groups: list[Copies]) -> None:
    if extra := sum(len(copies.rows) - 1 for copies in groups):
        nearly = " or nearly the same" if dataset.unit == "photo" else ""
        log(f"The same{nearly} as another: {count(extra, dataset.unit)}. Myna's folds keep copies together.")
    if disputed := [name for copies in groups if copies.conflict for name in dataset.ids[copies.rows]]:
        log(f"Copies with different labels: {some(disputed, 4)}.")
    if leaked := [name for copies in groups if copies.leak for name in dataset.ids[copies.rows]]:
        log(f"Copies in more than one split: {some(leaked, 4)}.")
