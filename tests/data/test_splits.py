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


def test_twins_join_families_and_equal_rows_alone_do_not():
    links = [(b"1", 0, ""), (b"2", 0, "ann"), (b"3", -1, "ann"), (b"1", -1, ""), (b"4", 1, ""), (b"5", 1, "")]
    for row, expected in ((-1, [0, 0, 0, 0, 4, 4]), (0, [0, 0, 0, 3, 4, 4])):
        examples = [Example(Path(), "", digest=d, twin=twin, group=group, row=row) for d, twin, group in links]
        assert families(examples).tolist() == expected
    assert families([]).tolist() == []


def test_single_examples_even_out_the_families():
    rng = np.random.default_rng(0)
    for seed in range(20):
        family = rng.permutation(np.concatenate([rng.integers(0, 20, 60), np.arange(20, 420)]))
        labels = family % 7
        folds = assign_folds(labels, family, seed)
        assert all(np.ptp(np.bincount(folds[labels == label])) <= 1 for label in range(7))
        assert np.ptp(np.bincount(folds)) <= 1


def test_many_small_classes_fill_the_folds_evenly():
    folds = assign_folds(np.arange(600) // 2, np.arange(600), seed=0)
    assert np.bincount(folds).tolist() == [120] * FOLDS
