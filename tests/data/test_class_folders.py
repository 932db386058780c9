import unicodedata

import pytest

from myna import InputError
from myna.console import reporting
from myna.data.dataset import ReadOptions
from myna.data.exclusion import exclude
from myna.data.read import read_dataset


def read(root):
    return read_dataset(root, ReadOptions())


def test_clutter_and_runs_are_never_classes(data, photos):
    for name in ("__MACOSX/red/a.png", ".ipynb_checkpoints/a.png", "red/._a.png", "runs/first/digits/a.png"):
        photos.one(data / name)
    for name in (".DS_Store", "red/Thumbs.db", "README.txt", "runs/first/model.json", "runs/first/model.safetensors"):
        (data / name).touch()
    dataset = read(data)
    assert (dataset.targets.classes, len(dataset), dataset.skipped) == (["green", "red"], 20, ())


@pytest.mark.parametrize("validation", ["val", "valid", "Validation"])
def test_spellings_of_splits_and_names(tmp_path, photos, validation):
    names = ["a b.c", "ภาษาไทย", "猫"]
    for split in ("Train", validation, "TEST"):
        for name in names:
            photos.one(tmp_path / split / name / "deeper" / "my photo.v2.JPG")
    dataset = read(tmp_path)
    found = zip(dataset.splits, dataset.targets.names, strict=True)
    assert sorted(found) == [(split, name) for split in ("test", "train", "validation") for name in names]


def test_accents_from_macos_and_elsewhere_are_one_class(tmp_path, photos):
    photos.one(tmp_path / "train" / "café" / "a.png")
    photos.one(tmp_path / "test" / unicodedata.normalize("NFD", "café") / "a.png")
    assert read(tmp_path).targets.classes == ["café"]


def test_train_can_be_a_class(tmp_path, photos):
    assert read(photos.classes(tmp_path, {"train": 1, "bus": 1})).targets.classes == ["bus", "train"]


def test_what_is_left_out_is_listed(data, photos):
    photos.one(data / "loose.png")
    (data / "red" / "clip.mov").touch()
    assert [entry.name for entry in read(data).skipped] == ["loose.png", "red/clip.mov"]


def test_an_empty_class_folder_is_named(data):
    (data / "blue").mkdir()
    assert read(data).targets.classes == ["green", "red"]
    assert read(data).notes == ("These class folders are empty: blue.",)


def test_a_link_that_loops_is_followed_once(data):
    (data / "red" / "again").symlink_to(data)
    assert len(read(data)) == 20


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "holds no photos"),
        (["a.png"], "no labels"),
        (["train/a.png", "test/a.png"], "no labels"),
        (["train/cat/a.png", "extra/a.png"], r"split folders \(train\) beside .*extra"),
    ],
)
def test_folders_that_are_not_a_data_set(tmp_path, photos, files, message):
    for name in files:
        photos.one(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_exclude_takes_names_paths_and_escaped_names(data, photos, tmp_path, capsys):
    photos.one(data / "=1" / "a.png")
    (tmp_path / "x.csv").write_text(f"input,why\nred/0.png,\n{data / 'red/1.png'},\n'=1/a.png,\ngone.png,\n")
    with reporting():
        left_out = exclude(read(data), tmp_path / "x.csv").skipped
    assert [entry.name for entry in left_out] == ["=1/a.png", "red/0.png", "red/1.png"]
    assert "gone.png" in capsys.readouterr().err

    (tmp_path / "x.csv").write_text("input\ngone.png\n")
    with pytest.raises(InputError, match="names no photo"):
        exclude(read(data), tmp_path / "x.csv")
