"""Wrong labels, duplicates and leaks that were planted on purpose."""

import csv
import json
import shutil

import numpy as np
import pytest
from made_up import write_rings, write_shapes, write_table
from PIL import Image

import myna
from myna.data.annotations.frames import Boxes
from myna.tasks.detect.label_issues import worst_box
from myna.tasks.detect.metrics import Comparison, match


def suspects(folder):
    return list(csv.DictReader((folder / "suspects.csv").read_text("utf-8").splitlines()))


@pytest.fixture
def flipped(tmp_path, photos):
    """Four classes of 40 training photos, of which each has four of another class."""
    names = ["red", "green", "blue", "yellow"]
    photos.classes(tmp_path / "data" / "train", dict.fromkeys(names, 36))
    photos.classes(tmp_path / "data" / "test", dict.fromkeys(names, 10))
    wrong = {f"train/{names[k]}/wrong{i}.png": (k + 1 + i % 3) % 4 for k in range(4) for i in range(4)}
    for name, colour in wrong.items():
        photos.one(tmp_path / "data" / name, colour)
    return tmp_path / "data", {name: names[colour] for name, colour in wrong.items()}


def test_training_finds_wrong_labels_and_is_not_harmed(flipped, train, tmp_path):
    data, wrong = flipped
    metrics, rows = train(data).metrics, suspects(tmp_path / "run")
    assert len(rows) == 200
    assert {row["input"]: row["suggested"] for row in rows if row["flagged"] == "true"} == wrong
    assert {row["input"] for row in rows[:16]} == wrong.keys()
    assert (metrics["accuracy"], metrics["coverage"], metrics["set_size"]) == (1, 1, 1)
    assert metrics["bits"] < 0.05  # Believing the labels would cost 0.15.
    assert metrics["training"]["left_out"] == 16

    again = train(data, tmp_path / "again", exclude=tmp_path / "run" / "suspects.csv").metrics
    assert (again["skipped"], again["flagged"], again["training"]["left_out"]) == (16, 0, 0)


@pytest.mark.parametrize("options", [(), ("--backbone", "none", "--size", 8, "--epochs", 6)], ids=["frozen", "scratch"])
def test_the_command_ranks_every_photo(flipped, tiny_vit, myna_command, tmp_path, options):
    data, wrong = flipped
    result = myna_command("audit", data, "--backbone", tiny_vit, *options, "--json", "--out", tmp_path / "out")
    items = json.loads(result.out)["items"]
    assert len({item["input"] for item in items}) == len(items) == 200
    assert {item["input"] for item in items[:16]} == wrong.keys()
    assert sorted(items, key=lambda item: -item["surprise_bits"]) == items
    assert [row["input"] for row in suspects(tmp_path / "out")] == [item["input"] for item in items]
    assert {item["split"] for item in items} == {"train", "test"}


def test_wrong_rows_of_a_table(tmp_path):
    result = myna.audit(write_rings(tmp_path / "t.csv", 500, flipped=50), epochs=40)
    found = {item["input"] for item in result["items"] if item["flagged"]}
    assert len(found ^ set(range(50))) <= 12


