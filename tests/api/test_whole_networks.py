"""Fine-tuning, training from scratch and a user's own loss, for all four tasks, with their reports and exports."""

import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from made_up import write_brightness, write_rings, write_shapes
from PIL import Image
from report_browser import check, chromium
from safetensors.numpy import load_file

import myna
from myna import InputError
from myna.features.disk_store import DiskStore
from myna.learners.dense.crops import Crops, Truth
from myna.learners.dense.plan import DensePlan
from myna.tasks.detect.objective import _gather

TASKS = ["classify", "regress", "detect", "segment"]
OWN_LOSSES = """
from torch.nn import functional as F
calls = []
def classify(x, y): calls.append(1); return F.cross_entropy(x, y, reduction="none")
def regress(x, y): calls.append(1); return F.l1_loss(x, y)
detect, segment = regress, classify
def broken(x, y): return x @ x
def constant(x, y): return 1.0
"""


@pytest.fixture
def write(tmp_path, photos):
    def write(task):
        data = tmp_path / "data"
        if task == "classify":
            return photos.classes(data, {"red": 15, "green": 15}), {}
        if task == "regress":
            return write_brightness(data), {}
        write_shapes(data, task, train=20, test=4)
        return data, {"size": 96}

    return write


def quality(metrics):
    return metrics[{"classify": "accuracy", "regress": "r2", "detect": "map50", "segment": "miou"}[metrics["task"]]]


def assert_exports_the_same(model, photo, folder):
    session = onnxruntime.InferenceSession(model.export(folder / "model.onnx"))
    names = [output.name for output in session.get_outputs()]
    found = dict(zip(names, session.run(None, {"image": np.array(Image.open(photo))}), strict=True))
    (expected,) = model.predict(photo, folder / "masks" if model.task == "segment" else None)
    if model.task == "classify":
        assert found["probabilities"] == pytest.approx(list(expected["probabilities"].values()), abs=0.01)
    elif model.task == "regress":
        assert (found["mean"], found["std"]) == pytest.approx((expected["mean"], expected["std"]), rel=0.03)
    elif model.task == "detect":
        assert found["boxes"][0] == pytest.approx(expected["boxes"][0]["xyxy"], abs=1)
    else:
        assert (found["mask"] == np.array(Image.open(expected["mask"]))).mean() > 0.99


