"""A table beside class folders labels the photos only if it says so."""

import json

import pytest
from label_files import labelled, photo, read, write

from myna.data.dataset import LabelFormat
from myna.data.targets import Labels, Numbers
from myna.errors import InputError

NAMES = [f"{('cat', 'dog')[i // 10]}/p{i}.jpg" for i in range(20)]
BY_FOLDER = {name: ("train", name[:3]) for name in NAMES}
SWAPPED = {"cat": "dog", "dog": "cat"}


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        photo(tmp_path / name)
    return tmp_path


def table(columns, cells, rows=range(20)):
    return "\n".join([f"filename,{columns}", *(f"{NAMES[i]},{cells(i, NAMES[i][:3])}" for i in rows)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cameras.csv", table("camera", lambda i, _: ("canon", "nikon")[i % 2])),
        ("patients.csv", table("patient", lambda i, _: f"x{i // 2}")),
        ("quality.csv", table("sharpness", lambda i, _: i / 7)),
        ("seen.csv", table("owner", lambda i, _: ("ann", "bo")[i % 2], range(0, 20, 5))),
        ("info.csv", table("age,sex", lambda i, _: f"{20 + i},{'mf'[i % 2]}")),
        ("labels.csv", table("label", lambda _, kind: int(kind == "dog"))),
        ("labels.csv", table("noisy_0,noisy_50", lambda i, kind: f"{kind},{SWAPPED[kind] if i % 2 else kind}")),
    ],
    ids=["camera", "patient", "sharpness", "partial", "two columns", "codes", "noisy"],
)
def test_a_table_that_describes_the_photos_leaves_the_folders(root, name, text):
    write(root / name, text)
    dataset = read(root)
    assert labelled(dataset) == labelled(read(root, targets=Labels)) == BY_FOLDER
    assert name in dataset.notes[-1]
    assert "target=" in dataset.notes[-1]


def test_options_and_a_models_column_choose_the_table(root):
    write(root / "info.csv", table("camera", lambda i, _: ("canon", "nikon")[i % 2]))
    for options in ({"target": "camera"}, {"targets": Labels, "label_format": LabelFormat("camera")}):
        assert read(root, **options).targets.classes == ["canon", "nikon"]
    assert labelled(read(root, targets=Labels, label_format=LabelFormat("label"))) == BY_FOLDER
    write(root / "info.csv", table("sharpness", lambda i, _: i / 7))
    assert type(read(root, targets=Numbers).targets) is Numbers


@pytest.mark.parametrize(("name", "column"), [("info.csv", "label"), ("metadata.csv", "state")])
def test_a_table_that_wins_says_so(root, name, column):
    write(root / name, table(column, lambda i, _: ("ill", "well")[i % 2]))
    for dataset in (read(root), read(root, targets=Labels)):
        assert dataset.targets.classes == ["ill", "well"]
        assert dataset.notes == (
            f"The labels come from {name}, column '{column}', not from the folders' names (cat, dog).",
        )


def test_a_column_that_repeats_the_folders_does_not_hide_the_labels(root):
    write(root / "info.csv", table("animal,label", lambda i, kind: f"{kind},{('ill', 'well')[i % 2]}"))
    assert read(root).targets.classes == ["ill", "well"]


@pytest.mark.parametrize(
    ("column", "cells", "rows"),
    [
        ("label", lambda _, kind: SWAPPED[kind], [0, 1, 2, 17, 18, 19]),
        ("label", lambda i, kind: kind if i else "dog", range(20)),
        ("label", lambda i, _: "ab"[i > 10], range(20)),
        ("label", lambda i, _: "ab"[i % 2], range(6)),
        ("breed", lambda i, _: "ab"[i % 2], range(20)),
    ],
    ids=["corrections", "one differs", "one code differs", "partial", "only the file's name"],
)
def test_labels_that_contradict_the_folders_need_a_choice(root, column, cells, rows):
    write(root / "labels.csv", table(column, cells, rows))
    with pytest.raises(InputError, match=rf'labels\.csv.*task="classify".*target=: {column}'):
        read(root)
    assert labelled(read(root, targets=Labels)) == BY_FOLDER
    assert labelled(read(root, target=column)) == {NAMES[i]: ("train", cells(i, NAMES[i][:3])) for i in rows}


def test_tables_that_mirror_the_folders_give_the_splits(root):
    for split, rows in (("train", range(2, 18)), ("test", [0, 1, 18, 19])):
        write(root / f"{split}.csv", table("Label,ClassName", lambda _, kind: f"{int(kind == 'dog')},{kind}", rows))
    assert labelled(read(root)) == BY_FOLDER | {name: ("test", name[:3]) for name in NAMES[:2] + NAMES[18:]}


def test_a_table_that_also_labels_loose_photos_wins(root):
    for i in range(4):
        photo(root / f"q{i}.jpg")
    loose = (f"\nq{i}.jpg,cat" for i in range(4))
    write(root / "labels.csv", table("label", lambda _, kind: kind) + "".join(loose))
    assert len(read(root)) == 24


def test_a_table_gives_class_folders_their_groups(root):
    write(root / "info.csv", table("patient,camera", lambda i, _: f"x{i // 2},{'ab'[i % 2]}", range(18)))
    dataset = read(root, group="patient")
    assert labelled(dataset) == BY_FOLDER
    expected = {name: f"x{i // 2}" if i < 18 else "" for i, name in enumerate(NAMES)}
    assert dict(zip(dataset.ids, dataset.groups, strict=True)) == expected
    with pytest.raises(InputError, match="owner"):
        read(root, group="owner")


@pytest.mark.parametrize(("column", "text"), [("text", "a photo of a pet"), ("blip", "pet {} on a rug")])
def test_captions_are_no_labels(root, column, text):
    records = ({"file_name": name, column: text.format(i)} for i, name in enumerate(NAMES))
    write(root / "metadata.jsonl", "\n".join(map(json.dumps, records)))
    assert labelled(read(root)) == BY_FOLDER


@pytest.mark.parametrize(("header", "rows"), [("epoch,loss", 2), ("epoch,loss", 20), ("day,hours", 3)])
def test_a_table_that_names_no_photo_is_no_labels(root, header, rows):
    write(root / "training.csv", "\n".join([header, *(f"{i},0.{i}" for i in range(rows))]))
    assert labelled(read(root)) == BY_FOLDER


@pytest.mark.parametrize("classes", [["mask", "no_mask"], ["flask", "test_tube"]])
def test_classes_that_sound_like_labels_or_splits_stay_beside_a_table(tmp_path, classes):
    names = [f"{classes[i // 2]}/p{i}.jpg" for i in range(4)]
    for name in names:
        photo(tmp_path / name)
    write(tmp_path / "info.csv", "\n".join(["file,camera", *map(",".join, zip(names, "abab", strict=True))]))
    assert read(tmp_path).targets.classes == classes
