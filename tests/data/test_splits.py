import numpy as np

from myna.data.columns import objects
from myna.data.dataset import Dataset, all_training
from myna.data.splits import FOLDS, NEVER_HELD_OUT, assign_folds, linked_groups
from myna.data.tables.table import Rows


def linked(duplicates, groups):
    rows = np.arange(len(groups))
    duplicates = None if duplicates is None else np.array(duplicates, int)
    dataset = Dataset(
        "", "", rows, Rows((), rows), all_training(len(rows)), groups=objects(groups), duplicates=duplicates
    )
    return linked_groups(dataset).tolist()


def test_folds_are_stratified_and_seeded():
    labels = np.repeat([0, 1, 2], [50, 10, 3])
    folds = assign_folds(labels, np.arange(63), seed=0)
    for label in range(3):
        assert np.ptp(np.bincount(folds[labels == label], minlength=FOLDS)) <= 1
    assert (folds == assign_folds(labels, np.arange(63), seed=0)).all()
    assert (folds != assign_folds(labels, np.arange(63), seed=1)).any()


def test_duplicates_and_given_groups_chain_together():
    assert linked([0, 1, 1, 3, 4, 5], ["ann", "ann", "bo", "bo", "", ""]) == [0, 0, 0, 0, 4, 5]


def test_groups_stay_whole_and_every_fold_can_learn_every_class():
    rng = np.random.default_rng(0)
    for seed in range(50):
        labels, group = rng.integers(0, 8, 30), rng.integers(0, 15, 30)
        folds = assign_folds(labels, group, seed)
        assert all(len(set(folds[group == number])) == 1 for number in group)
        assert all(set(labels[folds != fold]) == set(labels) for fold in range(FOLDS))


def test_a_class_with_one_photo_is_never_held_out():
    folds = assign_folds(np.array([0, 0, 0, 1]), np.arange(4), seed=0)
    assert (folds == NEVER_HELD_OUT).tolist() == [False, False, False, True]


def test_only_examples_marked_as_duplicates_are_linked():
    groups = ["", "ann", "ann", "", "", ""]
    assert linked([0, 0, 2, 0, 4, 4], groups) == [0, 0, 0, 0, 4, 4]
    assert linked([0, 0, 2, 3, 4, 4], groups) == [0, 0, 0, 3, 4, 4]
    assert linked(None, groups) == [0, 1, 1, 3, 4, 5]
    assert linked([], []) == []


def test_single_examples_even_out_the_groups():
    rng = np.random.default_rng(0)
    for seed in range(20):
        group = rng.permutation(np.concatenate([rng.integers(0, 20, 60), np.arange(20, 420)]))
        labels = group % 7
        folds = assign_folds(labels, group, seed)
        assert all(np.ptp(np.bincount(folds[labels == label])) <= 1 for label in range(7))
        assert np.ptp(np.bincount(folds)) <= 1


def test_many_small_classes_fill_the_folds_evenly():
    folds = assign_folds(np.arange(600) // 2, np.arange(600), seed=0)
    assert np.bincount(folds).tolist() == [120] * FOLDS