@pytest.mark.parametrize("task", TASKS)
def test_from_scratch_to_a_report_and_an_export(task, write, tmp_path):
    data, _ = write(task)
    options = (
        {"size": 160, "epochs": 32, "batch_size": 2}
        if task in TASKS[2:]
        else {"size": 12, "epochs": 40, "batch_size": 8}
    )
    if task == "segment":
        options["loss"] = "heteroscedastic"
    model = myna.train(data, tmp_path / "run", backbone="none", hidden="16,24", activation="gelu", **options)
    assert quality(model.metrics) > 0.7
    assert_exports_the_same(
        myna.load(tmp_path / "run"), next(p for p in data.rglob("0.png") if "masks" not in p.parts), tmp_path
    )
    with chromium() as browser:
        text = check(browser, tmp_path / "run" / "report.html")
    assert "Calibration" in text
    assert str(tmp_path) not in (tmp_path / "run" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("architecture", ["vit_tiny_patch16_224", "test_resnet"])
def test_finetuning_keeps_the_better_model(task, architecture, write, train, save_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(DensePlan, "epochs", 1)  # A poor head leaves something to gain.
    monkeypatch.setattr("myna.learners.mlp._FEATURE_STEPS", 5)
    data, options = write(task)
    backbone = save_backbone(tmp_path / "backbone", architecture)
    model = train(data, backbone=backbone, finetune=True, epochs=8, batch_size=1, **options)
    outcome, before = model.metrics["training"]["finetune"], load_file(backbone / "model.safetensors")
    gain = (outcome["finetuned"] - outcome["frozen"]) * (-1 if outcome["measure"] == "bits" else 1)
    after = load_file(tmp_path / "run" / "model.safetensors")
    moved = any((after[f"featurizer/backbone/weights/{name}"] != array).any() for name, array in before.items())
    assert moved == outcome["kept"] == (gain > (0.25 if outcome["measure"] == "bits" else 0))
    assert moved or task == "classify"
    if task in TASKS[2:]:
        assert myna.load(tmp_path / "run").evaluate(data).items() <= model.metrics.items()


def test_harmful_finetuning_leaves_the_frozen_model(tmp_path, train):
    data = write_brightness(tmp_path / "data")
    expected = train(data, tmp_path / "frozen").predict(data)
    model = train(data, finetune=True, epochs=1, lr=0.01)
    assert not model.metrics["training"]["finetune"]["kept"]
    assert model.predict(data) == expected


def test_augmentation_moves_boxes_and_masks_with_the_photo():
    store, mirrored = DiskStore(), set()
    pixels, mask = np.zeros((9 * 16, 14 * 16, 3), np.uint8), np.zeros((9 * 8, 14 * 8), np.int16)
    pixels[48:96, 32:112, 0], mask[24:48, 16:56] = 255, 1
    crops, stored = Crops(store, 0, 10, augmented=True), store.add(mask)
    crops.add(pixels, Truth(np.float32([[4, 6, 14, 12, 0, 0]]), np.array([[0, 4.5, 4.5, 9]])))
    drawn = crops.draw(torch.arange(30), 0)
    for crop, photo, boxes in zip(drawn, crops.pixels(drawn).int().numpy(), _gather(drawn).numpy(), strict=True):
        red, square = photo[..., 0] - photo[..., 1] > 70, np.zeros((80, 80), np.int16)
        crop.cut(stored, 8, square)
        assert (red[::2, ::2] == square).mean() > 0.98
        if red.any():
            (top, left), (bottom, right) = np.argwhere(red).min(0), np.argwhere(red).max(0) + 1
            edges = np.minimum((8 * boxes[0, :4]).clip(0), 16 * np.tile(crop.filled[::-1], 2))
            assert edges == pytest.approx([left, top, right, bottom], abs=1.5)
            mirrored.add(crop.mirrored)
    assert mirrored == {True, False}


@pytest.fixture
def own_losses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_losses.py").write_text(OWN_LOSSES)
    yield tmp_path / "my_losses.py"
    sys.modules.pop("my_losses", None)


@pytest.mark.parametrize("task", TASKS)
def test_a_users_loss_trains_and_the_run_loads_without_it(task, write, train, own_losses, tmp_path):
    data, options = write(task)
    options |= {"classify": {}, "regress": {"epochs": 60}}.get(task, {"epochs": 15, "batch_size": 2})
    assert quality(train(data, loss=f"my_losses:{task}", **options).metrics) > 0.6
    assert sys.modules.pop("my_losses").calls
    own_losses.unlink()
    assert myna.load(tmp_path / "run").evaluate(data)["photos"]
    assert "my_losses" not in sys.modules


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my_losses:broken", "failed on outputs of shape"),
        ("my_losses:constant", "must return a tensor"),
        ("gone:f", "No module"),
        ("my_losses:calls", "not a function"),
    ],
)
def test_a_bad_loss_is_named(name, message, own_losses, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        myna.train(write_rings(tmp_path / "t.csv"), tmp_path / "run", loss=name)
    assert not (tmp_path / "run").exists()


def test_mlps_on_a_frozen_backbone(data, train, tmp_path, myna_command, monkeypatch):
    monkeypatch.setenv("MYNA_PRECISION", "float32")
    model = train(data, hidden="16", epochs=30, loss="heteroscedastic", thumbnails=False)
    assert model.metrics["accuracy"] == 1
    assert "data:image" not in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert_exports_the_same(model, data / "red" / "0.png", tmp_path)
    again = myna_command("export", tmp_path / "run", "--out", tmp_path / "model.onnx", "--json")
    assert json.loads(again.out)["bytes"] == (tmp_path / "model.onnx").stat().st_size
    (tmp_path / "theirs.onnx").write_text("another model")
    assert myna_command("export", tmp_path / "run", "--out", tmp_path / "theirs.onnx").status == 2
