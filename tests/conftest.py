"""Made-up photos, a tiny backbone and the command, for the trainer's tests."""

import itertools
import json
import os
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image


def pytest_configure():
    """Both settings are read on import, so they must come before any test module."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Parallel workers would spin against each other.
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"


COLOURS = [(200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 40)]


class Photos:
    """Writes noisy one-colour photos, no two alike."""

    def __init__(self):
        self._seeds = itertools.count()

    def one(self, path, colour=0, size=(24, 20)):
        noise = np.random.default_rng(next(self._seeds)).normal(0, 20, (size[1], size[0], 3))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((COLOURS[colour] + noise).clip(0, 255).astype(np.uint8)).save(path)
        return path

    def classes(self, root, counts):
        """`counts` maps each class to its number of photos. Classes get the colours in order."""
        for colour, (name, count) in enumerate(counts.items()):
            for i in range(count):
                self.one(root / name / f"{i}.png", colour)
        return root


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYNA_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("MYNA_CACHE_GB", raising=False)
        patch.delenv("MYNA_PRECISION", raising=False)
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MYNA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def photos():
    return Photos()


@pytest.fixture
def data(tmp_path, photos):
    return photos.classes(tmp_path / "data", {"red": 10, "green": 10})


@pytest.fixture(scope="session")
def save_backbone():
    def save(folder, architecture="vit_tiny_patch16_224", seed=0, **arguments):
        import timm
        import torch
        from safetensors.torch import save_file

        if architecture.startswith("vit"):
            arguments = {"img_size": 32, "patch_size": 8, "embed_dim": 48, "depth": 2, "num_heads": 3} | arguments
        torch.manual_seed(seed)
        weights = timm.create_model(architecture, num_classes=0, **arguments).state_dict()
        if architecture.startswith("vit"):  # Biases and gains start at 0 and 1, which would hide a lost one.
            weights = {name: tensor + 0.05 * torch.randn_like(tensor) for name, tensor in weights.items()}
        folder.mkdir(exist_ok=True)
        save_file(weights, folder / "model.safetensors")
        config = {"input_size": [3, 32, 32], "fixed_input_size": "img_size" in arguments, "crop_pct": 1.0}
        saved = {"architecture": architecture, "num_classes": 0, "model_args": arguments, "pretrained_cfg": config}
        (folder / "config.json").write_text(json.dumps(saved))
        return folder

    return save


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory, save_backbone):
    """A folder with a random two-block transformer, whose features tell colours apart."""
    return save_backbone(tmp_path_factory.mktemp("backbones") / "tiny-vit", init_values=0.5)


@pytest.fixture
def train(tmp_path, tiny_vit):
    """myna.train with the tiny backbone, into tmp_path / "run"."""
    import myna

    return lambda data, out=tmp_path / "run", **options: myna.train(data, out, **{"backbone": tiny_vit} | options)


@pytest.fixture
def myna_command(capsys):
    from myna.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return run
