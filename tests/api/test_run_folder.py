import json
import shutil
from pathlib import Path

import pytest

import myna
from myna import InputError


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_moves_and_needs_nothing_else(data, train, tmp_path, tiny_vit, empty_cache):
    backbone, before = shutil.copytree(tiny_vit, tmp_path / "backbone"), contents(data)
    expected = train(data, backbone=backbone).predict(data)
    assert contents(data) == before
    shutil.rmtree(backbone)
    shutil.rmtree(empty_cache)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert myna.load(moved).predict(data) == expected
    assert not any(str(tmp_path).encode() in content for content in contents(moved).values())


def test_only_overwrite_replaces_a_run_and_it_spares_other_files(data, train, tmp_path, photos):
    train(data)
    (tmp_path / "run" / "notes.txt").write_text("mine")
    photos.classes(data, {"red": 0, "green": 0, "blue": 5})
    with pytest.raises(InputError, match="overwrite=True"):
        train(data)
    train(data, overwrite=True)
    assert myna.load(tmp_path / "run").classes == ["blue", "green", "red"]
    names = sorted(path.name for path in (tmp_path / "run").iterdir())
    assert names == [
        *["duplicates.csv", "held_out.csv", "metrics.json", "model.json", "model.safetensors", "notes.txt"],
        *["repaired.csv", "report.html", "skipped.csv", "suspects.csv"],
    ]


@pytest.mark.parametrize("out", ["data", "data/red/0.png", "data/red/0.png/run", "theirs"])
def test_a_bad_destination_is_refused_before_the_data_is_read(data, train, tmp_path, out):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(InputError, match=r"not a Myna run|is not a folder"):
        train(tmp_path / "no such data", tmp_path / out, overwrite=True)


@pytest.mark.parametrize("failing_rename", [0, 1, 2, 9, 16, 17])
def test_a_failed_overwrite_leaves_the_old_run(data, train, tmp_path, monkeypatch, failing_rename):
    train(data)
    before, renames, replace = contents(tmp_path / "run"), iter(range(99)), Path.replace

    def flaky(path, target):
        if next(renames) == failing_rename:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(InputError, match="No space left"):
        train(data, overwrite=True, loss="mse")
    assert contents(tmp_path / "run") == before


def test_a_failed_first_write_leaves_nothing(data, train, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("myna.runs.output_files._swap", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(data)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda b: b[:99], r"model\.json is damaged"),
        ("model.json", lambda b: b.replace(b'"green"', b'"blue"'), "has changed"),
        ("model.json", lambda b: json.dumps(json.loads(b) | {"format_version": 99}).encode(), "Upgrade Myna"),
        ("model.safetensors", lambda b: b[:-1], r"model\.safetensors is missing or damaged"),
        ("model.safetensors", lambda b: b[:-999] + b"damage" + b[-993:], "has changed"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(data, train, tmp_path, name, damage, message):
    train(data)
    path = tmp_path / "run" / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        myna.load(tmp_path / "run")
