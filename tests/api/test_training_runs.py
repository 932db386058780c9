import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import myna
from myna import InputError

SHARES = ("accuracy", "precision", "recall", "f1", "coverage")


def chances(model, inputs):
    return np.array([list(row["probabilities"].values()) for row in model.predict(inputs)])


@pytest.mark.parametrize("loss", ["cross-entropy", "focal", "mse", "heteroscedastic"])
@pytest.mark.parametrize("options", [{}, {"backbone": "none", "size": 8, "epochs": 15}], ids=["frozen", "scratch"])
def test_it_learns_with_mynas_own_losses(tmp_path, photos, train, monkeypatch, loss, options):
    names = {"cross-entropy": "cross_entropy", "heteroscedastic": "heteroscedastic_cross_entropy"}
    name, calls = names.get(loss, f"{loss}_loss"), []
    function = getattr(myna.losses, name)
    monkeypatch.setattr(myna.losses, name, lambda *args, **kwargs: calls.append(1) or function(*args, **kwargs))
    for split in ("train", "test"):
        photos.classes(tmp_path / "data" / split, {"red": 15, "green": 10, "blue": 5})
    metrics = train(tmp_path / "data", loss=loss, class_weight="balanced", **options).metrics
    assert calls
    assert (metrics["split"], metrics["photos"], metrics["accuracy"]) == ("test", 30, 1)
    assert metrics["bits"] < 0.5 < metrics["guessing_bits"]
    assert myna.load(tmp_path / "run").evaluate(tmp_path / "data").items() <= metrics.items()


