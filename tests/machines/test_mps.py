"""`--device mps` uses only operators that torch lists for it, on a simulated device."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import write_brightness, write_rings, write_shapes
from simulated_mps import simulated_mps, unlisted
from torch.nn import functional as F

from myna.features.backbones.pooling import adaptive_average
from myna.learners.dense.plan import DensePlan
from myna.tasks.detect.boxes import decode
from myna.training.trainer import Trainer

CASES = {
    "linear": ("classify", {}),
    "scratch": ("classify", {"backbone": "none", "size": 12, "loss": "heteroscedastic"}),  # It ends at 3 × 3.
    "finetune": ("regress", {"finetune": True}),
    "table": ("table", {"optimizer": "lbfgs", "hidden": 8, "backbone": None}),
    "boxes": ("detect", {"finetune": True, "size": 40}),
    "boxes-scratch": ("detect", {"backbone": "none", "size": 48, "optimizer": "sgd"}),
    "masks": ("segment", {"backbone": "convolutional", "finetune": True, "size": 64}),
}


@pytest.mark.parametrize("case", CASES)
def test_training_and_predicting(case, tmp_path, photos, train, save_backbone, monkeypatch):
    (kind, options), data = CASES[case], tmp_path / "data"
    monkeypatch.setattr(Trainer, "schedule", lambda _, usual: replace(usual, epochs=1))
    monkeypatch.setattr(DensePlan, "crops", lambda *_: 2)
    monkeypatch.setattr("myna.learners.linear_solver._MOST_STEPS", 1)
    if kind == "table":
        data = inputs = write_rings(tmp_path / "table.csv", 40)
    else:
        if kind == "classify":
            photos.classes(data, {"red": 6, "green": 6})
        elif kind == "regress":
            write_brightness(data, 12)
        else:
            write_shapes(data, kind, train=12, test=0)
        inputs = photos.one(tmp_path / "new.png")
    if options.get("backbone") == "convolutional":
        options = options | {"backbone": save_backbone(tmp_path / "resnet", "test_resnet")}

    with simulated_mps() as operators:
        assert train(data, device="mps", **options).predict(inputs)
    assert len(operators) > 30
    assert not unlisted(operators)


def test_the_simulation_refuses_what_a_mac_would():
    assert unlisted(["mm", "add.Tensor", "cudnn_convolution"]) == {"cudnn_convolution"}
    with simulated_mps():
        maps = torch.zeros(1, 1, 3, 3, device="mps")
        for refused in (maps.double, maps.numpy, lambda: maps + torch.ones(3), lambda: F.adaptive_avg_pool2d(maps, 2)):
            with pytest.raises(AssertionError):
                refused()


@pytest.mark.parametrize(
    "function",
    [lambda x: adaptive_average(x, (2, 4)), lambda x: adaptive_average(x, (9, 13)), lambda x: decode(x)[2]],
    ids=["smaller", "larger", "boxes"],
)
def test_other_routes_give_the_values_and_gradients_of_the_cpu(function):
    def results(device):
        maps = torch.randn(2, 10, 5, 7, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
        (outputs := function(maps)).square().sum().backward()
        return outputs.numpy(force=True), maps.grad.numpy(force=True)

    with simulated_mps():
        found = results("mps")
    for ours, expected in zip(found, results("cpu"), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)
