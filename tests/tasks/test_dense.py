"""Detection and segmentation, end to end on made-up shapes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up import write_shapes
from PIL import Image

import myna


def trained(task, tmp_path_factory, tiny_vit):
    root = tmp_path_factory.mktemp(task)
    truth = write_shapes(root / "data", task)
    myna.train(root / "data", root / "run", backbone=tiny_vit, size=96, epochs=40, batch_size=3)
    return root, {path: labels for path, labels in truth.items() if "test" in path.parts[-3]}


@pytest.fixture(scope="module")
def detector(tmp_path_factory, tiny_vit):
    return trained("detect", tmp_path_factory, tiny_vit)


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory, tiny_vit):
    return trained("segment", tmp_path_factory, tiny_vit)


def iou(a, b):
    common = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return common / (np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - common)


def best_ious(prediction, boxes, zoom=1):
    return [
        max((iou(np.divide(b["xyxy"], zoom), true) for b in prediction["boxes"] if b["label"] == name), default=0)
        for name, true in boxes
    ]


@pytest.mark.xdist_group("detector")
class TestDetector:
    def test_finds_the_shapes(self, detector):
        root, truth = detector
        model = myna.load(root / "run")
        predictions = model.predict(list(truth))
        assert np.mean([best_ious(p, boxes) for p, boxes in zip(predictions, truth.values(), strict=True)]) > 0.8
        assert sum(len(p["boxes"]) for p in predictions) <= 2 * len(truth) + 2
        assert model.metrics["map50"] > 0.9
        assert model.evaluate(root / "data")["map"] == pytest.approx(model.metrics["map"])

    def test_boxes_are_in_the_pixels_of_the_upright_photo(self, detector, tmp_path):
        root, truth = detector
        path, boxes = next(iter(truth.items()))
        exif = Image.Exif()
        exif[0x0112] = 6
        with Image.open(path) as photo:
            photo.resize((1200, 900)).rotate(90, expand=True).save(tmp_path / "large.jpg", exif=exif, quality=95)
        assert min(best_ious(myna.load(root / "run").predict(tmp_path / "large.jpg")[0], boxes, zoom=10)) > 0.7

    def test_min_score_sets_the_cut(self, detector, myna_command):
        root, truth = detector
        counts = []
        for cut in (0, 0.5, 1):
            boxes = json.loads(
                myna_command("predict", root / "run", next(iter(truth)), "--json", "--min-score", cut).out
            )
            assert all(box["score"] >= cut for box in boxes["boxes"])
            counts.append(len(boxes["boxes"]))
        assert counts[0] > counts[1] > counts[2]
        assert myna_command("predict", root / "run", next(iter(truth)), "--min-score", 80).status == 2

    def test_out_holds_drawn_photos_and_a_coco_file(self, detector, tmp_path):
        root, truth = detector
        predictions = myna.load(root / "run").predict(list(truth), tmp_path / "out")
        files = [json.loads(path.read_text()) for path in (tmp_path / "out").glob("[!.]*.json")]
        (coco,) = (content for content in files if "annotations" in content)
        assert len(coco["annotations"]) == sum(len(p["boxes"]) for p in predictions)
        assert len(list((tmp_path / "out").rglob("*.jpg"))) == len(truth)

    def test_a_training_photo_in_the_test_split_is_reported(self, detector, tmp_path, myna_command):
        root, _ = detector
        data = shutil.copytree(root / "data", tmp_path / "data")
        for i in range(5):
            for folder, suffix in (("images", "png"), ("labels", "txt")):
                shutil.copy(data / "train" / folder / f"{i}.{suffix}", data / "test" / folder / f"copy{i}.{suffix}")
        model = myna.load(root / "run")
        scores = model.evaluate(data)
        assert scores["seen_in_training"] == 5
        assert scores["without_seen"]["photos"] == 8
        assert "Also in the training data" in myna_command("evaluate", root / "run", data).out


@pytest.mark.xdist_group("segmenter")
class TestSegmenter:
    def test_masks_have_the_training_values_and_give_the_reported_iou(self, segmenter, tmp_path):
        root, truth = segmenter
        model = myna.load(root / "run")
        found = np.array([Image.open(p["mask"]) for p in model.predict(list(truth), tmp_path / "out")])
        true = np.array(list(truth.values()))
        ious = [((found == v) & (true == v)).sum() / ((found == v) | (true == v)).sum() for v in (0, 40, 200)]
        assert min(ious) > 0.85
        assert model.metrics["miou"] == pytest.approx(np.mean(ious))
        assert model.evaluate(root / "data")["miou"] == pytest.approx(np.mean(ious))

    def test_entropy_is_highest_at_edges(self, segmenter, tmp_path):
        root, truth = segmenter
        path, mask = next(iter(truth.items()))
        entropy = np.array(Image.open(myna.load(root / "run").predict(path, tmp_path / "out")[0]["uncertainty"]))
        edges = np.diff(mask.astype(int), axis=1) != 0
        assert entropy.shape == mask.shape
        assert entropy[:, 1:][edges].mean() > 5 * np.median(entropy) + 10

    def test_a_large_photo_gets_a_mask_of_its_size(self, segmenter, tmp_path):
        root, truth = segmenter
        path, mask = next(iter(truth.items()))
        with Image.open(path) as photo:
            photo.resize((2400, 1800)).save(tmp_path / "large.jpg", quality=95)
        found = np.array(
            Image.open(myna.load(root / "run").predict(tmp_path / "large.jpg", tmp_path / "out")[0]["mask"])
        )
        assert found.shape == (1800, 2400)
        assert (found[10::20, 10::20] == mask).mean() > 0.95

    def test_masks_with_other_values_are_refused(self, segmenter, tmp_path):
        data = shutil.copytree(segmenter[0] / "data", tmp_path / "data")
        for path in data.glob("*/masks/*.png"):
            Image.fromarray(np.searchsorted([0, 40, 200], np.array(Image.open(path))).astype(np.uint8)).save(path)
        with pytest.raises(myna.InputError, match="1, 2"):
            myna.load(segmenter[0] / "run").evaluate(data)

    def test_a_later_photo_of_the_same_name_keeps_the_earlier_mask(self, segmenter, tmp_path):
        model, data = myna.load(segmenter[0] / "run"), segmenter[0] / "data"
        splits = "test", "train", "test"
        first, second, again = (model.predict(data / s / "images/0.png", tmp_path / "out")[0]["mask"] for s in splits)
        assert first == again != second

    def test_predicting_needs_a_folder(self, segmenter, myna_command):
        result = myna_command("predict", segmenter[0] / "run", next(iter(segmenter[1])))
        assert result.status == 2
        assert "--out" in result.err

    def test_another_precision_predicts_nearly_the_same(self, segmenter, monkeypatch):
        root, _ = segmenter
        monkeypatch.setenv("MYNA_PRECISION", "float32")
        model = myna.load(root / "run")
        assert model.evaluate(root / "data")["miou"] == pytest.approx(model.metrics["miou"], abs=0.01)


@pytest.mark.parametrize(
    ("task", "loss"),
    [("detect", "mse"), ("segment", "tversky"), ("segment", "lovasz"), ("segment", "heteroscedastic")],
)
def test_other_losses_learn(task, loss, tmp_path, train):
    write_shapes(tmp_path / "data", task, train=8, test=3)
    metrics = train(tmp_path / "data", size=96, epochs=30, batch_size=1, loss=loss).metrics
    assert metrics["map50" if task == "detect" else "miou"] > 0.5


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_a_seed_repeats_and_the_second_run_skips_the_backbone(task, tmp_path, train, empty_cache, monkeypatch):
    write_shapes(tmp_path / "data", task, train=6, test=2)
    train(tmp_path / "data", tmp_path / "first", size=64, epochs=2)
    monkeypatch.delattr("myna.features.backbones.patch_encoder.PatchEncoder._engine")
    train(tmp_path / "data", tmp_path / "second", size=64, epochs=2)
    first, second = (Path(tmp_path, run, "model.safetensors").read_bytes() for run in ("first", "second"))
    assert first == second


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_one_photo_trains_and_says_that_nothing_is_measured(task, tmp_path, tiny_vit, myna_command):
    write_shapes(tmp_path / "data", task, train=1, test=0)
    options = "--backbone", tiny_vit, "--size", 64, "--epochs", 2
    result = myna_command("train", tmp_path / "data", "--out", tmp_path / "run", *options)
    assert result.status == 0
    assert "not measured" in result.out


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_the_test_splits_labels_never_change_the_model(task, tmp_path, train):
    write_shapes(tmp_path / "data", task, train=6, test=2)
    train(tmp_path / "data", tmp_path / "first", size=64, epochs=1)
    if task == "detect":
        (tmp_path / "data/classes.txt").write_text("disc\ntile\nanother\n")
        (tmp_path / "data/test/labels/0.txt").write_text("2 0.5 0.5 0.2 0.2\n")
    else:
        mask = np.array(Image.open(tmp_path / "data/test/masks/0.png"))
        mask[:20, :20] = 1
        Image.fromarray(mask).save(tmp_path / "data/test/masks/0.png")
    train(tmp_path / "data", tmp_path / "second", size=64, epochs=1)
    first, second = (Path(tmp_path, run, "model.safetensors").read_bytes() for run in ("first", "second"))
    assert first == second


def test_a_truncated_photo_is_skipped(tmp_path, train):
    write_shapes(tmp_path / "data", "detect", train=6, test=2)
    path = tmp_path / "data/train/images/0.png"
    path.write_bytes(path.read_bytes()[:2000])
    assert train(tmp_path / "data", size=64, epochs=1).metrics["skipped"] == 1
    assert "0.png" in (tmp_path / "run/skipped.csv").read_text()


def test_a_convolutional_backbone_trains(tmp_path, train, save_backbone):
    write_shapes(tmp_path / "data", "segment", train=4, test=1)
    backbone = save_backbone(tmp_path / "resnet", "resnet10t")
    assert 0 < train(tmp_path / "data", backbone=backbone, size=96, epochs=2).metrics["miou"] <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "dice"}, "giou"),
        ({"optimizer": "lbfgs"}, "linear heads"),
        ({"class_weight": "balanced"}, "classifiers"),
    ],
)
def test_options_of_other_tasks_are_refused(options, message, tmp_path, train):
    write_shapes(tmp_path / "data", "detect", train=2, test=0)
    with pytest.raises(myna.InputError, match=message):
        train(tmp_path / "data", **options)
