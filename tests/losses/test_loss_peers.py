"""On ordinary inputs, Myna gives what torch, torchvision and SciPy give."""

import pytest
import scipy.spatial.distance
import scipy.stats
import torch
import torch.nn.functional as F
from loss_problems import VARIANTS, make
from torchvision import ops

from myna import losses

reductions = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def assert_agrees(problem, peer):
    exact = problem.to_oracle()
    expected = exact.run(lambda *leaves: peer(**exact.arguments | dict(zip(exact.learned, leaves, strict=True))))
    problem.assert_close(problem.run(), expected)


@reductions
@pytest.mark.parametrize("variant", [name for name, (function, _, _) in VARIANTS.items() if hasattr(F, function)])
def test_torch_functions_of_the_same_name(variant, reduction, backend):
    problem = make(variant, backend.device).using(reduction=reduction)
    if problem.function == "binary_cross_entropy_with_logits":
        problem.options.pop("label_smoothing", None)  # Torch's has none.
    if not problem.batch["target"].is_floating_point():
        problem.batch["target"][0, 1] = -100
    assert_agrees(problem, getattr(F, problem.function))


def test_one_row_without_a_batch_axis(backend):
    input, target = torch.tensor([1.9, 1.1, 0.2], device=backend.device), torch.tensor(1, device=backend.device)
    torch.testing.assert_close(losses.cross_entropy(input, target), F.cross_entropy(input, target))
    torch.testing.assert_close(losses.mse_loss(input[0], input[1]), F.mse_loss(input[0], input[1]))


def test_torch_functions_of_other_names(backend):
    def kl(input, target):
        return F.kl_div(input.log_softmax(1), target.log_softmax(1), reduction="batchmean", log_target=True)

    def gaussian(input, target, log_variance):
        return F.gaussian_nll_loss(input, target, log_variance.exp(), full=True)

    rows = make("kl", backend.device, (6, 5))
    rows.options.clear()
    assert_agrees(rows, kl)
    assert_agrees(make("gaussian", backend.device), gaussian)


@reductions
@pytest.mark.parametrize("variant", ["binary_focal", "binary_focal-soft"])
def test_torchvision_focal_loss(variant, reduction, backend):
    def peer(input, target, alpha=-1, **options):
        return ops.sigmoid_focal_loss(input, target, alpha, **options)

    assert_agrees(make(variant, backend.device).using(reduction=reduction), peer)


@pytest.mark.parametrize(
    ("variant", "function"),
    [
        ("iou-giou", ops.generalized_box_iou_loss),
        ("iou-diou", ops.distance_box_iou_loss),
        ("iou-ciou", ops.complete_box_iou_loss),
    ],
)
def test_torchvision_box_losses(variant, function, backend):
    def peer(input, target, kind, box_format="xyxy"):
        return function(*(ops.box_convert(boxes, box_format, "xyxy") for boxes in (input, target)), reduction="mean")

    assert_agrees(make(variant, backend.device, (40, 1)), peer)


def test_scipy(backend):
    x, y = make("js", backend.device, (6, 5)).batch.values()
    p, q, a, b = (tensor.cpu().double().numpy() for tensor in (x.softmax(1), y.softmax(1), x, y))
    counts = y.abs().round()
    for got, expected in [
        (losses.entropy_loss(x, reduction="none"), scipy.stats.entropy(p, axis=1)),
        (losses.kl_loss(x, y, reduction="none"), scipy.stats.entropy(q, p, axis=1)),
        (losses.js_loss(x, y, reduction="none"), scipy.spatial.distance.jensenshannon(p, q, axis=1) ** 2),
        (losses.laplace_nll(x, y, torch.zeros_like(x), reduction="none"), -scipy.stats.laplace.logpdf(b, a)),
        (losses.poisson_nll(x, counts, reduction="none"), -scipy.stats.poisson.logpmf(abs(b).round(), torch.e**a)),
    ]:
        assert got.cpu().numpy() == pytest.approx(expected, rel=1e-5, abs=1e-6)
