"""Deciding which examples count as the same, so that no model is scored on a copy of what it learned."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from myna.data.components import components, first_equal
from myna.data.dataset import Dataset
from myna.data.images.close_comparison import is_copy
from myna.data.images.decode import IntensityRange
from myna.data.images.near_duplicates import SMALLEST_SIDE, duplicate_groups, likeliest_pairs
from myna.data.images.photo import Photos
from myna.data.splits import FOLDS, rows_by_value
from myna.data.targets import Labels
from myna.messages import log, option
from myna.text import count, some
from myna.threads import in_threads

_COMBINATIONS_PER_ROW = 20
_MOST_COPIES = 20  # Of one row.
_SMALL_GROUP = 12
_LOOKS_IF_SMALL, _LOOKS_IF_LARGE = 6, 2  # Close comparisons for each photo of a group. They bound the time.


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
    # The same goes for one row that recurs very often, such as an empty one. In one fold, that fold could not learn it.
    groups = np.where(sizes[groups] > max(_MOST_COPIES, len(groups) / 20), np.arange(len(groups)), groups)
    return replace(dataset, duplicates=groups, copies=groups)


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
    return replace(dataset, duplicates=groups, copies=_copies(dataset, photos, signatures, groups))


def _copies(dataset: Dataset, photos: Photos, signatures: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups, cut up so that only true copies join different labels or splits.

    A close comparison reads both files again, so it is spent only where it decides a conflict or a leak.
    """
    # Photos of one kind share their group, label and split.
    kinds = first_equal(zip(groups.tolist(), dataset.targets.answers.tolist(), dataset.splits, strict=True))
    disputed = np.flatnonzero(_is_mixed(groups, kinds))
    members = [disputed[rows] for rows in rows_by_value(groups[disputed])]
    copies, intensity_range = np.arange(len(groups)), photos.intensity_range()

    def compare(rows: np.ndarray) -> np.ndarray:
        return rows[_copies_in_group(photos[rows], signatures[rows], kinds[rows], intensity_range)]

    for rows, found in zip(members, in_threads(compare, members, "Comparing look-alikes"), strict=True):
        copies[rows] = found
    return first_equal(np.where(_is_mixed(copies, kinds), copies, -1 - kinds).tolist())


def _copies_in_group(
    photos: Photos, signatures: np.ndarray, kinds: np.ndarray, intensity_range: IntensityRange
) -> np.ndarray:
    """For each photo, the first one that a chain of copies connects it to."""
    if min(min(photo.size) for photo in photos) < SMALLEST_SIDE:  # Only equal signatures join these, and show all.
        return np.zeros(len(photos), int)
    copies = first_equal(photo.digest for photo in photos)
    rows = np.unique(first_equal(zip(copies.tolist(), kinds.tolist(), strict=True)))
    looks = _LOOKS_IF_SMALL if len(rows) <= _SMALL_GROUP else _LOOKS_IF_LARGE
    for one, other, mirrored in likeliest_pairs(signatures[rows], kinds[rows], looks):
        a, b = sorted(copies[rows[[one, other]]])
        if a != b and is_copy(photos.items[rows[one]], photos.items[rows[other]], mirrored, intensity_range):
            copies[copies == b] = a
    return copies


def _is_mixed(groups: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Whether each example's group, which goes by its first member, has more than one kind."""
    return np.isin(groups, groups[kinds != kinds[groups]])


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
    if dataset.copies is None:
        return []
    repeated = np.flatnonzero(np.bincount(dataset.copies)[dataset.copies] > 1)
    groups, answers = (repeated[rows] for rows in rows_by_value(dataset.copies[repeated])), dataset.targets.answers
    found = (Copies(rows, len(set(answers[rows])) > 1, len(set(dataset.splits[rows])) > 1) for rows in groups)
    return sorted(found, key=lambda copies: (not copies.conflict, not copies.leak))


def log_copies(dataset: Dataset, groups: list[Copies]) -> None:
    if dataset.duplicates is None or dataset.copies is None:
        return
    if extra := len(dataset) - len(np.unique(dataset.duplicates)):
        nearly = " or nearly the same" if dataset.unit == "photo" else ""
        log(f"The same{nearly} as another: {count(extra, dataset.unit)}. Myna's folds keep them together.")
    if disputed := [name for copies in groups if copies.conflict for name in dataset.ids[copies.rows]]:
        log(f"Copies with different labels: {some(disputed, 4)}.")
    if leaked := [name for copies in groups if copies.leak for name in dataset.ids[copies.rows]]:
        log(f"Copies in more than one split: {some(leaked, 4)}.")
    alike, copied = (np.isin(column, column[~dataset.is_scored]) for column in (dataset.duplicates, dataset.copies))
    if len(names := dataset.ids[alike & ~copied]):
        log(f"Like a training photo but no copy of it, and so scored as new: {some(names, 4)}.")
