"""Which device is taken, and that answers do not depend on how it came to be."""

import subprocess
import sys

import pytest
from simulated_mps import pretend_gpu, simulated_mps

import myna
from myna.features.backbones import encoder, networks
from myna.features.backbones.encoder import choose_device, prediction_device


@pytest.mark.parametrize(("gpu", "expected"), [("mps", "cpu"), ("cuda", "cuda"), ("xpu", "xpu")])
def test_auto_is_one_device_for_training_and_predicting(gpu, expected, monkeypatch):
    pretend_gpu(monkeypatch, gpu)
    monkeypatch.setenv("PATH", "")  # As in a container, which may have a GPU and none of its tools.
    assert choose_device("auto") == prediction_device("auto") == expected
    assert choose_device(gpu) == prediction_device(gpu) == gpu


@pytest.mark.parametrize(
    ("build", "has_driver", "expected"),
    [({"cuda": "13.0"}, True, True), ({"cuda": "13.0"}, False, False), ({"hip": "7"}, False, True), ({}, True, False)],
)
def test_torch_is_spared_only_where_it_cannot_have_a_gpu(build, has_driver, expected, monkeypatch):
    def load(name):
        if not has_driver:
            raise OSError(name)

    monkeypatch.setattr(encoder.runpy, "run_path", lambda path: {"cuda": None, "hip": None} | build)
    monkeypatch.setattr(encoder.ctypes, "CDLL", load)
    assert encoder._may_have_gpu() == expected


def test_a_process_without_torch_takes_the_same_device():
    code = "from myna.features.backbones.encoder import prediction_device; print(prediction_device('auto'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == choose_device("auto")


def test_31_photos_or_32_get_the_same_answers_on_a_gpu(tmp_path, photos, train, empty_cache, monkeypatch):
    """From 32 on they go through the cache, which here holds the CPU's features in the same precision."""
    monkeypatch.setenv("MYNA_PRECISION", "float32")
    paths = sorted(photos.classes(tmp_path / "data", {"red": 16, "green": 16}).rglob("*.png"))
    on_cpu = train(tmp_path / "data", device="cpu").predict(paths)
    normalise = networks.normalise
    monkeypatch.setattr(networks, "normalise", lambda *given: normalise(*given).half().float())  # A GPU's own rounding.
    with simulated_mps():
        model = myna.load(tmp_path / "run", device="mps")
        few, many, cached = model.predict(paths[:31]), model.predict(paths), model.predict(paths)
    assert few == many[:31] == cached[:31] != on_cpu[:31]
