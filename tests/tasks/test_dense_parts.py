"""The parts of detection and segmentation, against independent oracles."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torchvision.ops import box_iou

from myna.data.annotations.frames import Boxes
from myna.features.backbones.loading import pretrained_backbone
from myna.features.backbones.patch_encoder import PatchEncoder
from myna.features.disk_store import DiskStore
from myna.learners.dense.plan import choose_plan, hold_out
from myna.tasks.detect.boxes import pairwise_iou
from myna.tasks.detect.metrics import Comparison, match, score
from myna.training.optimisers import Muon, ParamGroup
from myna.uncertainty.platt import best_threshold, fit_platt, platt


def photos(number, size):
    return [SimpleNamespace(size=size)] * number


def test_pairwise_iou_is_torchvisions():
    corners = torch.rand(2, 30, 2, generator=torch.Generator().manual_seed(0))
    a, b = torch.cat([corners, corners + corners.flip(1) / 2 + 0.01], -1)
    torch.testing.assert_close(pairwise_iou(a, b), box_iou(a, b))


def comparison(true, ignored, found):
    truth = Boxes(np.array(true, np.float32), np.zeros(len(true), int), np.array(ignored))
    boxes, labels = np.array(found, np.float32), np.zeros(len(found), int)
    logits = -np.arange(len(found), dtype=np.float32)
    return Comparison(
        (99, 99), truth, boxes, labels, logits, platt(logits, 1, 0), labels == 0, match(truth, boxes, labels)
    )


def test_a_repeat_is_wrong_and_a_box_in_a_crowd_is_neither():
    true = [[0, 0, 10, 10], [50, 50, 90, 90], [20, 0, 30, 10]]
    found = [[0, 0, 10, 10], [0, 0, 10, 9], [55, 55, 60, 60], [20, 0, 30, 10]]
    result = comparison(true, [False, True, False], found)
    np.testing.assert_array_equal(result.right, [1, 0, np.nan, 1])
    scores = score(["a", "absent"], [result])
    assert scores["map"] == pytest.approx((51 + 50 * 2 / 3) / 101)  # Precision at COCO's 101 recalls.
    assert (scores["precision"], scores["recall"]) == (pytest.approx(2 / 3), 1)
    assert scores["classes"]["absent"]["map"] is None


def test_platt_scaling_is_a_logistic_regression_and_calibrates():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1, 20_000)
    right = (rng.random(len(logits)) < 1 / (1 + np.exp(-3 * logits - 1))).astype(float)
    oracle = LogisticRegression(C=1e6).fit(logits[:, None], right)
    slope, offset = fit_platt(logits, right)
    assert (slope, offset) == pytest.approx((oracle.coef_[0, 0], oracle.intercept_[0]), abs=0.02)
    chances = platt(logits, slope, offset)
    assert right[abs(chances - 0.8) < 0.05].mean() == pytest.approx(0.8, abs=0.03)

    def f1(cut):
        return 2 * right[chances >= cut].sum() / ((chances >= cut).sum() + right.sum())

    assert f1(best_threshold(chances, right, int(right.sum()))) > max(map(f1, np.linspace(0, 1, 101))) - 0.005


@pytest.mark.parametrize(("logits", "right"), [([], []), ([-3, -2, 2, 3], [0, 0, 1, 1]), ([1, 2], [0, 0])])
def test_platt_scaling_keeps_the_order_with_little_evidence(logits, right):
    slope, offset = fit_platt(np.array(logits, float), np.array(right, float))
    assert 0 < slope < 10
    assert abs(offset) < 10


def test_the_size_follows_the_objects_and_the_length_follows_the_data():
    def choose(number, size, objects):
        return choose_plan(photos(number, size), objects, 14, 1, None)

    large, small, tiny = (choose(100, (2000, 1500), [share]).patches for share in (0.5, 0.05, 0.015))
    assert large < small < tiny
    assert 0.015 * tiny**0.5 > 1  # An object still spans a patch.
    assert choose(100, (120, 120), [0.015]).patches <= 120 * 120 / 16
    few, many, more = (choose(number, (640, 480), [0.1]) for number in (50, 5000, 50_000))
    assert few.copies > many.copies == 1
    few, many, more = (plan.epochs * plan.crops(16) for plan in (few, many, more))
    assert few < many < more <= 10 * many + 10


def test_holding_out_keeps_copies_together_and_rare_classes_in():
    groups = np.arange(100) % 50
    classes_in = [{0, 1} if group == 7 else {0} for group in groups]
    for seed in range(20):
        held = hold_out(groups, classes_in, True, seed) == 0
        assert held.sum() == 10
        assert (held[:50] == held[50:]).all()
        assert not held[7]


@pytest.mark.parametrize("grid", [(3, 5), (50, 41)])
def test_the_graph_gives_timms_patch_features_at_any_size(grid, tiny_vit, monkeypatch):
    backbone = pretrained_backbone(str(tiny_vit), None, any_size=True)
    pixels = np.random.default_rng(0).integers(0, 256, (8 * grid[0], 8 * grid[1], 3), np.uint8)
    graph = PatchEncoder(backbone, "cpu")
    monkeypatch.setenv("MYNA_PRECISION", "float32")
    ours, timms = graph(pixels), PatchEncoder(backbone, "cpu")(pixels)
    assert graph.precision == "int8"
    assert ours.shape == (*grid, 96)
    assert np.abs(ours.astype(int) - timms).mean() < 0.3


def test_windows_are_stitched_in_place(tiny_vit):
    encoder = PatchEncoder(pretrained_backbone(str(tiny_vit), None, any_size=True), "cpu")
    encoder.__dict__["_engine"] = lambda pixels: [pixels[::8, ::8].astype(np.float32)]
    pixels = np.random.default_rng(0).integers(0, 256, (8 * 75, 8 * 40, 3), np.uint8)
    one_by_one = np.vstack([encoder(row) for row in np.split(pixels, 75)])
    np.testing.assert_array_equal(encoder(pixels), one_by_one)


def test_the_disk_store_reads_windows_and_leaves_the_rest(empty_cache):
    array, store = np.arange(60, dtype=np.int16).reshape(4, 5, 3), DiskStore()
    store.add(np.zeros((2, 2), np.uint8))
    window = np.full((3, 3, 3), -1, np.int16)
    store.add(array).read(2, 3, window)
    assert not any(empty_cache.iterdir())
    np.testing.assert_array_equal(window[:2, :2], array[2:, 3:])
    assert (window[2] == -1).all()
    assert (window[:, 2] == -1).all()


def test_muon_steps_along_the_orthogonalised_gradient():
    gradient = (
        torch.randn(6, 4, 3, 3, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, 4)[:, None, None]
    )
    kernel, bias = torch.zeros_like(gradient, requires_grad=True), torch.zeros(1, requires_grad=True)

    def evaluate():
        loss = (kernel * gradient).sum() + bias.sum()
        loss.backward()
        return loss.detach()

    Muon([ParamGroup([kernel], orthogonal=True), ParamGroup([bias])], lr=1.0, half=False).step(evaluate, 1.0)
    u, _, vh = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-kernel.detach().flatten(), (u @ vh).flatten(), 0) > 0.97
    assert bias < 0
