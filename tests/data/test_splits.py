from pathlib import Path

import numpy as np

from myna.data.dataset import Example
from myna.data.splits import FOLDS, NEVER_HELD_OUT, assign_folds, families


def test_folds_are_stratified_and_seeded():
    labels = np.repeat([0, 1, 2], [50, 10, 3])
    folds = assign_folds(labels, np.arange(63), seed=0)
    for label in range(3):
        assert np.ptp(np.bincount(folds[labels == label], minlength=FOLDS)) <= 1
    assert (folds == assign_folds(labels, np.arange(63), seed=0)).all()
    assert (folds != assign_folds(labels, np.arange(63), seed=1)).any()


def test_copies_and_groups_chain_into_families():
    links = [(b"1", "ann"), (b"2", "ann"), (b"2", "bo"), (b"3", "bo"), (b"4", ""), (b"5", "")]
    family = families([Example(Path(), "", digest=digest, group=group) for digest, group in links])
    assert len(set(family[:4])) == 1
    assert len(set(family)) == 3


def test_families_stay_whole_and_every_fold_can_learn_every_class():
    rng = np.random.default_rng(0)
    for seed in range(50):
        labels, family = rng.integers(0, 8, 30), rng.integers(0, 15, 30)
        folds = assign_folds(labels, family, seed)
        assert all(len(set(folds[family == number])) == 1 for number in family)
        assert all(set(labels[folds != fold]) == set(labels) for fold in range(FOLDS))


def test_a_class_with_one_photo_is_never_held_out():
    folds = assign_folds(np.array([0, 0, 0, 1]), np.arange(4), seed=0)
    assert (folds == NEVER_HELD_OUT).tolist() == [False, False, False, True]
