"""Data in memory, saving, types and signatures, and predictions that depend on nothing but their input."""

import csv
import inspect
import io
import json
import pickle
import re
import typing
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from made_up import write_shapes, write_table
from PIL import Image

import myna
from myna import InputError, results
from myna.features.backbones import vit_session
from myna.tasks import TASKS

QUICK = {"epochs": 5, "hidden": 8, "quiet": True}


def flats(n=150, seed=0):
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(20, 200, n).round(1), rng.choice(["Bern", "Chur", "Zürich"], n)
    price = (area * (1 + (town == "Zürich")) + rng.normal(size=n)).round(2)
    return {
        "flat_id": [f"f{seed}{i}" for i in range(n)],
        "area": area.tolist(),
        "town": town.tolist(),
        "y": price.tolist(),
    }


def answers(predictions):
    return [{key: value for key, value in row.items() if key != "input"} for row in predictions]


def pixels(path):
    with Image.open(path) as image:
        return np.array(image)


@pytest.fixture(scope="module")
def regressor():
    return myna.train(flats(), **QUICK)


@pytest.mark.parametrize(
    "convert",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns).to_dict("records")],
    ids=["columns", "pandas", "polars", "arrow", "dicts"],
)
def test_a_table_in_memory_gives_the_files_model_and_answers(convert, tmp_path, monkeypatch):
    on_disk = myna.train(write_table(tmp_path / "t.csv", **flats()), **QUICK)
    monkeypatch.chdir(tmp_path)
    in_memory, new = myna.train(convert(flats()), **QUICK), flats(20, seed=1)
    assert list(tmp_path.iterdir()) == [tmp_path / "t.csv"]
    assert in_memory.metrics == on_disk.metrics
    assert in_memory.predict(convert(new)) == on_disk.predict(write_table(tmp_path / "new.csv", **new))
    assert in_memory.evaluate(convert(new)) == on_disk.evaluate(tmp_path / "new.csv")
    assert myna.audit(convert(flats()), **QUICK)["items"] == myna.audit(tmp_path / "t.csv", **QUICK)["items"]


def test_labels_and_groups_beside_a_table(regressor):
    table = flats()
    prices = table.pop("y")
    model = myna.train(table, labels=prices, **QUICK)
    assert model.predict(table) == regressor.predict(table)
    assert model.evaluate(table, labels=np.array(prices))["rmse"] == regressor.evaluate(flats())["rmse"]
    grouped = myna.train(np.c_[table["area"]], labels=pd.Series(prices) > 150, group=table["town"], **QUICK)
    assert (grouped.classes, grouped.metrics["training"]["grouped"]) == (["False", "True"], True)


@pytest.mark.parametrize("convert", [str, Path.read_bytes, pixels, lambda path: Image.fromarray(pixels(path))])
def test_photos_in_memory_give_the_files_model_and_answers(convert, data, train):
    paths = sorted(data.rglob("*.png"))
    photos, labels = list(map(convert, paths)), [path.parent.name for path in paths]
    on_disk, in_memory = train(data), train(photos, None, labels=labels)
    assert in_memory.metrics == on_disk.metrics
    assert answers(in_memory.predict(photos)) == answers(on_disk.predict(paths))
    assert answers(in_memory.predict(photos[3])) == answers(on_disk.predict(paths[3]))
    assert in_memory.evaluate(photos, labels=labels)["seen_in_training"] == 20


def test_a_stack_of_arrays_with_whole_numbers_for_labels(data, train):
    stack = np.stack([pixels(path) for path in sorted(data.rglob("*.png"))])
    model = train(stack, None, labels=np.repeat([7, 3], 10))
    assert [(row["input"], row["label"]) for row in model.predict(stack[[0, -1]])] == [(0, "7"), (1, "3")]


