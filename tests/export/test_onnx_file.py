"""Exported files, run in ONNX Runtime, against `predict`."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image, ImageDraw

import myna
from myna.data.annotations.scheme import MaskScheme
from myna.export.file import to_onnx
from myna.runs.folder import read_run, write_run

SIZES = [(80, 60), (1, 1), (7, 5), (61, 133), (1700, 1300), (3000, 40)]
INKS = [(220, 60, 50), (50, 90, 220)]


def scene(seed, kinds=(0, 1)):
    """A photo with a square in each half, its mask and its lines of YOLO labels."""
    rng = np.random.default_rng(seed)
    photo, mask, lines = Image.fromarray(rng.integers(90, 130, (60, 80, 3), np.uint8)), Image.new("L", (80, 60)), ""
    for left, kind in zip((0, 40), kinds, strict=True):
        side = rng.integers(16, 30)
        x, y = left + rng.integers(40 - side), rng.integers(60 - side)
        for image, ink in ((photo, INKS[kind]), (mask, 100 * (kind + 1))):
            ImageDraw.Draw(image).rectangle((x, y, x + side - 1, y + side - 1), ink)
        lines += f"{kind} {(x + side / 2) / 80} {(y + side / 2) / 60} {side / 80} {side / 60}\n"
    return photo, mask, lines


def write_data(root, task):
    for i in range(12):
        photo, mask, lines = scene(i, (i % 2, i % 2) if task == "classify" else (i % 2, 1 - i % 2))
        folder = root / (["red", "blåbær"][i % 2] if task == "classify" else "images")
        folder.mkdir(parents=True, exist_ok=True)
        photo.save(folder / f"{i}.png")
        if task == "detect":
            (root / "labels").mkdir(exist_ok=True)
            (root / "labels" / f"{i}.txt").write_text(lines)
            (root / "classes.txt").write_text("red\nblue\n")
        elif task == "segment":
            (root / "masks").mkdir(exist_ok=True)
            mask.save(root / "masks" / f"{i}.png")
    return root


class Exported:
    def __init__(self, folder):
        self.folder, self.file = folder, to_onnx(read_run(folder).model)
        self.session = onnxruntime.InferenceSession(self.file)
        self.classes = json.loads(self.session.get_modelmeta().custom_metadata_map["classes"])

    @classmethod
    def trained(cls, root, task, **options):
        myna.train(write_data(root / "data", task), root / "run", **options)
        return cls(root / "run")

    def changed(self, folder, **parts):
        """The same model with other fields in some of its parts, which saves training again."""
        run = read_run(self.folder)
        parts = {name: replace(getattr(run.model, name), **fields) for name, fields in parts.items()}
        write_run(folder, replace(run, model=replace(run.model, **parts)))
        return Exported(folder)

    def both(self, size, folder):
        """What the file gives and what `predict` gives, for a new photo."""
        photo = scene(99)[0].resize(size)
        photo.save(path := folder / "photo.bmp")
        names = [output.name for output in self.session.get_outputs()]
        found = dict(zip(names, self.session.run(None, {"image": np.asarray(photo)}), strict=True))
        return found, myna.load(self.folder).predict(path, folder / "out" if "mask" in found else None)[0]

    def check_probabilities(self, size, folder, tolerance=5e-3):
        found, expected = self.both(size, folder)
        assert self.classes == list(expected["probabilities"])
        np.testing.assert_allclose(found["probabilities"], list(expected["probabilities"].values()), atol=tolerance)

    def check_boxes(self, size, folder, tolerance=3e-3):
        found, expected = self.both(size, folder)
        boxes = expected["boxes"]
        assert found["boxes"].shape == (len(boxes), 4)
        assert found["scores"].shape == found["labels"].shape == (len(boxes),)
        assert (np.diff(found["scores"]) <= 0).all()
        for box in boxes:  # Boxes with nearly equal scores may swap places.
            errors = ((np.abs(found["boxes"] - box["xyxy"]) - 0.005) / (size * 2)).max(1)
            same = found["labels"] == self.classes.index(box["label"])
            assert (same & (errors < tolerance) & (np.abs(found["scores"] - box["score"]) < 3 * tolerance)).any()
        return len(boxes)

    def check_mask(self, size, folder, tolerance=2e-3):
        found, expected = self.both(size, folder)
        with Image.open(expected["mask"]) as image:
            mask = np.array(image)
        assert (found["mask"].shape, found["mask"].dtype) == (mask.shape, mask.dtype)
        assert (found["mask"] != mask).mean() <= tolerance
        return mask


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setenv("MYNA_PRECISION", "float32")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, tiny_vit):
    return Exported.trained(tmp_path_factory.mktemp("classify"), "classify", backbone=tiny_vit)


@pytest.fixture(scope="module")
def detector(tmp_path_factory, tiny_vit):
    options = {"backbone": tiny_vit, "size": 64, "epochs": 40, "batch_size": 1}
    return Exported.trained(tmp_path_factory.mktemp("detect"), "detect", **options)


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory, tiny_vit):
    options = {"backbone": tiny_vit, "size": 64, "epochs": 25, "batch_size": 1}
    return Exported.trained(tmp_path_factory.mktemp("segment"), "segment", **options)


@pytest.mark.xdist_group("onnx-classifier")
class TestClassifier:
    @pytest.mark.parametrize("size", SIZES, ids=str)
    def test_probabilities(self, classifier, size, tmp_path, float32):
        classifier.check_probabilities(size, tmp_path)

    def test_int8_predicts_nearly_the_same(self, classifier, tmp_path):
        classifier.check_probabilities(SIZES[0], tmp_path, 0.05)

    @pytest.mark.parametrize("error", [RuntimeError("no such operator\nat a line"), None], ids=["fails", "differs"])
    def test_a_backbone_that_does_not_export_is_named(self, classifier, monkeypatch, error):
        def forward(self, x):
            if error:
                raise error
            return x.mean((2, 3)) + torch.jit.is_tracing()

        monkeypatch.setattr("timm.models.VisionTransformer.forward", forward)
        with pytest.raises(myna.InputError, match=r"^Cannot export the backbone tiny-vit[^\n]*\Z"):
            to_onnx(read_run(classifier.folder).model)


@pytest.mark.parametrize("backbone", ["none", "resnet10t"])
def test_convolutional_classifiers(backbone, tmp_path, save_backbone, float32):
    options = {"epochs": 2} if backbone == "none" else {}
    backbone = backbone if backbone == "none" else save_backbone(tmp_path / "backbone", backbone)
    exported = Exported.trained(tmp_path, "classify", backbone=backbone, size=24, **options)  # SmallCnn pools 3 × 3.
    exported.check_probabilities((61, 133), tmp_path)


@pytest.mark.xdist_group("onnx-detector")
class TestDetector:
    @pytest.mark.parametrize("size", SIZES, ids=str)
    def test_boxes(self, detector, size, tmp_path, float32):
        assert detector.check_boxes(size, tmp_path) > 0 or size != SIZES[0]

    def test_int8_predicts_nearly_the_same(self, detector, tmp_path):
        detector.check_boxes(SIZES[0], tmp_path, 0.03)

    def test_no_box_over_the_cut(self, detector, tmp_path, float32):
        strict = detector.changed(tmp_path / "run", calibration={"slope": 0.1, "offset": 0, "min_score": 0.99})
        assert strict.check_boxes(SIZES[0], tmp_path) == 0

    @pytest.mark.parametrize("bias", [-100, 10], ids=["no candidate", "too many candidates"])
    def test_extreme_heads(self, detector, tmp_path, float32, bias):
        weights = read_run(detector.folder).model.predictor.weights
        weights = weights | {"out.bias": weights["out.bias"] + np.float32([bias] * 2 + [0] * 8)}
        extreme = detector.changed(tmp_path / "run", predictor={"weights": weights, "patches": 900})
        found, expected = extreme.both(SIZES[0], tmp_path)
        assert len(found["boxes"]) == pytest.approx(len(expected["boxes"]), rel=0.03)
        assert (len(found["boxes"]) > 0) == (bias > 0)

    def test_the_file_is_standard_private_and_made_in_silence(self, detector, capfd):
        file = to_onnx(read_run(detector.folder).model)
        onnxruntime.InferenceSession(file)
        assert capfd.readouterr() == ("", "")
        assert file == detector.file
        onnx.checker.check_model(file, full_check=True)
        assert [opset.domain for opset in onnx.load_from_string(file).opset_import] == [""]
        for text in (detector.folder, Path(myna.__file__).parent, "site-packages", "boxes.py"):
            assert str(text).encode() not in file

    def test_onnx_runtime_alone_runs_it(self, detector, tmp_path):
        (tmp_path / "model.onnx").write_bytes(detector.file)
        np.save(tmp_path / "photo.npy", photo := np.asarray(scene(99)[0]))
        script = (
            "import sys, numpy, onnxruntime\n"
            "boxes, *_ = onnxruntime.InferenceSession('model.onnx').run(None, {'image': numpy.load('photo.npy')})\n"
            "assert not {'torch', 'myna', 'onnx'} & set(sys.modules)\n"
            "print(boxes.tolist())"
        )
        result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
        np.testing.assert_allclose(json.loads(result.stdout), detector.session.run(None, {"image": photo})[0])


@pytest.mark.xdist_group("onnx-segmenter")
class TestSegmenter:
    @pytest.mark.parametrize("size", SIZES, ids=str)
    def test_masks(self, segmenter, size, tmp_path, float32):
        assert set(segmenter.check_mask(size, tmp_path).flat) == {0, 100, 200} or size != SIZES[0]

    def test_int8_predicts_nearly_the_same(self, segmenter, tmp_path):
        segmenter.check_mask(SIZES[0], tmp_path, 0.02)

    def test_many_patches_are_read_in_windows(self, segmenter, tmp_path, float32):
        fine = segmenter.changed(tmp_path / "run", predictor={"patches": 1700})
        for size in (400, 300), (900, 100):
            fine.check_mask(size, tmp_path, 5e-4)

    @pytest.mark.parametrize(
        ("kind", "values"), [("palette", (0, 3, 7)), ("colour", (0, 0xFF8000, 0x0010FF)), ("grey", (0, 300, 4000))]
    )
    def test_masks_keep_the_training_values(self, segmenter, tmp_path, float32, kind, values):
        palette = tuple(range(0, 256_000, 1000)) if kind == "palette" else ()
        scheme = MaskScheme(kind, tuple(segmenter.classes), values, palette=palette)
        segmenter.changed(tmp_path / "run", calibration={"scheme": scheme}).check_mask(SIZES[0], tmp_path)


@pytest.mark.parametrize(
    ("architecture", "arguments"),
    [("resnet10t", {}), ("eva02_tiny_patch14_224", {"img_size": 32, "patch_size": 8, "embed_dim": 48, "depth": 1})],
    ids=["convolutional", "rotary"],
)
def test_segmenters_on_other_backbones(architecture, arguments, tmp_path, save_backbone, float32):
    backbone = save_backbone(tmp_path / "backbone", architecture, **arguments)
    exported = Exported.trained(tmp_path, "segment", backbone=backbone, size=96, epochs=15, batch_size=1)
    for size in (80, 60), (61, 133), (3000, 40):
        exported.check_mask(size, tmp_path)