def test_the_seed_decides_the_network_and_the_callers_generator_is_left_alone(data, train):
    train(data)
    state, options = torch.get_rng_state(), {"backbone": "none", "size": 8, "epochs": 2, "overwrite": True}
    first, again, other = (chances(train(data, seed=seed, **options), data) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert (torch.get_rng_state() == state).all()


def test_test_labels_change_nothing_but_the_score(tmp_path, photos, train):
    data = tmp_path / "data"
    for split in ("train", "val", "test"):
        photos.classes(data / split, {"a": 6, "b": 6})
    model = train(data)
    assert model.metrics["training"]["photos"] == {"a": 12, "b": 12}
    for old, new in ("ac", "ba", "cb"):
        (data / "test" / old).rename(data / "test" / new)
    swapped = train(data, overwrite=True)
    assert (model.metrics["accuracy"], swapped.metrics["accuracy"]) == (1, 0)
    assert model.predict(data) == swapped.predict(data)

    shutil.rmtree(data / "test")
    metrics = train(data, overwrite=True).metrics
    assert (metrics["split"], metrics["training"]["photos"]) == ("validation", {"a": 6, "b": 6})


def test_classes_are_matched_by_name(tmp_path, photos, train):
    photos.classes(tmp_path / "data" / "train", {"a": 6, "b": 6, "c": 6})
    photos.classes(tmp_path / "data" / "test", {"a": 0, "b": 2, "c": 2, "new": 1})
    metrics = train(tmp_path / "data").metrics
    assert [entry["accuracy"] for entry in metrics["classes"].values()] == [None, 1, 1]
    assert "test/new/0.png,of a class with no training photo" in (tmp_path / "run" / "skipped.csv").read_text()


def test_a_leak_is_scored_both_ways(tmp_path, photos, train):
    data = tmp_path / "data"
    photos.classes(data / "train", {"a": 6, "b": 6})
    photos.classes(data / "test", {"b": 1})  # In the colour of a.
    shutil.copy(data / "train" / "b" / "0.png", data / "test" / "b" / "copy.png")
    metrics = train(data).metrics
    assert (metrics["accuracy"], metrics["seen_in_training"], metrics["without_seen"]["accuracy"]) == (0.5, 1, 0)


@pytest.mark.parametrize("options", [{}, {"backbone": "none", "epochs": 2}], ids=["frozen", "scratch"])
def test_classes_with_one_photo(tmp_path, photos, train, capsys, options):
    model = train(photos.classes(tmp_path / "few", {"a": 1, "b": 1}), **options)
    assert model.metrics["accuracy"] is None
    assert "not calibrated" in capsys.readouterr().err
    assert sorted(model.predict(tmp_path / "few")[0]["set"]) == ["a", "b"]

    model = train(photos.classes(tmp_path / "more", {"a": 9, "b": 9, "rare": 1}), overwrite=True, **options)
    assert model.metrics["classes"]["rare"] == {"photos": 0} | dict.fromkeys(SHARES)
    assert "hold any out: rare" in capsys.readouterr().err


def test_class_weights_move_the_odds_where_photos_say_nothing(tmp_path, photos, train):
    for name, count in (("common", 60), ("rare", 20)):
        photos.classes(tmp_path / "data", {name: count})
    for weight, expected in ((None, 0.25), ("balanced", 0.5), ("rare=9", 0.75), ({"common": 1 / 9}, 0.75)):
        model = train(tmp_path / "data", class_weight=weight, overwrite=True)
        assert chances(model, tmp_path / "data")[:, 1].mean() == pytest.approx(expected, abs=0.06)


def test_groups_are_held_out_whole(tmp_path, photos, train):
    # Each owner's photos share a colour and a label, so only a leak within an owner can tell the label.
    rows = [f"{photos.one(tmp_path / 'data' / f'{i}.png', i % 4).name},{'ab'[i % 4 // 2]},{i % 4}" for i in range(40)]
    (tmp_path / "data" / "metadata.csv").write_text("\n".join(["file_name,kind,owner", *rows]))
    assert train(tmp_path / "data", target="kind").metrics["accuracy"] == 1
    model = train(tmp_path / "data", group="owner", overwrite=True)
    assert model.metrics["accuracy"] <= 0.5
    assert model.evaluate(tmp_path / "data")["seen_in_training"] == 40


@pytest.mark.parametrize(("labels", "message"), [("3344", "few whole numbers"), ("wxyz", "as with an ID")])
def test_numbers_and_ids_ask_for_the_task(tmp_path, photos, train, labels, message):
    rows = [f"{photos.one(tmp_path / 'data' / f'{i}.png').name},{label}" for i, label in enumerate(labels)]
    (tmp_path / "data" / "metadata.csv").write_text("\n".join(["file_name,quality", *rows]))
    with pytest.raises(InputError, match=f'{message}.*task="classify"'):
        train(tmp_path / "data")
    assert train(tmp_path / "data", task="classify").classes == sorted(set(labels))


def test_one_range_for_16_bit_photos_is_stored(tmp_path, train):
    for name, level in (("dim", 1000), ("bright", 3000)):
        (tmp_path / "data" / name).mkdir(parents=True)
        for i in range(6):
            Image.fromarray(np.full((8, 8), level + i, np.uint16)).save(tmp_path / "data" / name / f"{i}.png")
    train(tmp_path / "data")
    assert json.loads((tmp_path / "run" / "model.json").read_text())["model"]["featurizer"]["intensity_range"] == [
        1000,
        3005,
    ]
    assert myna.load(tmp_path / "run").predict(tmp_path / "data" / "bright" / "0.png")[0]["label"] == "bright"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_another_precision_predicts_the_same(data, train, tmp_path, monkeypatch, precision):
    expected = chances(train(data), data)
    monkeypatch.setenv("MYNA_PRECISION", precision)
    assert 0 < np.abs(chances(myna.load(tmp_path / "run"), data) - expected).max() < 0.01


def test_unfamiliar_and_unreadable_photos(data, train, photos, tmp_path, capsys):
    model, blue = train(data), photos.one(tmp_path / "new" / "blue.png", colour=2)
    assert [row["unfamiliar"] for row in model.predict([data / "red" / "0.png", blue])] == [False, True]
    (tmp_path / "new" / "empty.png").touch()
    assert len(model.predict(tmp_path / "new")) == 1
    assert "empty.png" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"empty\.png: empty file"):
        model.predict([blue, tmp_path / "new" / "empty.png"])


def test_quiet_is_quiet(data, train, capsys):
    train(data, quiet=True).evaluate(data)
    assert capsys.readouterr() == ("", "")
