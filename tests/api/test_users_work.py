"""Myna replaces only what it wrote and nobody has changed."""

import errno
import os
import pickle
import shutil
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import myna
from myna import InputError, pipeline
from myna.demo import write_digits
from myna.features.disk_store import DiskStore
from myna.runs.destinations import file_destination

PREDICTED = {"label": ["cat", "dog"], "cat": [0.9, 0.2], "dog": [0.1, 0.8]}


def edit(path):
    path.write_bytes(content := path.read_bytes() + b"checked\n")
    return content


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def kept(folder):
    return contents(folder, "*.kept*")


@pytest.fixture(params=["predict", "export", "audit"])
def writer(request, data, train):
    """A call that writes into a folder, and a file that it writes there."""
    if request.param == "audit":
        return lambda folder: myna.audit(PREDICTED, folder), "suspects.csv"
    model = train(data, None)
    if request.param == "export":
        return lambda folder: model.export(folder / "m.onnx"), "m.onnx"
    return lambda folder: model.predict(data, folder / "p.csv"), "p.csv"


def test_an_output_is_replaced_until_it_is_edited(writer, tmp_path, monkeypatch):
    write, name = writer
    write(tmp_path / "first")
    write(out := shutil.copytree(tmp_path / "first", tmp_path / "copy"))
    assert contents(out) == contents(tmp_path / "first")
    assert len(contents(out, ".*")) == 1
    edit(out / name)
    before = contents(out)
    for work in ("export.file.to_onnx", "api.audit._audit_predictions", "api.model.Model._transform"):
        monkeypatch.setattr(f"myna.{work}", None)
    with pytest.raises(InputError, match=f"{name} has changed.*Move or delete it"):
        write(out)
    assert contents(out) == before


def test_a_file_that_changes_during_the_work_is_kept(tmp_path):
    (path := tmp_path / "p.csv").touch()  # As mktemp leaves it.
    for version in (b"1", b"2"):
        destination = file_destination(path, ".csv")
        path.write_bytes(b"mine " + version)
        destination.write({"p.csv": version})
    assert contents(tmp_path, "p*") == {"p.csv": b"2", "p.kept.csv": b"mine 1", "p.kept-2.csv": b"mine 2"}


def test_a_link_is_the_users(tmp_path):
    (tmp_path / "p.csv").symlink_to(tmp_path / "elsewhere.csv")
    with pytest.raises(InputError, match="is not Myna's"):
        file_destination(tmp_path / "p.csv", ".csv")


def test_threads_share_a_folder_and_a_file(tmp_path):
    def write(number):
        file_destination(path := tmp_path / f"{number % 3}.csv", ".csv").write({path.name: b"%d" % number})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    assert sorted(contents(tmp_path)) == [".myna-written", "0.csv", "1.csv", "2.csv"]


def test_a_table_of_predictions_does_not_hide_the_photos_beside_it(data, train):
    model = train(data, None)
    assert model.predict(data, data / "red/p.csv") == model.predict(data)


def test_overwriting_keeps_edits_from_before_and_during_training(data, train, tmp_path, monkeypatch, capsys):
    train(data, tmp_path / "first")
    run = shutil.copytree(tmp_path / "first", tmp_path / "run", ignore=shutil.ignore_patterns(".*"))
    edits, fit = {"suspects.kept.csv": edit(run / "suspects.csv")}, pipeline.train
    assert myna.load(run).classes == ["green", "red"]

    def fit_while_the_user_edits(*arguments):
        edits["held_out.kept.csv"] = edit(run / "held_out.csv")
        return fit(*arguments)

    monkeypatch.setattr(pipeline, "train", fit_while_the_user_edits)
    metrics = train(data, overwrite=True, loss="mse").metrics
    assert kept(run) == edits
    assert "suspects.csv as suspects.kept.csv" in capsys.readouterr().err
    assert myna.load(run).metrics == metrics
    assert not contents(run, ".*")


def test_an_edit_stays_the_users_through_loading_and_saving(data, train, tmp_path):
    train(data)
    edited = edit(tmp_path / "run/suspects.csv")
    pickle.loads(pickle.dumps(myna.load(tmp_path / "run"))).save(tmp_path / "run", overwrite=True)
    train(data, overwrite=True, loss="mse")
    assert kept(tmp_path / "run") == {"suspects.kept.csv": edited}


def test_a_failed_overwrite_puts_an_edited_file_back(data, train, tmp_path, monkeypatch):
    model, replace = train(data), Path.replace
    edit(tmp_path / "run/suspects.csv")
    before = contents(tmp_path / "run")

    def interrupted(path, target):
        if target.name == "model.json":
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(tmp_path / "run", overwrite=True)
    assert contents(tmp_path / "run") == before


def test_somebody_elses_checkpoint_is_not_overwritten(data, train, tmp_path):
    train(data)
    (tmp_path / "run/checkpoint.safetensors").write_bytes(b"mine")
    with pytest.raises(InputError, match="move that file away"):
        train(data, overwrite=True)


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_without_checksums_is_overwritten_and_loses_only_its_model(version, data, train, tmp_path):
    with tarfile.open(Path(__file__).parent / "saved_runs" / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    run = min((tmp_path / "old").iterdir()) / "run"
    edit(run / "skipped.csv")
    (run / "held_out.csv").write_text("mine")
    texts = {content for name, content in contents(run).items() if not name.startswith("model.")}
    train(data, run, overwrite=True)
    assert texts <= set(contents(run).values())
    assert not contents(run, "model.kept*")
    before = kept(run)
    train(data, run, overwrite=True, loss="mse")
    assert kept(run) == before


def test_the_demo_leaves_an_edited_digit(tmp_path):
    write_digits(tmp_path)
    edited = edit(path := tmp_path / "test/0/0000.png")
    write_digits(tmp_path)
    assert path.read_bytes() == edited


@pytest.fixture
def locked_folder(tmp_path, monkeypatch):
    """A folder as Windows denies it: `os.access` calls it writable, and no file can be made there."""
    (folder := tmp_path / "locked").mkdir()
    real_open, tries = os.open, []

    def denying(path, flags, *rest, **options):
        if folder in (Path(path), Path(path).parent):
            tries.append(path)
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, flags, *rest, **options)

    monkeypatch.setattr(os, "open", denying)
    for name in ("TemporaryFile", "NamedTemporaryFile", "mkstemp", "mkdtemp"):  # There they would never return.
        monkeypatch.setattr(tempfile, name, None)
    yield folder
    assert len(tries) == 1


@pytest.mark.parametrize("call", [myna.train, myna.audit], ids=["train", "audit"])
def test_an_unwritable_folder_is_refused_at_once(call, locked_folder):
    with pytest.raises(InputError, match=r"Cannot write .*out: Permission denied"):
        call("no such data", locked_folder / "out")


def test_the_disk_store_does_without_an_unwritable_cache(locked_folder, monkeypatch):
    monkeypatch.setenv("MYNA_CACHE", str(locked_folder))
    assert np.array(DiskStore().add(np.arange(3))).tolist() == [0, 1, 2]