def test_an_opened_image_is_turned_upright_and_left_as_it_was(data, train, tmp_path):
    exif, model = Image.Exif(), train(data)
    exif[0x0112] = 6
    Image.fromarray(np.vstack([pixels(data / "red/0.png"), pixels(data / "green/0.png")])).save(
        tmp_path / "a.png", exif=exif
    )
    with Image.open(tmp_path / "a.png") as image:
        assert answers(model.predict(image)) == answers(model.predict(tmp_path / "a.png"))
        assert answers(model.predict(image)) != answers(model.predict(np.array(image)))
        assert (image.size, image.getexif()[0x0112]) == ((24, 40), 6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((8, 8, 3)), "photo 0, of float64 and shape"),
        ([np.zeros((8, 8, 3), np.uint8), b"<html>"], "photo 1: not a photo"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        ([None], "of type NoneType"),
        (7, "of type int"),
        ([{"area": 1}], "reads photos"),
    ],
    ids=str,
)
def test_what_is_no_photo_is_named(given, message, data, train):
    with pytest.raises(InputError, match=message):
        train(data).predict(given)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": [b"x"]}, "needs a list of labels="),
        ({"data": [b"x", b"y"], "labels": ["a"]}, "labels= has 1 value for 2 photos"),
        ({"data": flats(), "labels": "y"}, "labels= must be a flat list"),
        ({"data": "folder", "labels": ["a"]}, "is a path"),
        ({"data": flats(), "class_weight": "balanced"}, "class_weight= is for classifiers"),
        ({"data": flats(), "batch_size": 0}, "batch_size= is 0"),
        ({"data": flats(), "resume": True}, "resume=True needs"),
        ({"data": flats(), "task": "detect"}, "boxes from files"),
        ({"data": {"a": [1, 2], "y": [1.5]}}, "differ in length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_arguments_as_python_spells_them(arguments, message):
    with pytest.raises(InputError, match=message):
        myna.train(**arguments)


def test_only_the_commands_and_the_report_spell_options():
    source = Path(myna.__file__).parent
    lower = [p for p in source.rglob("*.py") if not {"cli", "report"} & set(p.relative_to(source).parts)]
    assert [
        p.name for p in lower if re.search(r"""["'][^"'`\n]*(?<![\w`-])--[a-z]{2}[^`\n]*["']""", p.read_text("utf-8"))
    ] == []


def test_nothing_outside_the_tasks_compares_a_tasks_name():
    source, names = Path(myna.__file__).parent, "|".join(TASKS)
    outside = [p for p in source.rglob("*.py") if "tasks" not in p.relative_to(source).parts]
    comparison = re.compile(rf"""(==|!=| in [(\[{{]|case) ?["']({names})["']""")
    assert [p.name for p in outside if comparison.search(p.read_text("utf-8"))] == []


def test_saving_later_gives_the_folder_that_out_gives(data, train, tmp_path):
    train(data)
    train(data, None).save(tmp_path / "saved")
    myna.load(tmp_path / "saved").save(tmp_path / "copy")
    first, *others = (
        {p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in ("run", "saved", "copy")
    )
    assert "report.html" in first
    assert others == [first, first]
    with pytest.raises(InputError, match="overwrite=True"):
        myna.load(tmp_path / "saved").save(tmp_path / "run")
    with pytest.raises(InputError, match="not a Myna run"):
        myna.load(tmp_path / "saved").save(data, overwrite=True)


def test_a_run_from_a_list_of_paths_holds_none_of_them(data, train, tmp_path):
    paths = sorted(data.rglob("*.png"))
    train(paths, labels=[path.parent.name for path in paths])
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in (tmp_path / "run").iterdir())
    assert "red/0.png" in (tmp_path / "run/suspects.csv").read_text()


def test_a_pickled_model_predicts_the_same(data, train, regressor):
    for model, inputs in ((train(data), data), (regressor, flats())):
        expected = model.predict(inputs)  # Its engine is warm now.
        assert pickle.loads(pickle.dumps(model)).predict(inputs) == expected


def test_predictions_carry_their_ids(regressor, tmp_path):
    (tmp_path / "new.csv").write_text("town,area,Flat ID\nBern,50,007\n,,\nChur,60,\nBern,70,=1+1\nTotal,180,\n")
    rows = regressor.predict(tmp_path / "new.csv", tmp_path / "out.csv")
    assert [(row["input"], row["id"]) for row in rows] == [(0, "007"), (2, None), (3, "=1+1")]
    saved = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["input"], row["Flat ID"]) for row in saved] == [("0", "007"), ("2", ""), ("3", "'=1+1")]
    assert regressor.predict(tmp_path / "new.csv", tmp_path / "out.csv") == rows  # It replaces its own file.
    frame = pd.DataFrame({"area": [50, None], "town": ["Bern", None]}, pd.Index([41, 42], name="flat_id"))
    assert [row["id"] for row in regressor.predict(frame)] == [41, 42]
    assert "id" not in regressor.predict({"area": 50, "town": "Bern"})[0]


