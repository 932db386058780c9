from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from myna.data.dataset import Dataset, Example
from myna.data.duplicates import mark_twins, twin_groups
from myna.data.images.signatures import signature
from myna.data.splits import NEVER_HELD_OUT, assign_folds, families


def shots(scenes, labels=None, digests=None, task="classify", **shared):
    """A data set and its sketches. Photos of one scene differ by a little noise."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 250, (max(scenes) + 1, 48, 48, 3), np.uint8)[scenes]
    pixels += rng.integers(0, 4, pixels.shape, np.uint8)
    digests = list(digests or range(len(scenes)))
    examples = (
        Example(Path(), str(i), labels[i] if labels else "", digest=bytes([digest]), **{"size": (48, 48)} | shared)
        for i, digest in enumerate(digests)
    )
    return Dataset(Path(), "", tuple(examples), task=task), signature(pixels[digests])


def table(keys):
    examples = tuple(Example(Path(), str(i), digest=key.to_bytes(8), row=i) for i, key in enumerate(keys))
    return Dataset(Path(), "", examples, cells=np.zeros((len(keys), 1)))


def twins(dataset):
    return [example.twin for example in dataset.examples]


def test_identical_and_near_photos_are_twins_and_the_rest_are_untouched():
    dataset, signatures = shots([0, 1, 0, 2, 2, 3], digests=[0, 1, 2, 3, 3, 5])
    marked = mark_twins(dataset, signatures)
    assert twins(marked) == [0, -1, 0, 1, 1, -1]
    assert marked.examples[0] == replace(dataset.examples[0], twin=0)
    assert marked.examples[1] is dataset.examples[1]
    assert not marked.notes
    assert twins(mark_twins(marked, None)) == [-1, -1, -1, 0, 0, -1]


def test_tiny_files_have_no_near_twins():
    assert twins(mark_twins(*shots([0, 0], size=(28, 28)))) == [-1, -1]


def test_frames_that_fill_a_class_are_twins_only_if_identical():
    labels = ["video"] * 10 + ["stills"] * 6
    dataset, signatures = shots([0] * 10 + [1, 1, 2, 3, 4, 5], labels, [0, 0, *range(2, 16)])
    marked = mark_twins(dataset, signatures)
    assert twins(marked) == [0, 0] + [-1] * 8 + [1, 1] + [-1] * 4
    (note,) = marked.notes
    assert "of video are" in note and "may flatter" in note and "--group" in note
    assert mark_twins(marked, signatures) == marked
    assert NEVER_HELD_OUT not in assign_folds(np.repeat([0, 1], [10, 6]), families(marked.examples), 0)


@pytest.mark.parametrize("task", ["detect", "segment", "regress"])
def test_a_fixed_camera_in_a_set_without_classes(task):
    labels = [str(i) for i in range(12)] if task == "regress" else None
    marked = mark_twins(*shots([0] * 8 + [1, 2, 3, 4], labels, task=task))
    assert set(twins(marked)) == {-1} and len(marked.notes) == 1


def test_given_groups_need_no_warning():
    assert not mark_twins(*shots([0] * 8, group="monday")).notes


def test_several_short_clips_stay_twins():
    scenes = [i // 6 for i in range(24)]
    marked = mark_twins(*shots(scenes))
    assert twins(marked) == scenes and not marked.notes


def test_repeated_rows_are_twins_unless_combinations_are_few():
    assert twins(mark_twins(table([5, 6, 5, 7]), None)) == [0, -1, 0, -1]
    assert twins(mark_twins(table([*range(20)] * 3), None)) == [*range(20)] * 3
    assert set(twins(mark_twins(table([*range(4)] * 15), None))) == {-1}
    assert twins(mark_twins(table([]), None)) == []


def test_harmful_groups_come_first():
    rows = [(0, "a", "train"), (1, "a", "train"), (2, "a", "train"), (-1, "a", "train"), (3, "a", "train")]
    rows += [(0, "a", "train"), (1, "a", "test"), (2, "b", "train")]
    examples = tuple(Example(Path(), str(i), label, split, twin=twin) for i, (twin, label, split) in enumerate(rows))
    groups = twin_groups(Dataset(Path(), "", examples))
    assert [[example.name for example in group] for group in groups] == [["2", "7"], ["1", "6"], ["0", "5"]]
