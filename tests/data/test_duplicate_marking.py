from dataclasses import replace

import numpy as np
import pytest

from myna.data.annotations.scheme import MaskScheme
from myna.data.annotations.shapes import Drawing
from myna.data.columns import objects
from myna.data.dataset import Dataset, all_training
from myna.data.duplicates import list_copies, mark_duplicate_photos, mark_duplicate_rows
from myna.data.images.signatures import signature
from myna.data.in_memory import photos_of
from myna.data.splits import NEVER_HELD_OUT, assign_folds, linked_groups
from myna.data.tables.table import Rows
from myna.data.targets import Labels, Masks, Numbers, Objects


def shots(scenes, targets=None, files=None, side=48, **columns):
    """A data set and its signatures. Photos of one scene differ by a little noise, and those of one file not at all."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 250, (max(scenes) + 1, 48, 48, 3), np.uint8)[scenes]
    pixels = (pixels + rng.integers(0, 4, pixels.shape, np.uint8))[files or slice(None)]
    dataset = photos_of(list(pixels[:, :side, :side]), with_folders=False)
    return replace(dataset, targets=targets or Labels(objects("a" * len(scenes))), **columns), signature(pixels)


def mark(dataset, signatures):
    return mark_duplicate_photos(dataset, dataset.photos, signatures)


def rows(count):
    return Dataset("", "", np.arange(count), Rows((), np.arange(count)), all_training(count))


def marked_rows(hashes):
    return mark_duplicate_rows(rows(len(hashes)), np.array(hashes, np.uint64), np.zeros((len(hashes), 1)))


def test_identical_and_near_photos_are_duplicates_and_the_rest_are_untouched():
    dataset, signatures = shots([0, 1, 0, 2, 2, 3], files=[0, 1, 2, 3, 3, 5])
    marked = mark(dataset, signatures)
    assert marked.duplicates.tolist() == [0, 1, 0, 3, 3, 5]
    assert linked_groups(marked).tolist() == [0, 1, 0, 3, 3, 5]
    assert all(getattr(marked, name) is getattr(dataset, name) for name in ("ids", "inputs", "splits", "targets"))
    assert not marked.notes


def test_identical_files_are_duplicates_whatever_their_signatures():
    dataset, _ = shots([0, 1, 0, 2, 2, 3], files=[0, 1, 2, 3, 3, 5])
    assert mark(dataset, shots([*range(6)])[1]).duplicates.tolist() == [0, 1, 2, 3, 3, 5]


def test_tiny_files_have_no_near_duplicates():
    assert mark(*shots([0, 0])).duplicates.tolist() == [0, 0]
    assert mark(*shots([0, 0], side=28)).duplicates.tolist() == [0, 1]


def test_frames_that_fill_a_class_are_duplicates_only_if_identical():
    labels = Labels(objects(["video"] * 10 + ["stills"] * 6))
    dataset, signatures = shots([0] * 10 + [1, 1, 2, 3, 4, 5], labels, [0, 0, *range(2, 16)])
    marked = mark(dataset, signatures)
    assert marked.duplicates.tolist() == [0, 0, *range(2, 10), 10, 10, *range(12, 16)]
    (note,) = marked.notes
    assert "of video are" in note and "may flatter" in note and "group=" in note
    again = mark(marked, signatures)
    assert (again.duplicates.tolist(), again.notes) == (marked.duplicates.tolist(), marked.notes)
    assert NEVER_HELD_OUT not in assign_folds(np.repeat([0, 1], [10, 6]), linked_groups(marked), 0)


@pytest.mark.parametrize(
    "targets",
    [
        Objects(objects([Drawing()] * 12), ("a",), {}),
        Masks(objects([Drawing()] * 12), MaskScheme("grey", ("a", "b"), (0, 1))),
        Numbers(np.arange(12.0), "level"),
    ],
    ids=["boxes", "masks", "numbers"],
)
def test_a_fixed_camera_in_a_set_without_classes(targets):
    marked = mark(*shots([0] * 8 + [1, 2, 3, 4], targets))
    assert marked.duplicates.tolist() == [*range(12)] and len(marked.notes) == 1


def test_given_groups_need_no_warning():
    assert mark(*shots([0] * 8)).notes
    assert not mark(*shots([0] * 8, groups=objects(["monday"] * 8))).notes


def test_several_short_clips_stay_duplicates():
    marked = mark(*shots([i // 6 for i in range(24)]))
    assert marked.duplicates.tolist() == [i // 6 * 6 for i in range(24)] and not marked.notes


def test_repeated_rows_are_duplicates_unless_combinations_are_few():
    assert marked_rows([5, 6, 5, 7]).duplicates.tolist() == [0, 1, 0, 3]
    assert marked_rows([*range(20)] * 3).duplicates.tolist() == [*range(20)] * 3
    assert marked_rows([]).duplicates.tolist() == []
    natural = marked_rows([*range(4)] * 15)
    assert (natural.duplicates, list_copies(natural), linked_groups(natural).tolist()) == (None, [], [*range(60)])


def test_harmful_groups_come_first():
    splits = objects(["train"] * 6 + ["test", "train"])
    dataset = replace(rows(8), targets=Labels(objects("aaaaaaab")), splits=splits)
    copies = list_copies(replace(dataset, copies=np.array([0, 1, 2, 3, 4, 0, 1, 2])))
    assert [(group.rows.tolist(), group.conflict, group.leak) for group in copies] == [
        ([2, 7], True, False),
        ([1, 6], False, True),
        ([0, 5], False, False),
    ]