@pytest.mark.parametrize("options", [{}, {"activation": "gelu", "loss": "heteroscedastic", "recall": "Bern,Chur=0.9"}])
def test_a_row_alone_gets_the_bits_that_a_batch_gives(options):
    model = myna.train(flats(), target="town" if options else "y", epochs=3, quiet=True, **options)
    rows = pd.DataFrame(flats(250, seed=1)).to_dict("records")
    batch = answers(model.predict(rows))
    assert [answers(model.predict(row))[0] for row in rows] == batch
    assert answers(model.predict(rows[::-1]))[::-1] == batch


@pytest.mark.parametrize("backbone", ["int8", "float32", "none", "test_resnet"])
def test_a_photo_alone_gets_the_bits_that_a_batch_gives(backbone, photos, train, tmp_path, save_backbone, monkeypatch):
    data, options = photos.classes(tmp_path / "data", {"a": 20, "b": 20}), {}
    if backbone == "float32":
        monkeypatch.setenv("MYNA_PRECISION", backbone)
    elif backbone != "int8":
        options = (
            {"backbone": "none", "epochs": 1}
            if backbone == "none"
            else {"backbone": save_backbone(tmp_path / "b", backbone)}
        )
    model, paths = train(data, **options), sorted(data.rglob("*.png"))
    assert [model.predict(path)[0] for path in paths] == model.predict(paths)


@pytest.mark.parametrize("task", ["classify", "table", "detect", "segment"])
def test_threads_get_the_answers_of_one_and_share_one_engine(task, data, train, regressor, tmp_path, monkeypatch):
    if task == "table":
        regressor.save(tmp_path / "run")
        inputs = pd.DataFrame(flats(16)).to_dict("records")
    elif task == "classify":
        train(data)
        inputs = [path.read_bytes() for path in data.rglob("*.png")]
    else:
        inputs = list(map(pixels, write_shapes(tmp_path / "shapes", task, train=8, test=0)))
        train(tmp_path / "shapes", size=48, epochs=2)
    options = {"min_score": 0} if task == "detect" else {}
    expected = [myna.load(tmp_path / "run").predict(x, **options) for x in inputs]
    model, filters, built, build = myna.load(tmp_path / "run"), warnings.filters, [], vit_session.VitSession.__init__
    monkeypatch.setattr(vit_session.VitSession, "__init__", lambda *a, **k: (built.append(1), build(*a, **k))[1])
    monkeypatch.setattr(warnings, "catch_warnings", None)  # It swaps the whole process's filters.
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda x: model.predict(x, **options), inputs * 3))
    monkeypatch.undo()
    assert found == expected * 3
    assert (len(built), warnings.filters) == (task != "table", filters)


def assert_typed(value, kind):
    hints = typing.get_type_hints(kind)
    assert kind.__required_keys__ <= value.keys() <= hints.keys()


@pytest.mark.parametrize("task", TASKS)
def test_results_have_their_declared_keys_and_are_json(task, data, train, regressor, tmp_path):
    if task in ("detect", "segment"):
        inputs = list(write_shapes(data := tmp_path / "shapes", task, train=8, test=2))
        model = train(data, size=48, epochs=1)
    else:
        model, data = (train(data, recall="red=0.5"), data) if task == "classify" else (regressor, flats())
        inputs = data
    predictions = model.predict(inputs, tmp_path / ("found" if task in ("detect", "segment") else "found.csv"))
    assert_typed(predictions[0], myna.Prediction)
    assert_typed(scores := model.evaluate(data), myna.Scores)
    assert_typed(model.metrics, myna.Metrics)
    for entry in scores.get("classes", {}).values():
        assert_typed(entry, results.ClassScores)
    for value in (predictions, scores, model.metrics):
        assert json.load(io.StringIO(json.dumps(value, allow_nan=False))) == value


def test_every_argument_is_named_typed_and_documented():
    methods = [getattr(myna.Model, name) for name in ("predict", "evaluate", "save", "export")]
    for function in (myna.train, myna.audit, myna.load, *methods):
        parameters = {k: p for k, p in inspect.signature(function).parameters.items() if k != "self"}
        assert not any(p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in parameters.values())
        assert parameters.keys() < typing.get_type_hints(function).keys()
        assert all(heading in function.__doc__ for heading in ("Parameters", "Returns", "Examples"))
        assert function is myna.audit or all(
            re.search(rf"^ +(\w+, )*{k}\b", function.__doc__, re.M) for k in parameters
        )
    training, auditing = (dict(inspect.signature(function).parameters) for function in (myna.train, myna.audit))
    assert auditing == {name: p for name, p in training.items() if name not in ("resume", "overwrite")}