def test_a_chancy_outcome_in_a_table_keeps_its_doubt(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    table = write_table(tmp_path / "t.csv", x=x, label=np.where((x > 0) ^ (rng.random(1000) < 0.15), "yes", "no"))
    model = myna.train(table, tmp_path / "run", epochs=10)
    chance = model.predict(write_table(tmp_path / "new.csv", x=[1.0]))[0]["probabilities"]["yes"]
    assert chance == pytest.approx(0.85, abs=0.07)


def test_near_duplicates_conflicts_and_leaks(tmp_path, photos, train, tiny_vit, myna_command):
    data = tmp_path / "data"
    for split in ("train", "test"):
        photos.classes(data / split, {"a": 8, "b": 8})
    blotches = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    photo = Image.fromarray(blotches).resize((200, 200), Image.Resampling.BICUBIC)
    photo.save(data / "train/a/original.png")
    photo.resize((120, 120)).save(data / "test/a/smaller.jpg", quality=60)
    shutil.copy(data / "train/a/0.png", data / "train/b/copy.png")
    result = myna.audit(data, backbone=tiny_vit)
    assert [sorted(group) for group in result["conflicts"]] == [["train/a/0.png", "train/b/copy.png"]]
    assert [sorted(group) for group in result["leaks"]] == [["test/a/smaller.jpg", "train/a/original.png"]]
    assert result["duplicates"] == result["conflicts"] + result["leaks"]
    assert result["score"]["without_seen"]["photos"] == 16
    assert train(data).evaluate(data)["seen_in_training"] == 1
    assert "Without the leaks" in myna_command("audit", data, "--backbone", tiny_vit).out


def test_another_models_predictions(tmp_path, myna_command):
    cats = np.r_[0.0, 0.25, [0.99] * 60, [0.02] * 60]
    labels, ids = ["=cat"] * 62 + ["dog"] * 60, [f"id{i}" for i in range(122)]
    table = write_table(tmp_path / "p.csv", id=ids, label=labels, dog=1 - cats, **{"=cat": cats})
    first, second, *rest = myna.audit(table, tmp_path / "out")["items"]
    assert (first["input"], first["suggested"], first["flagged"]) == ("id0", "dog", True)
    assert (second["input"], second["surprise_bits"], second["flagged"]) == ("id1", pytest.approx(2), False)
    assert not any(item["flagged"] for item in rest)
    assert suspects(tmp_path / "out")[0]["label"] == "'=cat"
    assert "id0: =cat, but looks like dog" in myna_command("audit", table).out

    (tmp_path / "out" / "suspects.csv").write_text("input\nid0\n")  # The user's own work, by now.
    assert myna_command("audit", table, "--out", tmp_path / "out").status == 2
    assert myna_command("audit", table, "--out", tmp_path).status == 2


@pytest.mark.parametrize(
    ("true", "label", "problem", "flagged"),
    [
        ([[0, 0, 10, 10], [50, 50, 70, 70]], [0, 1], "", False),
        ([[0, 0, 10, 10]], [0], "missing", True),
        ([[0, 0, 10, 10], [50, 50, 70, 70]], [0, 0], "mislabelled", True),
        ([[0, 0, 10, 10], [60, 55, 80, 75]], [0, 1], "misplaced", True),
        ([[0, 0, 10, 10], [50, 50, 70, 70], [20, 20, 30, 30]], [0, 1, 1], "not found", False),
    ],
)
def test_each_problem_of_a_box(true, label, problem, flagged):
    truth = Boxes(np.float32(true), np.array(label), np.zeros(len(label), bool))
    boxes, labels = np.float32([[0, 0, 10, 10], [50, 50, 70, 70]]), np.array([0, 1])
    chances = np.array([0.95, 0.9])
    comparison = Comparison(
        (99, 99), truth, boxes, labels, np.zeros(2), chances, chances > 0, match(truth, boxes, labels)
    )
    issue = worst_box(comparison, ["cat", "dog"], 0.2)
    assert (issue.problem, issue.flagged) == (problem, flagged)
    assert not flagged or issue.suggested == "dog"


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_boxes_and_masks_are_audited_in_folds(task, tmp_path, tiny_vit):
    data = tmp_path / "data"
    write_shapes(data, task, train=24, test=0)
    if task == "detect":
        path = data / "train/labels/5.txt"
        path.write_text("".join(f"{1 - int(line[0])}{line[1:]}" for line in path.read_text().splitlines(True)))
    else:
        path = data / "train/masks/5.png"
        mask = np.array(Image.open(path))
        Image.fromarray(np.where(mask, 240 - mask, 0).astype(np.uint8)).save(path)
    items = myna.audit(
        data, tmp_path / "out", backbone=tiny_vit, size=96, epochs=35 if task == "detect" else 12, batch_size=2
    )["items"]
    assert len(items) == 24
    assert items[0]["input"] == "train/images/5.png"
    assert items[0]["label"] != items[0]["suggested"]


def test_oversampled_rows_are_copies_and_do_not_flatter(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.r_[np.arange(200), np.repeat(np.arange(200, 220), 15)]
    x, z = rng.normal(size=(2, 220))[:, rows]
    result = myna.audit(write_table(tmp_path / "t.csv", x=x, z=z, label=np.where(rows < 200, "ok", "fraud")), epochs=30)
    assert len(result["duplicates"]) == 20
    assert result["score"]["accuracy"] < 0.75


def test_labels_can_be_trusted_and_the_list_to_exclude_is_never_replaced(flipped, train, tmp_path):
    metrics = train(flipped[0], trust_labels=True).metrics
    assert metrics["training"]["left_out"] == 0
    assert metrics["held_out"]["coverage"] >= 0.93
    with pytest.raises(myna.InputError, match="would replace"):
        train(flipped[0], overwrite=True, exclude=tmp_path / "run" / "suspects.csv")
